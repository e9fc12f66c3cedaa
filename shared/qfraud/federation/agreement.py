"""A bank's side of agreeing on columns: what it offers, and how it fits in with the others."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from qfraud.core.failures import ColumnsError
from qfraud.data.cells import numbers
from qfraud.data.names import DERIVED, JOINED_TIME, column_key, listed
from qfraud.data.rows import Rows
from qfraud.data.schema import Column, Timeline
from qfraud.statistics.queries import Columns

log = logging.getLogger(__name__)


def offer(rows: Rows) -> Columns:
    """Text that has no type, as in a shard of format 1, is a category."""
    forms, schema = rows.frame.dtypes, rows.schema
    names = sorted(name for name in forms.index if not name.startswith((DERIVED, JOINED_TIME)))
    names = [name for name in names if name not in schema.history_only]
    text = schema.columns_named(n for n in names if forms[n].kind != "f" and n != rows.time)
    untyped = [name for name, c in text.items() if c.kind == "number" and not c.has_text]
    return Columns(
        names=tuple(names),
        time=rows.time if rows.time in names else None,
        data_schema=schema.with_columns(map(Column.of_format_1, untyped)),
        leaks=rows.leaks,
    )


def as_agreed(rows: Rows, agreed: Columns, categories: Collection[str]) -> Rows:
    """With the run's columns, whose time is this bank's time under any name.

    Columns that the run does not use should not decide which rows validate, either.
    """
    derived = agreed.history.columns(rows.schema) if agreed.history else ()
    unused = {*offer(rows).names, *rows.schema.history_only} - {*agreed.names, *derived, rows.time}
    rows = rows.without(unused)
    _require_numbers(rows, agreed, categories)
    if agreed.time is None or agreed.time in rows.frame or agreed.time == rows.time:
        return rows
    moments = rows.frame.get(rows.time, np.nan)
    return replace(rows, frame=rows.frame.assign(**{agreed.time: moments}))


def _require_numbers(rows: Rows, agreed: Columns, categories: Collection[str]) -> None:
    """Text where the run has numbers stops a bank before any of its rows is counted."""
    coded = {*agreed.data_schema.of_kind("category"), *map(column_key, categories), rows.time}
    for name in agreed.names if agreed.is_typed else ():
        if name not in coded and name in rows.frame and rows.frame[name].dtype.kind != "f":
            numbers(rows.frame[name])


def agreed_timeline(rows: Rows, agreed: Columns) -> Timeline:
    """This bank's, for the run's history."""
    theirs, mine = agreed.data_schema.timeline, rows.schema.timeline
    assert theirs is not None
    if mine is None or not {*theirs.entities} <= {*mine.entities}:
        entities = " ".join(f"--entity {'+'.join(key)}" for key in theirs.entities)
        raise ColumnsError(
            f"the run builds history features; give this client a time and {entities}"
        )
    if (mine.has_dates, mine.has_unit) != (theirs.has_dates, theirs.has_unit):
        raise ColumnsError("this bank's time and the others' differ in being dates or steps")
    if lacking := [name for name in theirs.dates if name not in rows.frame]:
        raise ColumnsError(f"the data lacks the other banks' columns {listed(lacking)}")
    if theirs.amount and not mine.amount:
        raise ColumnsError(f"the run follows amounts; give this client --amount {theirs.amount}")
    return mine.as_agreed(theirs)


def check_fit(rows: Rows, agreed: Columns) -> None:
    offered = offer(rows)
    if agreed.data_schema.entity not in ("row", offered.data_schema.entity):
        raise ColumnsError(
            f"the other banks score a graph's {agreed.data_schema.entity}s, and this one does not; "
            "a client reads its data as a graph with --graph or --accounts"
        )
    needed = {name for name in agreed.names if not name.startswith(DERIVED)}
    missing = sorted(needed - {*offered.names, agreed.time})
    spare = sorted({*offered.names} - needed - {offered.time, *agreed.data_schema.raw_times})
    if missing:
        instead = f", and has {listed(spare)}, which they lack" if spare else ""
        raise ColumnsError(f"the data lacks the other banks' columns {listed(missing)}{instead}")
    if agreed.history:
        agreed_timeline(rows, agreed)
    if lacking := [name for name in spare if name not in agreed.leaks]:
        log.warning("The other banks lack the columns %s, so they are not used", listed(lacking))
    if unseen := [name for name in spare if name in agreed.leaks and name not in offered.leaks]:
        log.warning(
            "The run leaves out %s for giving the label away at another bank", listed(unseen)
        )
    if used := [name for name in offered.leaks if name in needed]:
        log.warning(
            "The run had agreed on %s before this bank found that it gives the label away, and "
            "goes on using it. Do not trust its metrics; ask the server's operator for a new run",
            listed(used),
        )
