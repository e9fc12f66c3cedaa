"""The time that orders the rows, and the other columns that merely follow it."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data import dates
from qfraud.data.cells import numbers, numbers_or_nan
from qfraud.data.column_types import column_type
from qfraud.data.durations import DAY
from qfraud.data.names import JOINED_TIME, find_column, listed, log_left_out
from qfraud.data.roles import TIMES, candidates
from qfraud.data.rows import Rows
from qfraud.data.schema import Column, Schema
from qfraud.data.sources import Source
from qfraud.data.typed import Typing

log = logging.getLogger(__name__)

DATE_PARTS = ("year", "month", "day")
_FEWEST_ROWS, _ROWS_LOOKED_AT = 100, 2000
_IN_STEP = 0.99  # a rank correlation
_UNITS = {
    "spreadsheet": "a spreadsheet's dates",
    "ms": "milliseconds since 1970",
    "us": "microseconds since 1970",
    "ns": "nanoseconds since 1970",
    "yyyymmdd": "year, month and day",
}


def times(cells: pd.Series) -> Floats:
    """Numbers in the order of a time column's cells. A missing time is NaN."""
    name = str(cells.name)
    schema = Schema(columns=(column_type(cells, is_time=True),))
    return numbers(Typing(schema, [name], ordering=[name])(cells.to_frame(name))[name])


def find_time(data: Source, columns: Sequence[str], title: str | None) -> str | None:
    """Of several columns that order the rows alike, the first will do."""
    if title is not None:
        return find_column(title, columns, "time")
    if len(found := candidates(columns, TIMES, "time")) > 1:
        first, *others = (times(cells) for _, cells in data.read(found)[found].items())
        if not all(_in_step(first, other) for other in others):
            raise InputError(
                f"each of {listed(found)} could be the time, and they order the rows differently; "
                "choose with --time"
            )
    return found[0] if found else None


def from_date_parts(frame: pd.DataFrame, time_of_day: str | None) -> Floats | None:
    """Days since 1970, if the typed columns Year, Month and Day make dates."""
    if not all(part in frame for part in DATE_PARTS):
        return None
    parts = {part: numbers_or_nan(frame[part]) for part in DATE_PARTS}
    if frame["month"].dtype == "str":
        by_name = frame["month"].str[:3].map({m: n for n, m in enumerate(dates.MONTHS, 1)})
        parts["month"] = np.fmax(parts["month"], by_name.to_numpy(np.float64))
    whole = np.asarray(parts["year"] * 10_000 + parts["month"] * 100 + parts["day"], np.float64)
    days = dates.by_clock(whole, "yyyymmdd") / DAY
    if np.isnan(days).mean() > 0.01:
        return None
    return days + (np.nan_to_num(numbers(frame[time_of_day])) / 24 if time_of_day else 0)


def with_raw_times_marked(rows: Rows, spared: Collection[str]) -> Rows:
    names = _following_the_time(rows, spared)
    if rows.time == JOINED_TIME and "year" not in spared:
        names = sorted({*names, "year"})
    marked = (c.changed(follows_time=True) for c in rows.schema.columns_named(names).values())
    return replace(rows, schema=rows.schema.with_columns(marked))


def log_raw_times(rows: Rows, names: Collection[str]) -> None:
    why = "it follows the time" if rows.time else "the file is sorted by it; is it the --time?"
    log_left_out(dict.fromkeys(names, why), rows.schema.titles_by_key())


def _following_the_time(rows: Rows, spared: Collection[str | None]) -> list[str]:
    """Running counts and raw times. With no time, the dates by which the file is sorted."""
    if len(rows) < _FEWEST_ROWS:
        return []
    frame = rows.frame.iloc[:: max(len(rows) // _ROWS_LOOKED_AT, 1)]
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]
    if rows.time is None:
        moments, names = np.arange(len(frame), dtype=float), [*rows.schema.of_kind("date")]
    else:
        moments = numbers_or_nan(frame[rows.time])
    return [
        str(name)
        for name in names
        if name in frame
        and name not in (rows.time, *spared)
        and frame[name].count() >= _FEWEST_ROWS
        and frame[name].nunique() > 2
        and _in_step(moments, frame[name].to_numpy())
    ]


def _in_step(moments: Floats, values: Floats) -> bool:
    """Whether the values rise or fall with the moments. Either may be coarser than the other."""
    both = np.isfinite(moments) & np.isfinite(values)
    moments, values = moments[both], values[both]
    if len(values) < 2 or np.ptp(moments) == 0:
        return False
    for signed in (values, -values):
        if (np.diff(signed[np.lexsort([signed, moments])]) >= 0).all():
            return True
    ranks = pd.DataFrame({"moments": moments, "values": values}).rank()
    return bool(abs(ranks.corr().to_numpy()[0, 1]) >= _IN_STEP)


def graph_times(cells: pd.Series, stored: Column) -> tuple[Floats, Column]:
    """Seconds since 1970 or plain steps, and how they were read.

    A graph's features hold spans of time, so a model's `stored` unit holds for every later file.
    """
    name, found = str(cells.name), column_type(cells, is_time=True)
    if found.kind == "date":
        found = found.changed(date_order=stored.date_order)
        typing = Typing(Schema(columns=(found,)), [name])
        moments = np.round(typing(cells.to_frame())[name].to_numpy() * DAY, 6)
        return moments, typing.columns[name].changed(clock="seconds")
    values = times(cells)
    if found.kind == "time_of_day":
        return np.round(values * 3600, 6), found.changed(clock="steps")
    known = stored.clock
    clock = "steps" if known == "steps" or "step" in name else dates.find_clock(values)
    if clock == "steps" and known is not None:
        clock = known
    if clock in _UNITS and clock != known:
        log.info("The times in %r are read as %s", name, _UNITS[clock])
    return dates.by_clock(values, clock), stored.changed(clock=clock)
