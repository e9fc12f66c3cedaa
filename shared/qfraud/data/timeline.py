"""Working out a table's `Timeline` in training."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qfraud.core.errors import InputError
from qfraud.data import dates
from qfraud.data.cells import numbers
from qfraud.data.durations import DAY, HOUR
from qfraud.data.entities import (
    could_be_a_category,
    found_entities,
    holders_first,
    named_entities,
    refuse_to_share_customers,
)
from qfraud.data.keys import key_numbers, keys_of
from qfraud.data.names import JOINED_TIME, find_column
from qfraud.data.published import published
from qfraud.data.roles import AMOUNTS, TIMES, candidates, find_role
from qfraud.data.rows import Rows
from qfraud.data.schema import Key, Timeline
from qfraud.data.settings import ColumnSettings, HistorySettings
from qfraud.data.times import DATE_PARTS
from qfraud.data.transactions import Transactions, times_of

log = logging.getLogger(__name__)

_LABEL_TIMES = ["label(time|date|timestamp|known(at|time|date)?)|labell?edat"]
_STEPS = {"sec(ond)?s": 1, "min(ute)?s": 60, "hours": HOUR, "days": DAY}  # by the name's end
_FEWEST_VALUES = 20  # of a column whose name could be a category's
_LEAST_REPEATS = 0.01  # of the rows
_FEW_LATER = 0.05  # of a date's cells
_ROWS_LOOKED_AT = 1 << 20


@dataclass(frozen=True)
class HistoryRequest:
    """That a table's timeline is wanted, if it has one. The `shared` columns are entities too."""

    settings: HistorySettings
    shared: Collection[str] = ()


@dataclass(frozen=True)
class HistoryColumns:
    """The columns that a timeline may be made of, before their cells are read."""

    request: HistoryRequest
    named: list[Key]
    found: list[Key]
    amount: str | None
    label_time: str | None
    time_of_day: str | None
    step_seconds: float | None

    @property
    def is_demanded(self) -> bool:
        return bool(self.named or self.request.settings.history)

    @property
    def keys(self) -> set[str]:
        return {column for key in (*self.named, *self.found) for column in key}

    @property
    def times(self) -> set[str]:
        return {*filter(None, [self.label_time, self.time_of_day])}


def history_columns(
    columns: Sequence[str], time: str | None, settings: ColumnSettings, request: HistoryRequest
) -> HistoryColumns | None:
    """`columns` are all but the label, the time and those that are ignored."""
    shared = [(find_column(title, columns, "shared"),) for title in request.shared]
    refuse_to_share_customers([column for (column,) in shared])
    named = named_entities(settings.entity, columns) + shared
    found = [] if settings.entity else found_entities(columns)
    if not (named or found):
        if request.settings.history or settings.label_time:
            raise InputError("found no column of cards, accounts or merchants; name it by --entity")
        return None
    if not (time or {*DATE_PARTS} <= {*columns} or named or request.settings.history):
        return None
    if settings.amount:
        amount: str | None = find_column(settings.amount, columns, "amount")
    else:
        amount = next(iter(candidates(columns, AMOUNTS[:1], "amount")), None)
    layout = published([*columns, time or ""])
    steps = (size for end, size in _STEPS.items() if re.search(f"(^|_){end}$", time or ""))
    return HistoryColumns(
        request,
        named,
        found,
        amount,
        find_role(columns, settings.label_time, _LABEL_TIMES, "label-time"),
        next(iter(candidates(columns, TIMES[2:], "time of day")), None) if time else None,
        layout.step_seconds if time == layout.roles.get("time") else next(steps, None),
    )


def with_timeline(rows: Rows, wanted: HistoryColumns, no_features: Collection[str]) -> Rows:
    """Of the columns that are `no_features`, only those that the timeline needs stay."""
    try:
        timeline = _timeline(rows, wanted)
    except InputError as error:
        if wanted.is_demanded:
            raise
        log.warning("No history features are built, as %s", error)
        timeline = None
    used = rows.schema.changed(timeline=timeline).history_columns
    if timeline:
        timeline = timeline.changed(no_features=tuple(sorted({*no_features} & {*used})))
    rows = rows.without({*no_features} - {*used})
    return replace(rows, schema=rows.schema.changed(timeline=timeline).only(rows.frame.columns))


def with_ages(rows: Rows) -> tuple[Rows, Rows]:
    """The rows with the dates that are of use only as ages, and the same with ages for dates.

    A date that follows the time counts only if it lies in the past, as a last login does.
    """
    schema, timeline = rows.schema, rows.schema.timeline
    if timeline is None or not timeline.has_dates:
        return rows, rows
    others = {*rows.frame.columns} - {*timeline.time, *timeline.no_features}
    if not (names := [name for name in schema.of_kind("date") if name in others]):
        return rows, rows
    days = times_of(rows, timeline) / DAY
    ages, past = {name: days - numbers(rows.frame[name]) for name in names}, []
    for name, values in ages.items():
        later = (values < -1 / DAY).sum() / max(np.count_nonzero(~np.isnan(values)), 1)
        if name in schema.raw_times and later <= _FEW_LATER:
            past.append(name)
        elif name not in schema.raw_times and later > _FEW_LATER:
            log.warning(
                "%r often lies after its transaction. Unless it is known by then, as an expiry "
                "date is, it gives the label away; name it with --ignore",
                schema.titles_by_key().get(name, name),
            )
    rows = replace(rows, schema=schema.changed(timeline=timeline.changed(dates=tuple(past))))
    return rows, replace(rows, frame=rows.frame.assign(**ages))


def _timeline(rows: Rows, wanted: HistoryColumns) -> Timeline | None:
    frame, schema = rows.frame, rows.schema
    if not (time := _time_columns(rows, wanted.time_of_day)):
        if wanted.is_demanded:
            raise InputError("history features need the rows' time; name its column with --time")
        return None
    if not (entities := _entities(rows, wanted)):
        return None
    clock = None
    if len(time) == 1 and schema.column(time[0]).kind != "date":
        is_counted = wanted.step_seconds or "step" in time[0]
        clock = "steps" if is_counted else dates.find_clock(numbers(frame[time[0]]))
    has_amount = wanted.amount in frame and frame[wanted.amount].dtype.kind == "f"
    timeline = Timeline(
        entities=entities,
        time=time,
        clock=clock,
        step_seconds=wanted.step_seconds if clock == "steps" else None,
        amount=wanted.amount if has_amount else None,
        label_time=wanted.label_time,
        label_delay=wanted.request.settings.label_delay,
    )
    times = Transactions.of(rows.take(slice(_ROWS_LOOKED_AT)), timeline).times
    if not wanted.is_demanded and len(rows) <= _ROWS_LOOKED_AT and not np.nanstd(times) > 0:
        return None
    return timeline


def _time_columns(rows: Rows, time_of_day: str | None) -> tuple[str, ...]:
    frame, time, hours = rows.frame, rows.time, rows.schema.of_kind("time_of_day")
    if time == JOINED_TIME:
        return (*DATE_PARTS, *candidates(hours, TIMES, "time of day")[:1])
    if time is None or time in hours:
        return ()
    is_a_day = rows.schema.column(time).kind == "date" and not (frame[time] % 1).any()
    return (time, time_of_day) if is_a_day and time_of_day and time_of_day in hours else (time,)


def _entities(rows: Rows, wanted: HistoryColumns) -> tuple[Key, ...]:
    """A found column counts only if it is no category, and if it repeats."""
    frame, found = rows.frame.iloc[:_ROWS_LOOKED_AT], []
    for key in wanted.found:
        entities, count = key_numbers(*(keys_of(frame[column]) for column in key))
        is_an_id = count >= (_FEWEST_VALUES if could_be_a_category(key) else 2)
        if is_an_id and (entities >= 0).sum() - count >= _LEAST_REPEATS * len(frame):
            found.append(key)
        elif is_an_id:
            title = rows.schema.titles_by_key().get(key[-1], key[-1])
            log.info("%r hardly ever repeats, so its past is not followed", title)
    return holders_first([*found, *wanted.named])
