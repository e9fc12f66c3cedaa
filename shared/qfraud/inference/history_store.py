"""The history store: a bank's recent transactions, in one private file beside its model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from qfraud.core.array_file import Arrays, read_arrays, write_arrays
from qfraud.core.arrays import Flags, Integers
from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.data.keys import NO_KEY
from qfraud.data.schema import Timeline
from qfraud.data.transactions import BANK, ID, Transactions
from qfraud.features.history.homes import Homes
from qfraud.features.history.signals import Signal, Signals

HISTORY_FILE_NAME = "history.safetensors"
_FEW_ROWS = 1000  # for which it pays to pick out the past of their entities
_REMEDY = "move it away, and make a new one with qfraud history"


class StoreCard(Options):
    """What the store's arrays are.

    Attributes:
        columns, has_dates, has_unit: Of the timeline. A model with another cannot use the store.
        began: The time of the first transaction that it ever held.
        dropped_before: It has let go of the transactions before this time.
        usual_gap: The third longest between two transactions of the training data.
        shared, signals_through: The columns that it has pooled counts for, and their last day.
        banks, bank_column: Of a simulation: its banks, and the column that named them.
    """

    format_version: Literal[1] = 1
    columns: tuple[str, ...]
    has_dates: bool
    has_unit: bool
    began: float | None = None
    dropped_before: float | None = None
    usual_gap: float = 0
    shared: tuple[str, ...] = ()
    signals_through: int | None = None
    banks: tuple[str, ...] = ()
    bank_column: str | None = None


@dataclass(frozen=True)
class HistoryStore:
    """Its `transactions` are distinct, and in order of time. Each change gives a new store."""

    card: StoreCard
    transactions: Transactions
    signals: Signals = field(default_factory=Signals)
    homes: Homes = field(default_factory=Homes)

    @classmethod
    def of(cls, timeline: Timeline, transactions: Transactions | None = None) -> Self:
        """With the transactions of a training run, or with none."""
        if transactions is None:
            keys = dict.fromkeys(timeline.key_columns, np.zeros(0, np.int64))
            none = np.zeros(0)
            transactions = Transactions(none, none.astype(np.float32), none.astype(np.int8), keys)
        distinct = transactions.distinct()[0]
        card = StoreCard(
            columns=tuple(timeline.key_columns),
            has_dates=timeline.has_dates,
            has_unit=timeline.has_unit,
            began=distinct.times[0] if len(distinct) else None,
            usual_gap=np.partition(np.append(np.diff(distinct.times), [0, 0, 0]), -3)[-3],
        )
        return cls(card, distinct)

    @classmethod
    def read(cls, path: Path) -> Self:
        card, arrays = read_arrays(path, StoreCard, _REMEDY)
        try:
            keys = {name[4:]: cells for name, cells in arrays.items() if name.startswith("key/")}
            cells = arrays["times"], arrays["amounts"], arrays["labels"]
            transactions = Transactions(*cells, keys, arrays.get("label_times"))
            pooled = {column: Signal.of_arrays(arrays, column) for column in card.shared}
            homes, times = Homes(*arrays["homes"]), transactions.times
            is_whole = {len(column) for column in (*cells, *keys.values())} == {len(times)}
            if is_whole and {*card.columns} <= keys.keys() and (times[1:] >= times[:-1]).all():
                return cls(card, transactions, Signals(pooled, card.signals_through), homes)
        except (KeyError, TypeError):
            pass
        raise InputError(f"{path} is damaged, or is no history; {_REMEDY}")

    def write(self, path: Path) -> None:
        held, signals = self.transactions, self.signals
        arrays: Arrays = {"times": held.times, "amounts": held.amounts, "labels": held.labels}
        arrays |= {f"key/{name}": keys for name, keys in held.keys.items()}
        arrays |= signals.arrays() | {"homes": np.stack([self.homes.cards, self.homes.banks])}
        if held.label_times is not None:
            arrays["label_times"] = held.label_times
        card = self.card.changed(shared=tuple(signals.columns), signals_through=signals.through)
        write_arrays(path, card, arrays)

    def fits(self, timeline: Timeline) -> bool:
        stored = {*self.card.columns}, self.card.has_dates, self.card.has_unit
        return stored == ({*timeline.key_columns}, timeline.has_dates, timeline.has_unit)

    def needed_for(self, new: Transactions, reach: float) -> tuple[Transactions, Signals]:
        """The past that the `new` transactions can see, if nothing lasts longer than `reach`."""
        if not len(times := new.times[~np.isnan(new.times)]):
            return self.transactions.take(slice(0)), Signals()
        past = self._since(times.min() - reach, times.max())
        if len(new) > _FEW_ROWS:
            return past, self.signals
        is_related = np.zeros(len(past), bool)
        for column in self.card.columns:
            is_related |= np.isin(past.keys[column], new.keys[column])
        pooled = {
            column: Signal(*(part.take(np.isin(part.keys, new.keys[column])) for part in signal))
            for column, signal in self.signals.columns.items()
        }
        return past.take(is_related), replace(self.signals, columns=pooled)

    def _since(self, first: float, last: float = np.inf) -> Transactions:
        """With the earlier frauds that became known in that time."""
        held = self.transactions
        start, stop = held.times.searchsorted(first), held.times.searchsorted(last, "right")
        if held.label_times is None:
            return held.take(slice(start, stop))
        late = (held.label_times[:start] >= first) & (held.labels[:start] == 1)
        return held.take(np.append(np.flatnonzero(late), np.arange(start, stop)))

    def with_more(self, new: Transactions, reach: float, *, corrects: bool = False) -> Self:
        """It lets go of what lies two `reach` before them, so that late rows still find a past.

        Only if it `corrects` can a legitimate row take a fraud's label away.
        """
        if not len(times := new.times[~np.isnan(new.times)]):
            return self
        card, held, first = self.card, self.transactions, float(times.min())
        # By the middle of the store too, so that rows with a wrong date cannot empty it.
        horizon = min([first - reach, *held.times[len(held) // 2 :][:1]]) - reach
        if len(held) and held.times[0] < horizon:
            card = card.changed(dropped_before=max(horizon, card.dropped_before or -np.inf))
        if card.began is None or first <= card.began:
            card = card.changed(began=first)
        together, _, places = self._since(horizon).places_among(new)
        for label in (0, 1) if corrects else ():
            together.labels[places[(new.labels == label) & (places >= 0)]] = label
        return replace(self, card=card, transactions=together)

    def with_labels(self, labelled: Transactions) -> tuple[Self, Flags]:
        """Of `labelled`, only the ids and the labels count. Also says which ids it knew."""
        held = self.transactions
        ids = pd.Series(np.arange(len(held)), held.key(ID))
        ids = ids[~ids.index.duplicated(keep="last") & (ids.index != NO_KEY)]
        found = ids.index.get_indexer(pd.Index(labelled.keys[ID]))
        used = (found >= 0) & (labelled.labels >= 0)
        places, labels, known = ids.to_numpy()[found[used]], held.labels.copy(), held.label_times
        labels[places] = labelled.labels[used]
        if known is not None or labelled.label_times is not None:
            known = held.label_times_or_nan().copy()
            known[places] = labelled.label_times_or_nan()[used]
        changed = replace(held, labels=labels, label_times=known)
        return replace(self, transactions=changed), found >= 0

    def without(self, keys: Mapping[str, int], holder: str | None) -> Self:
        """Without the transactions that have all these keys, or anything else that names them."""
        held, store = self.transactions, self
        is_erased = np.logical_and.reduce([held.keys[name] == key for name, key in keys.items()])
        rest = held.take(~is_erased)
        if holder and holder in keys and not (rest.keys[holder] == keys[holder]).any():
            stay = self.homes.cards != keys[holder]
            store = replace(store, homes=Homes(self.homes.cards[stay], self.homes.banks[stay]))
        pooled = {
            column: Signal(*(part.take(part.keys != keys[column]) for part in signal))
            if [column] == [*keys]
            else signal
            for column, signal in self.signals.columns.items()
        }
        return replace(store, transactions=rest, signals=replace(self.signals, columns=pooled))

    def at_their_banks(
        self, new: Transactions, timeline: Timeline, named: Integers | None
    ) -> Transactions:
        """In a simulation. `named` has each row's bank by the bank column, or else -1."""
        if BANK not in self.transactions.keys:
            return new
        banks = self.homes.banks_of(new, timeline, len(self.card.banks))
        return new.at_banks(banks if named is None else np.where(named < 0, banks, named))


def stored_transactions(folder: Path, timeline: Timeline) -> Transactions | None:
    """Those of the store in `folder`, at no bank. None if it has no store for this timeline."""
    path = folder / HISTORY_FILE_NAME
    if not (path.exists() and (store := HistoryStore.read(path)).fits(timeline)):
        return None
    held = store.transactions
    return replace(held, keys={name: keys for name, keys in held.keys.items() if name != BANK})
