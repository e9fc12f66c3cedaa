"""One transaction's tidy cells. A DataFrame would take far longer than the model."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.data.cells import tidy_series, tidy_text
from qfraud.data.names import column_keys, require_columns
from qfraud.data.schema import Schema

Cell = float | str  # tidy; NaN is a missing one


class RowReader:
    """Takes `columns` from a dict. It tidies a cell as a table would, and remembers the result."""

    def __init__(self, columns: Sequence[str], schema: Schema) -> None:
        self._columns, self._schema = columns, schema
        self._places = lru_cache(maxsize=16)(self._find_places)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the cache, which cannot be pickled."""
        return type(self), (self._columns, self._schema)

    def __call__(self, row: Mapping[Any, Any]) -> dict[str, Cell]:
        given, cells = list(row.values()), dict[str, Cell]()
        for key, place, has_time_of_day in self._places(tuple(row)):
            cell = given[place]
            if type(cell) is float:
                cells[key] = cell
            elif type(cell) is not str and isinstance(cell, Real | np.bool_ | Decimal):
                cells[key] = float(cell)
            elif isinstance(cell, datetime | np.datetime64):
                cells[key] = _tidy_date(str(cell), has_time_of_day)
            else:
                cells[key] = _tidy_text(str(cell))
        return cells

    def _find_places(self, titles: tuple[Any, ...]) -> list[tuple[str, int, bool]]:
        keys = column_keys(titles, "the transaction")
        require_columns(self._columns, keys, "the transaction", self._schema.titles_by_key())
        return [(key, keys.index(key), key in self._schema.timestamps) for key in self._columns]


@lru_cache(maxsize=1 << 16)
def _tidy_text(text: str) -> Cell:
    (cell,) = tidy_text(pa.array([text], pa.string())).to_pylist()
    if cell is None:
        return math.nan
    number = pd.to_numeric(cell, errors="coerce")
    return cell if math.isnan(number) else float(number)


@lru_cache(maxsize=1 << 16)
def _tidy_date(text: str, has_time_of_day: bool) -> Cell:
    cell: Cell = tidy_series(pd.Series([pd.Timestamp(text)]), has_time_of_day)[0]
    return cell
