"""Fraud signals: for counterparties and days, the frauds and the transactions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers
from qfraud.data.durations import DAY
from qfraud.data.keys import NO_KEY
from qfraud.data.transactions import Transactions, just_after

DAY_OFFSET = 1 << 31  # makes any day's number positive, and fit in 32 bits


class DailyCounts(NamedTuple):
    """A count for some counterparties and days. Day n is known from the time n * DAY on."""

    keys: Integers
    days: Integers
    counts: Integers

    @classmethod
    def none(cls) -> Self:
        return cls(*np.zeros((3, 0), np.int64))

    @classmethod
    def of(cls, keys: Integers, times: Floats) -> Self:
        """A count of 1 for each, on the first midnight from its time on."""
        days = np.ceil(times / DAY).clip(1 - DAY_OFFSET, DAY_OFFSET - 1).astype(np.int64)
        return cls(keys, days, np.ones(len(keys), np.int64))

    @classmethod
    def total(cls, *parts: "DailyCounts") -> Self:
        """Each key and day once, in that order."""
        every = cls(*map(np.concatenate, zip(*parts, strict=True)))
        every = every.take(np.lexsort([every.days, every.keys]))
        is_first = np.ones(len(every.keys), bool)
        is_first[1:] = (every.keys[1:] != every.keys[:-1]) | (every.days[1:] != every.days[:-1])
        counts = np.add.reduceat(every.counts, np.flatnonzero(is_first))
        return every.take(is_first)._replace(counts=counts)

    def take(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(column[chosen] for column in self))

    def at(self, cells: "DailyCounts") -> Integers:
        """The totals for the keys and days of `cells`, which are distinct and in order."""
        if not len(cells.keys):
            return np.zeros(0, np.int64)
        is_first = np.append(True, cells.keys[1:] != cells.keys[:-1])
        names = cells.keys[is_first]
        ranks = np.searchsorted(names, self.keys).clip(max=len(names) - 1)
        listed = names[ranks] == self.keys
        wanted = ((np.cumsum(is_first) - 1) << 32) + cells.days
        given = (ranks[listed] << 32) + self.days[listed]
        places = np.searchsorted(wanted, given).clip(max=len(wanted) - 1)
        weights = self.counts[listed] * (wanted[places] == given)
        return np.bincount(places, weights, len(wanted)).astype(np.int64)


class Signal(NamedTuple):
    """The frauds that became known, and the transactions whose labels fell due."""

    frauds: DailyCounts
    transactions: DailyCounts

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, NDArray[Any]], column: str) -> Self:
        """From those of `Signals.arrays`."""
        return cls(*(DailyCounts(*arrays[f"{part}/{column}"]) for part in cls._fields))


@dataclass(frozen=True)
class Signals:
    """The banks' pooled counts for each shared column, up to the day `through`."""

    columns: Mapping[str, Signal] = field(default_factory=dict)
    through: int | None = None

    def arrays(self) -> dict[str, Integers]:
        return {
            f"{part}/{column}": np.stack(counts)
            for column, signal in self.columns.items()
            for part, counts in signal._asdict().items()
        }


def due_at(transactions: Transactions, delay: float) -> Floats:
    """When each one's label falls due. Until a fraud is known, it counts as legitimate."""
    return transactions.times + delay if delay else just_after(transactions.times)


def signal_of(transactions: Transactions, column: str, delay: float) -> Signal:
    """One bank's part, with an entry for each of its transactions."""
    distinct = transactions.distinct()[0]
    named = distinct.take(distinct.keys[column] != NO_KEY)
    frauds = named.take(named.labels == 1)
    return Signal(
        DailyCounts.of(frauds.keys[column], frauds.known_at(delay)),
        DailyCounts.of(named.keys[column], due_at(named, delay)),
    )
