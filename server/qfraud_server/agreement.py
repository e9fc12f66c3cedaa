"""The columns that a run uses, from those that the banks offer."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from qfraud.data.names import listed
from qfraud.data.schema import Column, Entity, Schema, Timeline
from qfraud.statistics.queries import Columns
from qfraud_server.roll_call import listed_names

log = logging.getLogger(__name__)


def agreed_columns(offers: dict[str, Columns]) -> Columns:
    """In a tie the shorter list wins, since a bank with columns to spare can still take part.

    A leak at one bank is left out for all: the others may have too few frauds to see it.
    """
    leaks = tuple(dict.fromkeys(column for offer in offers.values() for column in offer.leaks))
    for column in leaks:
        # With no such name, it was left out and reported before the rows were partitioned.
        if banks := [name for name, c in offers.items() if column in {*c.leaks} & {*c.names}]:
            log.warning(
                "The column %r gives the label away at %s, so no bank uses it. If it is known "
                "before the label is, each of those banks must name it with --keep",
                *(column, listed_names(banks)),
            )
    raw_times = {name for offer in offers.values() for name in offer.data_schema.raw_times}
    unfit = {*leaks, *raw_times}
    offers = {
        name: offer.changed(names=tuple(column for column in offer.names if column not in unfit))
        for name, offer in offers.items()
    }
    kinds = Counter(map(_kind, offers.values()))
    kind = max(kinds, key=lambda kind: (kinds[kind], -len(kind[0])))
    alike = [offer for offer in offers.values() if _kind(offer) == kind]
    roles = Counter(map(_roles, alike))
    agreed = max(alike, key=lambda offer: (bool(offer.data_schema.label), roles[_roles(offer)]))
    for name, offer in offers.items():
        if missing := sorted({*kind[0]} - {*offer.names}):
            log.warning("%s lacks the columns %s", name, listed(missing))
        elif spare := sorted({*_kind(offer)[0]} - {*agreed.names}):
            log.warning("%s has columns that the run will not use: %s", name, listed(spare))
    schema = agreed.data_schema.with_columns(_usual_types(agreed.names, offers.values()))
    marked = (
        column.changed(follows_time=True) for column in schema.columns_named(raw_times).values()
    )
    schema = schema.with_columns(marked)
    takers = {name: offer for name, offer in offers.items() if {*kind[0]} <= {*offer.names}}
    schema = schema.changed(timeline=_common_timeline(schema.timeline, takers, unfit))
    agreed = agreed.changed(test_is_held_out=any(o.test_is_held_out for o in offers.values()))
    return agreed.changed(leaks=leaks, data_schema=schema, test_rows_by_hash=True, history=None)


def _common_timeline(
    usual: Timeline | None, offers: Mapping[str, Columns], unfit: Collection[str]
) -> Timeline | None:
    """With the entities that every bank follows, and an amount if every bank has one."""
    found = {name: line for name, offer in offers.items() if (line := offer.data_schema.timeline)}
    if not found:
        return None
    if usual is None or len(found) < len(offers):
        lacking = listed_names(sorted(offers.keys() - found.keys()))
        log.warning("No history features are built, as %s has no time or no --entity", lacking)
        return None
    if len({(line.has_dates, line.has_unit) for line in found.values()}) > 1:
        log.warning("No history features are built, as only some banks' times are dates")
        return None
    offered = Counter(key for line in found.values() for key in {*line.entities})
    if rare := sorted("+".join(key) for key, banks in offered.items() if banks < len(found)):
        log.warning("Only some banks follow %s, so the run does not; see --entity", listed(rare))
    entities = tuple(key for key in usual.entities if offered[key] == len(found))
    has_amount = all(line.amount and line.amount not in unfit for line in found.values())
    dates = tuple(
        name for name in usual.dates if all(name in line.dates for line in found.values())
    )
    amount = usual.amount if has_amount else None
    timeline = usual.changed(entities=entities, amount=amount, dates=dates)
    return timeline if entities else None


def _kind(offer: Columns) -> tuple[tuple[str, ...], Entity]:
    """What banks must have in common. How each calls its time is its own affair."""
    return tuple(name for name in offer.names if name != offer.time), offer.data_schema.entity


def _roles(offer: Columns) -> Schema:
    return offer.data_schema.changed(titles=(), columns=(), timeline=None)


def _usual_types(names: Collection[str], offers: Iterable[Columns]) -> Iterator[Column]:
    """A column is a category only if most banks say so, whatever text one bank has."""
    votes = defaultdict(list)
    for offer in offers:
        for name, column in offer.data_schema.columns_named({*names} & {*offer.names}).items():
            if column.kind != "empty":
                votes[name].append(column)
    for columns in votes.values():
        is_category = 2 * sum(column.kind == "category" for column in columns) > len(columns)
        winners = Counter(c for c in columns if (c.kind == "category") == is_category)
        yield winners.most_common(1)[0][0]
