"""A model's history at work: it gives the features of new rows, and takes rows in."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.errors import HistoryError, InputError
from qfraud.core.process import turn_at
from qfraud.data.durations import DAY, span_in_words
from qfraud.data.entities import holder_of
from qfraud.data.keys import NO_KEY, key_numbers, key_of
from qfraud.data.names import column_key, listed
from qfraud.data.schema import Key, Timeline
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source, open_frames
from qfraud.data.transactions import Transactions
from qfraud.features.history.columns import Block, history_block
from qfraud.inference.history_gaps import missing_past, moment_in_words
from qfraud.inference.history_input import HistoryInput
from qfraud.inference.history_store import HistoryStore
from qfraud.metrics.cards import card_precision
from qfraud.model_api.plan import Plan

log = logging.getLogger(__name__)

_OVERRULE = "To score all the same, add --allow-gap (in Python, load with allow_gap=True)"


class History:
    """The past that a model's features read. `Detector.history` is one.

    Each change is on the disk when its method returns, and other processes see it at their next
    score. With no `path`, the history starts empty and lives in memory.
    """

    def __init__(self, plan: Plan, path: Path | None, allow_gap: bool = False) -> None:
        assert plan.history is not None
        assert plan.data_schema.timeline is not None
        self.path, self.spec, self._allow_gap = path, plan.history, allow_gap
        self._schema, self._timeline = plan.data_schema, plan.data_schema.timeline
        self._delay = self._timeline.delay(self.spec.label_delay)
        # Windows of steps go back any length of time.
        reach = self.spec.longest_window + self._delay + DAY
        self._reach = reach if self._timeline.has_unit else np.inf
        self._store, self._stamp = HistoryStore.of(self._timeline), (0, 0, 0)

    def add(self, table: pd.DataFrame, **columns: Any) -> dict[str, int]:
        """Take in transactions, with or without labels; or a table of ids and labels alone.

        Returns the numbers of new `transactions`, and of `labels` that were given.
        """
        return self.add_from(open_frames(table), ColumnSettings.parse(columns))

    def erase(self, card: object, entity: str | None = None) -> int:
        """Forget one card, or one of another `entity`. Returns its number of transactions.

        For a key of several columns, give a tuple, or the values joined by +.
        """
        key = self._entity(entity)
        values = card if isinstance(card, tuple) else str(card).split("+", len(key) - 1)
        keys = dict(zip(key, (key_of(str(value)) for value in values), strict=False))
        if len(values) != len(key) or NO_KEY in keys.values():
            raise InputError(f"to erase one, give a value for {' and for '.join(map(repr, key))}")
        if self.path and not self.path.exists():
            raise InputError(f"there is no history {self.path}")
        with self._turn() as before:
            self._keep(after := before.without(keys, holder_of(self._timeline)))
        return len(before.transactions) - len(after.transactions)

    def describe(self) -> dict[str, Any]:
        """What `qfraud history --json` prints: the period that is covered, and what it holds."""
        store = self._current()
        held, through = store.transactions, store.signals.through

        def moment(time: float | None) -> str | None:
            return None if time is None else moment_in_words(time, self._timeline.has_dates)

        def count(key: Key) -> int:
            return len(np.setdiff1d(key_numbers(*(held.keys[name] for name in key))[0], [-1]))

        first, last = held.times[[0, -1]] if len(held) else (None, None)
        delay = span_in_words(self._delay) if self._timeline.has_unit else f"{self._delay:g} steps"
        return {
            "first": moment(first),
            "last": moment(last),
            "transactions": len(held),
            "labelled": int((held.labels >= 0).sum()),
            "frauds": int((held.labels == 1).sum()),
            "entities": {self._title(key): count(key) for key in self._timeline.entities},
            "label_delay": delay,
            "signals_through": moment(None if through is None else through * DAY),
        }

    # The detector and the commands use the rest.

    def read(self, data: Source, settings: ColumnSettings) -> tuple[Transactions, pd.DataFrame]:
        source = HistoryInput.of(data, self._schema, settings)
        new, dates = source.transactions(self.spec.dates)
        store = self._current()
        return store.at_their_banks(new, self._timeline, source.banks(store.card)), dates

    def features(self, new: Transactions, dates: pd.DataFrame) -> Block:
        """Of rows that go on from the store, and from the earlier ones among themselves."""
        store = self._current()
        if self.spec.longest_window and not self._allow_gap:
            self._require_a_past(store, new)
        past, signals = store.needed_for(new, self._reach)
        together = Transactions.stack([past, new])
        return history_block(self.spec, self._timeline, together, [dates], signals)

    def add_from(
        self, data: Source, settings: ColumnSettings, *, corrects: bool = True
    ) -> dict[str, int]:
        """Unless it `corrects`, a known fraud stays one."""
        source = HistoryInput.of(data, self._schema, settings)
        if source.lacking and (labelled := source.labels_by_id()) is not None:
            return self._add_labels(labelled, data.name)
        new = self.read(data, settings)[0]
        if timeless := int(np.isnan(new.times).sum()):
            log.warning("%s rows have no time, and stay out of the history", f"{timeless:,}")
        with self._turn() as before:
            self._keep(after := before.with_more(new, self._reach, corrects=corrects))
        first = np.nanmin(new.times, initial=np.inf)
        had, has = (int((store.transactions.times >= first).sum()) for store in (before, after))
        return {"transactions": has - had, "labels": int((new.labels >= 0).sum())}

    def _add_labels(self, labelled: Transactions, source: str) -> dict[str, int]:
        with self._turn() as before:
            after, is_known = before.with_labels(labelled)
            if not is_known.any():
                raise InputError(f"no id of {source} is in the history; add the whole transactions")
            self._keep(after)
        if unknown := int((~is_known).sum()):
            log.warning("%s ids of %s are not in the history", f"{unknown:,}", source)
        return {"transactions": 0, "labels": int((labelled.labels[is_known] >= 0).sum())}

    def _require_a_past(self, store: HistoryStore, new: Transactions) -> None:
        if not len(store.transactions):
            place = f"{self.path} is missing or empty" if self.path else "it has none"
            raise HistoryError(
                f"the model needs the history of its transactions, and {place}. Keep the model in "
                "its run's folder, name the history with --history, or make one from the latest "
                f"weeks with: qfraud history MODEL DATA. {_OVERRULE}"
            )
        if problems := [*missing_past(store, new, self.spec, self._schema)]:
            raise HistoryError(
                f"{'; '.join(problems)}. Add what is missing with: qfraud history MODEL DATA. "
                f"{_OVERRULE}"
            )

    @contextmanager
    def _turn(self) -> Iterator[HistoryStore]:
        """The store, which no other process changes during the block."""
        with turn_at(self.path) if self.path else nullcontext():
            yield self._current()

    def _keep(self, store: HistoryStore) -> None:
        if self.path:
            store.write(self.path)
        self._store, self._stamp = store, self._stamp_on_disk()

    def _current(self) -> HistoryStore:
        if self.path and (stamp := self._stamp_on_disk()) != self._stamp:
            store = HistoryStore.read(self.path) if any(stamp) else HistoryStore.of(self._timeline)
            if not store.fits(self._timeline):
                raise InputError(
                    f"{self.path} follows {listed(store.card.columns)} for another model; name "
                    "this one's history with --history"
                )
            self._store, self._stamp = store, stamp
        return self._store

    def _stamp_on_disk(self) -> tuple[int, int, int]:
        if self.path is None or not self.path.exists():
            return 0, 0, 0
        facts = self.path.stat()
        return facts.st_ino, facts.st_mtime_ns, facts.st_size

    def _entity(self, title: str | None) -> Key:
        entities = self._timeline.entities
        named = {column_key("+".join(key)): key for key in entities}
        if title is not None and column_key(title) not in named:
            raise InputError(
                f"the history follows {listed(map(self._title, entities))}, not {title!r}"
            )
        return entities[0] if title is None else named[column_key(title)]

    def _title(self, key: Key) -> str:
        return "+".join(self._schema.titles_by_key().get(column, column) for column in key)


def card_metrics(scores: Floats, scored: Transactions, timeline: Timeline) -> dict[str, Any]:
    """Empty if the time has no days, or there are no cards."""
    if not (timeline.has_unit and holder_of(timeline)):
        return {}
    cards = key_numbers(*(scored.keys[column] for column in timeline.entities[0]))[0]
    rows = (cards >= 0) & ~np.isnan(scored.times)
    days = (scored.times[rows] // DAY).astype(np.int64)
    return {
        "card_precision": card_precision(scores[rows], scored.labels[rows] == 1, cards[rows], days)
    }
