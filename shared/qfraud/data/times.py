"""The time column, as numbers in the right order."""

import warnings

import numpy as np
import pandas as pd

from qfraud.arrays import Floats
from qfraud.data.cells import numbers, text_cells
from qfraud.errors import InputError


def times(column: pd.Series) -> Floats:
    """Numbers stay as they are, and dates become seconds. A missing time is NaN."""
    if 2 * len(text_cells(column)) <= column.count():
        return numbers(column)
    codes, distinct = pd.factorize(column)
    text = pd.Series(distinct, name=column.name).str.upper()
    for spellings in _spellings(text):
        tried = [_seconds(text, spelling, day_first) for spelling, day_first in spellings]
        if readings := [seconds for seconds in tried if not np.isnan(seconds).any()]:
            break
    else:
        code = int(np.argmax(np.isnan(tried[0])))
        raise InputError(
            f"the time column {column.name!r} has {distinct[code][:60]!r} in row "
            f"{column.index[int(np.argmax(codes == code))]}, which is no number and no date"
        )
    if not np.array_equal(readings[0].argsort(kind="stable"), readings[-1].argsort(kind="stable")):
        example = distinct[int(np.argmax(readings[0] != readings[-1]))]
        raise InputError(
            f"the time column {column.name!r} has dates such as {example!r}, where the day or "
            "the month could come first; save them as year-month-day"
        )
    return np.append(readings[0], np.nan)[codes]


def _spellings(text: pd.Series) -> list[list[tuple[str | None, bool]]]:
    """Formats to try, with whether the day comes first, in groups from the quickest down."""
    if text.str.match(r"\d{4}\D").all():
        return [[("ISO8601", False)], [(None, False)], [("mixed", False)]]
    parts = text.str.extract(r"^(\d\d?)[-./](\d\d?)\b").astype(float)
    orders = [first for first in (False, True) if not (parts[int(first)] > 12).any()]
    if not orders:
        raise InputError(f"the time column {text.name!r} mixes day-first and month-first dates")
    return [[(spelling, day_first) for day_first in orders] for spelling in (None, "mixed")]


def _seconds(text: pd.Series, spelling: str | None, day_first: bool) -> Floats:
    with warnings.catch_warnings(action="ignore"):  # about guessing, which `times` checks
        dates = pd.to_datetime(text, format=spelling, dayfirst=day_first, utc=True, errors="coerce")
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)
