"""Feature values from tidy cells, for a table and for one transaction alike."""

import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.cells import FLAGS, category_bucket, category_buckets, numbers, numbers_or_nan
from qfraud.data.limits import CATEGORY_BUCKETS
from qfraud.data.single_row import Cell
from qfraud.features.feature import Feature, Scaling

_LARGEST = 1e12  # so that no later square or product overflows
_FLAG_BUCKETS = {category_bucket(word): flag for word, flag in FLAGS.items()}


class Encoder:
    """Reads each cell as a number or as a category's bucket, and turns that into features."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features, self._scaling = features, Scaling(features)
        self._numeric = {f.column for f in features if f.kind == "number"}
        self._tables = {place: _table(f) for place, f in enumerate(features) if f.kind != "number"}

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """(rows, features). A missing or infinite number gives NaN."""
        forms = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        floats = [name for name, dtype in forms if dtype.kind == "f" and name in self._numeric]
        # One array for all of them: pandas takes longer to hand out a column than we to use it.
        block = frame if len(floats) == frame.shape[1] else frame[floats]
        cells = dict(zip(floats, block.to_numpy(np.float64).T, strict=True))

        @cache
        def hashed(column: str, decimals: bool) -> Integers:
            return buckets(frame[column], decimals=decimals)

        values = np.empty((len(self._features), len(frame)))
        for line, f in zip(values, self._features, strict=True):
            if f.kind != "number":
                line[:] = hashed(f.column, f.decimals)
            else:
                line[:] = cells[f.column] if f.column in cells else numbers(frame[f.column])
        return self._encode(values)

    def one(self, cells: Mapping[str, Cell], titles: Mapping[str, str]) -> Floats:
        """(1, features). `titles` name the columns in messages."""
        values = [_read(f, cells[f.column], titles[f.column]) for f in self._features]
        return self._encode(np.array(values, np.float64)[:, None])

    def _encode(self, values: Floats) -> Floats:
        """`values` has a line for each feature: its numbers, or its buckets."""
        values[np.isinf(values)] = np.nan
        for place, table in self._tables.items():
            values[place] = table[values[place].astype(np.intp)]
        with np.errstate(over="ignore"):
            self._scaling(values)
        return values.clip(-_LARGEST, _LARGEST, out=values).T


def buckets(column: pd.Series, *, decimals: bool) -> Integers:
    """The bucket of each cell as a category, or of its `decimals`. 0 is for missing cells."""
    return _decimal_buckets(numbers_or_nan(column)) if decimals else category_buckets(column)


def _decimal_buckets(values: Floats) -> Integers:
    thousandths = np.rint(np.abs(values) % 1 * 1000) % 1000
    return np.asarray(np.nan_to_num(1 + thousandths), np.int64)


def _read(feature: Feature, cell: Cell, title: str) -> float:
    if feature.kind == "number":
        if isinstance(cell, str):
            raise InputError(f"{title!r} should be a number, not {cell[:60]!r}")
        return cell
    if not feature.decimals:
        return category_bucket(cell) if cell == cell else 0
    if isinstance(cell, str):
        return int(buckets(pd.Series([cell]), decimals=True)[0])
    return int(_decimal_buckets(np.array(cell))) if math.isfinite(cell) else 0


def _table(feature: Feature) -> Floats:
    table = np.zeros(CATEGORY_BUCKETS)
    table[list(feature.table)] = list(feature.table.values())
    # A model of format 1 took a column of T and F for a category. It is now read as 1 and 0.
    if not feature.decimals and feature.table.keys() <= {0, *_FLAG_BUCKETS}:
        for known in feature.table.keys() - {0}:
            alike = [b for b, flag in _FLAG_BUCKETS.items() if flag == _FLAG_BUCKETS[known]]
            table[[b for b in alike if b not in feature.table]] = feature.table[known]
    return table
