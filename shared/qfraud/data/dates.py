"""Dates and times of day, in any of the usual spellings, as numbers."""

import re
import warnings
from collections import Counter
from typing import Literal

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.durations import DAY
from qfraud.data.schema import Clock

DateOrder = Literal["day", "month"]

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"({'|'.join(MONTHS)})[a-z]*"
# Stricter than what can be parsed, so that a version such as 1.2.10 is no date.
LIKE_A_DATE = (
    r"(\w+, )?(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[-. ]*{_MONTH}[-., ]*\d\d(\d\d)?|{_MONTH}\.? \d\d?,? \d{{4}})([ t,].*)?"
)
TIME_OF_DAY = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
_YEAR_LAST = r"^(\d\d?)[-./](\d\d?)[-./]"
_YEAR_2000, _YEAR_2050 = 946_684_800, 2_524_608_000
# Seconds since 1970 are (number - offset) * factor.
_CLOCKS: dict[Clock, tuple[int, float]] = {
    "spreadsheet": (25_569, DAY),
    "seconds": (0, 1),
    "ms": (0, 1e-3),
    "us": (0, 1e-6),
    "ns": (0, 1e-9),
}


def shown_orders(text: pd.Series) -> Counter[DateOrder]:
    """How many of the dates can only have the day first, and how many only the month."""
    past_12 = r"(1[3-9]|2\d|3[01])"
    days = text.str.match(rf"{past_12}[-./]\d\d?[-./]\d").sum()
    months = text.str.match(rf"\d\d?[-./]{past_12}[-./]\d").sum()
    return +Counter[DateOrder]({"day": int(days), "month": int(months)})


def leaves_order_open(cell: str) -> bool:
    found = re.match(_YEAR_LAST, cell.strip())
    return found is not None and max(map(int, found.groups())) <= 12


def seconds(cells: pd.Series, order: DateOrder) -> Floats:
    """Since 1970, for tidy dates. A cell that is no date gives NaN, whatever the others are."""
    if cells.dtype.kind == "M":
        return np.asarray((cells.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype="str").str.upper()
    if text.str.match(_YEAR_LAST).any():
        for years, century in ((r"[0-3]\d", "20"), (r"[4-9]\d", "19"), (r"\d{4}", "")):
            month_and_day = r"\2-\1" if order == "day" else r"\1-\2"
            year_first = rf"{century}\3-{month_and_day}"
            text = text.str.replace(rf"{_YEAR_LAST}({years})\b", year_first, regex=True)
    found = np.full(len(text) + 1, np.nan)
    # Without a year, pandas would take today's date.
    text = text[text.str.contains(r"\d{4}|\d[-. ]*[A-Z]{3,}[-., ]*\d\d")]
    for spelling in ("ISO8601", None, "mixed"):  # the fastest first
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
        found[text.index] = seconds(dates.dt.tz_localize(None).dt.as_unit("us"), order)
        if (text := text[dates.isna()]).empty:
            break
    return np.asarray(found[codes])


def hours(cells: pd.Series) -> Floats:
    """Since midnight, for tidy times of day. Any other cell gives NaN."""
    codes, distinct = pd.factorize(cells)
    parts = pd.Series(distinct, dtype="str").str.extract(f"^{TIME_OF_DAY}$")
    hour, minute, second = (parts[place].astype(float).to_numpy() for place in range(3))
    hour = np.where(parts[3].isna(), hour, hour % 12 + 12 * (parts[3] == "pm"))
    return np.append(hour + minute / 60 + np.nan_to_num(second) / 3600, np.nan)[codes]


def find_clock(numbers: Floats) -> Clock:
    """The unit in which all the numbers are dates from 2000 to 2049, or else "steps"."""
    if not len(numbers := numbers[~np.isnan(numbers)]):
        return "steps"
    ends = np.array([numbers.min(), numbers.max()])
    looks_spelled = 2000_00_00 < ends[0] <= ends[1] < 2050_00_00
    if looks_spelled and not np.isnan(by_clock(numbers, "yyyymmdd")).any():
        return "yyyymmdd"
    for clock in _CLOCKS:
        first, last = by_clock(ends, clock)
        if _YEAR_2000 <= first <= last < _YEAR_2050:
            return clock
    return "steps"


def by_clock(numbers: Floats, clock: Clock) -> Floats:
    """As seconds since 1970, unless they are steps."""
    if clock in ("steps", "seconds"):
        return numbers
    if clock == "yyyymmdd":
        codes, days = pd.factorize(numbers, use_na_sentinel=False)
        spelled = pd.Series(days).astype("str").str.removesuffix(".0")
        return seconds(pd.to_datetime(spelled, format="%Y%m%d", errors="coerce"), "day")[codes]
    offset, factor = _CLOCKS[clock]
    return np.round((numbers - offset) * factor, 3)


def unclear_dates(cells: pd.Series, differ: pd.Series | np.ndarray) -> InputError:
    return InputError(
        f"column {cells.name!r} has dates such as {cells[differ].iloc[0][:60]!r}, where the day or "
        "the month could come first; save them as year-month-day"
    )
