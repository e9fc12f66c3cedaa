"""The time column, as numbers in the right order."""

import logging
import warnings

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.cells import numbers, text_cells

log = logging.getLogger(__name__)

_DAY, _SPREADSHEET_1970 = 86_400, 25_569
_YEAR_2000, _YEAR_2050 = 946_684_800, 2_524_608_000
# Seconds since 1970 are (number - offset) * factor.
_CLOCKS = {
    "a spreadsheet's dates": (_SPREADSHEET_1970, _DAY),
    "milliseconds since 1970": (0, 1e-3),
    "microseconds since 1970": (0, 1e-6),
    "nanoseconds since 1970": (0, 1e-9),
}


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


def in_seconds(moments: Floats, column: pd.Series) -> Floats:
    """Convert numeric times to seconds since 1970, if they all look like dates from 2000 to 2049.

    A graph's features hold spans of time, so all banks must use the same unit.
    """
    if column.dtype.kind != "f" or "step" in str(column.name):
        return moments
    ends = np.array([moments.min(), moments.max()])
    if 2000_00_00 < ends[0] <= ends[1] < 2050_00_00 and not (moments % 1).any():
        days, codes = np.unique(moments, return_inverse=True)
        seconds = _seconds(pd.Series(days.astype(np.int64).astype(str)), "%Y%m%d", False)
        if not np.isnan(seconds).any():
            log.info("The times in %r are read as year, month and day", column.name)
            return seconds[codes]
    for clock, (offset, factor) in _CLOCKS.items():
        first, last = (ends - offset) * factor
        if _YEAR_2000 <= first <= last < _YEAR_2050:
            log.info("The times in %r are read as %s", column.name, clock)
            return np.round((moments - offset) * factor, 3)
    return moments


def _spellings(text: pd.Series) -> list[list[tuple[str | None, bool]]]:
    """Groups of (format, whether the day comes first) to try, the fastest group first."""
    if text.str.match(r"\d{4}\D").all():
        return [[("ISO8601", False)], [(None, False)], [("mixed", False)]]
    fields = text.str.extract(r"^(\d\d?)[-./](\d\d?)\b").astype(float)
    orders = [first for first in (False, True) if not (fields[int(first)] > 12).any()]
    if not orders:
        raise InputError(f"the time column {text.name!r} mixes day-first and month-first dates")
    return [[(spelling, day_first) for day_first in orders] for spelling in (None, "mixed")]


def _seconds(text: pd.Series, spelling: str | None, day_first: bool) -> Floats:
    with warnings.catch_warnings(action="ignore"):  # `times` checks what pandas guesses
        dates = pd.to_datetime(text, format=spelling, dayfirst=day_first, utc=True, errors="coerce")
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)
