"""One transaction's feature values. pandas would take far longer than the model."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.cells import category_bucket, tidy_text
from qfraud.data.names import column_keys
from qfraud.features.encoder import LARGEST, decimal_buckets
from qfraud.features.feature import Feature, require_columns

_MOST_TEXTS_KEPT = 1 << 16

Cell = float | str  # tidy; NaN is a missing one


class RowExtractor:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._layout: tuple[tuple[Any, ...], dict[str, int]] = ((), {})
        self._texts: dict[str, Cell] = {}

    def __call__(self, row: Mapping[Any, Any]) -> Floats:
        """(1, features), as `Encoder` gives for a table of this row."""
        given = list(row.values())
        cells = self._tidy({key: given[at] for key, at in self._places(tuple(row)).items()})
        values = np.empty((1, len(self._features)))
        with np.errstate(over="ignore"):
            values[0] = [own.scaled(_value(own, cells[own.column])) for own in self._features]
        return values.clip(-LARGEST, LARGEST, out=values)

    def _places(self, titles: tuple[Any, ...]) -> dict[str, int]:
        known, places = self._layout
        if titles != known or not places:
            keys = column_keys(titles, "the transaction")
            require_columns(self._features, keys, "the transaction")
            places = {own.column: keys.index(own.column) for own in self._features}
            self._layout = titles, places
        return places

    def _tidy(self, cells: dict[str, Any]) -> dict[str, Cell]:
        unseen = {}
        for key, cell in cells.items():
            if type(cell) is float:
                continue
            if type(cell) is not str and isinstance(cell, Real | np.bool_ | Decimal):
                cells[key] = float(cell)
            elif cell is None or cell is pd.NA or cell is pd.NaT:
                cells[key] = math.nan
            elif (known := self._texts.get(text := str(cell))) is None:
                unseen[key] = text
            else:
                cells[key] = known
        if unseen:
            if len(self._texts) > _MOST_TEXTS_KEPT:
                self._texts = {}
            tidy = tidy_text(pa.array(unseen.values(), pa.string())).to_pylist()
            for (key, text), cell in zip(unseen.items(), tidy, strict=True):
                cells[key] = self._texts[text] = _as_number(cell)
        return cells


def _as_number(cell: Cell | None) -> Cell:
    if cell is None:
        return math.nan
    number = pd.to_numeric(cell, errors="coerce")
    return cell if math.isnan(number) else float(number)


def _value(feature: Feature, cell: Cell) -> Any:
    if feature.kind != "number" and not feature.decimals:
        return feature.table.get(category_bucket(cell) if cell == cell else 0, 0.0)
    if isinstance(cell, str) and feature.kind == "number":
        raise InputError(
            f"{feature.title or feature.column!r} should be a number, not {cell[:60]!r}"
        )
    number = cell if isinstance(cell, float) and math.isfinite(cell) else math.nan
    if feature.kind == "number":
        return number
    return feature.table.get(int(decimal_buckets(np.array(number))), 0.0)
