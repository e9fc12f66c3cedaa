"""The histories of a simulation's banks: as one store, and as plain columns for other learners."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qfraud.core.process import turn_at
from qfraud.data.durations import span_in_words
from qfraud.data.entities import holder_of
from qfraud.data.keys import NO_KEY
from qfraud.data.loader import TrainingData
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions, times_of
from qfraud.features.history.columns import transactions_of, with_history
from qfraud.features.history.homes import Homes
from qfraud.features.history.signals import Signals
from qfraud.federation.agreement import offer
from qfraud.federation.history_plan import planned_history
from qfraud.federation.splits import gap_before_the_test, known_before_the_test, warn_of_no_gap
from qfraud.inference.history_store import (
    HISTORY_FILE_NAME,
    HistoryStore,
    stored_transactions,
)
from qfraud.model_api.model_file import Model, model_path
from qfraud.model_api.settings import TrainingSettings
from qfraud_lab.sharding import Shard

log = logging.getLogger(__name__)


def write_history(folder: Path, shards: Sequence[Shard], model: Model, column: str | None) -> None:
    """The store knows each row's bank, so a score reads what that bank would have read.

    `column` is the one that named the banks, if there was one.
    """
    if (timeline := model.card.plan.data_schema.timeline) is None:
        (folder / HISTORY_FILE_NAME).unlink(missing_ok=True)  # of the run that this one replaces
        return
    parts = _at_their_banks(shards, timeline)
    homes, whole = _homes(parts, timeline), Transactions.stack(parts)
    del parts  # a large run's peak of memory is here
    store = HistoryStore.of(timeline, whole)
    del whole
    card = store.card.changed(banks=tuple(shard.name for shard in shards), bank_column=column)
    with turn_at(path := folder / HISTORY_FILE_NAME):
        replace(store, card=card, homes=homes).write(path)


def with_their_past(shards: list[Shard], start_from: str | None) -> list[Shard]:
    """Each bank goes on from its cards' rows in the start model's store."""
    timeline = shards[0].rows.schema.timeline
    if start_from is None or timeline is None:
        return shards
    if not (held := stored_transactions(model_path(Path(start_from)).parent, timeline)):
        return shards
    parts = _at_their_banks(shards, timeline)
    held = held.take(held.times < min(np.nanmin(part.times, initial=np.inf) for part in parts))
    banks = _homes(parts, timeline).banks_of(held, timeline, len(shards))
    return [replace(shard, past=held.take(banks == at)) for at, shard in enumerate(shards)]


def _at_their_banks(shards: Sequence[Shard], timeline: Timeline) -> list[Transactions]:
    parts = (transactions_of([shard.rows, shard.test], timeline, shard.past) for shard in shards)
    return [part.at_banks(np.full(len(part), bank)) for bank, part in enumerate(parts)]


def _homes(parts: Sequence[Transactions], timeline: Timeline) -> Homes:
    held = [np.setdiff1d(part.key(holder_of(timeline) or ""), [NO_KEY]) for part in parts]
    cards, firsts = np.unique(np.concatenate(held), return_index=True)
    return Homes(cards, np.arange(len(held)).repeat([len(some) for some in held])[firsts])


def with_plain_history(
    shards: Sequence[Shard], settings: TrainingSettings, *, pooled: bool
) -> list[Shard]:
    """With the history's features as columns like any other, so that rows can be drawn at will.

    They are those of each bank's own rows, or if `pooled` of everyone's, and never from signals.
    """
    timeline, settings = shards[0].rows.schema.timeline, settings.changed(shared=())
    history = planned_history(settings, offer(shards[0].rows)) if timeline else None
    if timeline is None or history is None:
        return list(shards)

    def plain(rows: Rows) -> Rows:
        rows = rows.without(history.dates).without_timeline()
        return rows.labelled() if settings.needs_labels else rows

    sides = []
    for group in [shards] if pooled else [[shard] for shard in shards]:
        tables = [side for shard in group for side in (shard.rows, shard.test)]
        sides += with_history(tables, history, timeline, Signals())
    return [
        Shard(shard.name, plain(known_before_the_test(rows, timeline, history)[0]), plain(test))
        for shard, rows, test in zip(shards, sides[::2], sides[1::2], strict=True)
    ]


def describe_gap(data: TrainingData, settings: TrainingSettings) -> str:
    """The words that follow those on the test rows. It warns if those begin too soon."""
    rows, timeline = data.rows, data.rows.schema.timeline
    history = planned_history(settings, offer(rows)) if timeline else None
    if timeline is None or history is None or not history.uses_labels:
        return ""
    delay = timeline.delay(history.label_delay)
    span = span_in_words(delay) if timeline.has_unit else f"{delay:g} steps"
    if rows.period is not None:
        warn_of_no_gap(rows, timeline, history)
        has_gap = gap_before_the_test(rows, timeline, history)
        return f", which start {span} after the training rows end" if has_gap else ""
    last = np.nanmax(times_of(rows, timeline), initial=-np.inf)
    if np.nanmin(times_of(data.test, timeline), initial=np.inf) < last + delay:
        log.warning(
            "Some test rows come less than %s after the training rows, whose last labels would "
            "not be known by then, so the test metrics may be too good",
            span,
        )
    return ""
