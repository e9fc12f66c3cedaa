"""Writes CSV in which no cell can run as a formula in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.files import write_atomically

_FORMULA = r"^([\s\p{Z}]*[=+@\-\x{ff1d}\x{ff0b}\x{ff20}\x{ff0d}])"  # the last four are full-width
_NEEDS_QUOTES = r'[",;\t\r\n]'  # a spreadsheet may split at any of these
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """The table's columns, without its index. A missing value is an empty cell."""
    columns = [col if col.dtype.kind in "fiub" else col.astype("str") for _, col in table.items()]
    write_atomically(path, csv_header(map(str, table.columns)) + csv_lines(columns))


def csv_header(titles: Iterable[str]) -> bytes:
    return csv_lines([title] for title in titles)


def csv_lines(columns: Iterable[Any]) -> bytes:
    """A line for each row of `columns`, which are arrays of one length: Arrow's or numpy's."""
    *cells, last = map(_cells, columns)
    lines = pc.binary_join_element_wise(*cells, pc.binary_join_element_wise(last, "", "\n"), ",")
    whole = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
    return bytes(pc.binary_join(whole, "")[0].as_buffer())


def _cells(column: Any) -> Any:
    """A column as CSV cells. A leading ' keeps a spreadsheet from running a formula."""
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        column = pa.array(column, from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    cells = pc.fill_null(column.cast(pa.string()), "")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return cells
    if pc.all(pc.ascii_is_alnum(cells), min_count=0).as_py():
        return cells
    stopped = pc.replace_substring_regex(cells, _FORMULA, r"'\1")
    cells = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, stopped)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, _NEEDS_QUOTES), quoted, cells)
