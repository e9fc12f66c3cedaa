"""One transaction's typed cells. A DataFrame would take far longer than the model."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from qfraud.data.dates import leaves_order_open
from qfraud.data.durations import DAY
from qfraud.data.frame import Frame
from qfraud.data.names import column_keys, require_columns
from qfraud.data.schema import Schema
from qfraud.data.spelling import CURRENCY, leaves_mark_open, shown_mark
from qfraud.data.tidy import BLANK
from qfraud.data.typed import MISSING, Typing

Cell = float | str  # NaN is a missing one
_CELLS_REMEMBERED = 1 << 16
# Short cuts for the usual cells, which the tests compare with a table's reading.
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_PLAIN_NAME = re.compile(rf"(?!{CURRENCY})[a-z]([ -~]*[!-~])?")
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


class RowReader:
    """Takes `columns` from a dict. It reads a cell as a table would, and remembers the result."""

    def __init__(self, columns: Sequence[str], schema: Schema) -> None:
        self._columns, self._schema = schema.columns_named(columns), schema
        self._layout: tuple[tuple[Any, ...], list[tuple[str, int, bool]]] | None = None
        self._known: dict[tuple[str, type, object], Cell | None] = {}

    def __call__(self, row: Mapping[Any, Any]) -> dict[str, Cell]:
        given, cells = list(row.values()), dict[str, Cell]()
        if (layout := self._layout) is None or layout[0] != tuple(row):
            layout = self._layout = tuple(row), self._find_places(tuple(row))
        for key, place, is_number in layout[1]:
            cell = given[place]
            if is_number and (type(cell) in _NUMBERS or self._is_plain_number(key, cell, given)):
                cells[key] = float(cell)
            elif (read := self._read(key, cell)) is not None:
                cells[key] = read
            else:
                return _as_table(row, self._schema, list(self._columns))
        return cells

    def _find_places(self, titles: tuple[Any, ...]) -> list[tuple[str, int, bool]]:
        keys = column_keys(titles, "the transaction")
        require_columns(self._columns, keys, "the transaction", self._schema.titles_by_key())
        numeric = {key for key, c in self._columns.items() if c.kind in ("number", "flag", "empty")}
        return [(key, keys.index(key), key in numeric) for key in self._columns]

    def _is_plain_number(self, key: str, cell: object, row: list[Any]) -> bool:
        if type(cell) is not str or not _PLAIN_NUMBER.fullmatch(cell):
            return isinstance(cell, Decimal)
        if not leaves_mark_open(cell):
            return True
        commas = (shown_mark(other) == "," for other in row if type(other) is str)
        return self._columns[key].decimal_mark != "," and not any(commas)

    def _read(self, key: str, cell: object) -> Cell | None:
        if type(cell) is not str:
            cell = _hashable(cell)
        try:
            return self._known[key, type(cell), cell]
        except KeyError:
            if len(self._known) >= _CELLS_REMEMBERED:
                self._known.clear()
            return self._known.setdefault((key, type(cell), cell), self._read_alone(key, cell))

    def _read_alone(self, key: str, cell: object) -> Cell | None:
        """None for a spelling that the row's other cells may have to settle."""
        column = self._columns[key]
        if isinstance(cell, str) and (
            leaves_mark_open(cell) or (column.kind == "date" and leaves_order_open(cell))
        ):
            return None
        if column.kind == "category" and isinstance(cell, str) and _is_plain_name(cell.lower()):
            return cell.lower()
        if column.kind == "date" and isinstance(cell, date | str) and "-" in str(cell):
            with suppress(ValueError):  # few dates come twice, so this is worth a short cut
                moment = datetime.fromisoformat(str(cell))
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY
        return _as_table({key: cell}, self._schema, [key])[key]


def _is_plain_name(text: str) -> bool:
    is_number = re.sub(r"\W", "", text) in ("true", "false", "inf", "infinity")
    return bool(_PLAIN_NAME.fullmatch(text)) and not is_number and text not in (*BLANK, *MISSING)


def _hashable(cell: object) -> object:
    """All NaNs are one, which a cache can find again."""
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell if isinstance(cell, Hashable) else str(cell)


def one_row_table(row: Mapping[Any, Any]) -> pd.DataFrame:
    return pd.DataFrame({title: pd.Series([cell], index=[1]) for title, cell in row.items()})


def _as_table(row: Mapping[Any, Any], schema: Schema, keys: list[str]) -> dict[str, Cell]:
    frame = Typing(schema, keys)(
        Frame(one_row_table(row), "the transaction").read(keys, (), schema)
    )
    return {key: frame[key].tolist()[0] for key in keys}
