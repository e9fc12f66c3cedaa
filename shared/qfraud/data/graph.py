"""A graph of transfers, in sparse arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from qfraud.core.arrays import Flags, Floats, Integers


class Adjacency(NamedTuple):
    """Each transfer once under each of its accounts. Self-transfers are left out.

    An account's events are ordered by time, amount and direction, and so never by a name or a row.
    """

    starts: Integers
    others: Integers
    amounts: Floats
    times: Floats
    sent: Flags
    tie_ends: Integers  # where the events that equal this one in all three end


@dataclass(frozen=True, eq=False)
class TransferGraph:
    """Accounts are numbered from 0. The scored entities are the accounts, or else the transfers."""

    accounts: int
    sources: Integers
    targets: Integers
    amounts: Floats
    times: Floats
    scores_transfers: bool
    names: Any = None  # of the accounts, as a pandas Index; a bank's view has none

    @property
    def entities(self) -> int:
        return len(self.sources) if self.scores_transfers else self.accounts

    def seen_by(self, accounts: Flags) -> tuple[Self, Integers]:
        """The transfers that touch a bank's `accounts`, and each entity's number among them."""
        kept = accounts[self.sources] | accounts[self.targets]
        present = accounts.copy()
        present[self.sources[kept]] = present[self.targets[kept]] = True
        numbers = np.cumsum(present) - 1
        view = type(self)(
            int(present.sum()),
            numbers[self.sources[kept]],
            numbers[self.targets[kept]],
            self.amounts[kept],
            self.times[kept],
            self.scores_transfers,
        )
        return view, np.cumsum(kept) - 1 if self.scores_transfers else numbers

    def owners(self, entities: Integers) -> Integers:
        """The account whose bank scores each entity."""
        return self.sources[entities] if self.scores_transfers else entities

    def horizons(self, entities: Integers, window: float | None) -> tuple[Integers, Floats]:
        """Each entity's accounts, and the times (after, until] of the transfers that it sees."""
        if self.scores_transfers:
            seeds = np.stack([self.sources[entities], self.targets[entities]], 1)
            until = self.times[entities]
        elif window is None:
            seeds, until = entities[:, None], np.full(len(entities), np.inf)
        else:
            last = np.append(0.0, self.events.times)[self.events.starts[entities + 1]]
            seeds, until = entities[:, None], last
        after = np.full(len(entities), -np.inf) if window is None else until - window
        return np.array(seeds, np.int64), np.stack([after, until], 1)

    @cached_property
    def events(self) -> Adjacency:
        real = self.sources != self.targets
        ends = self.sources[real], self.targets[real]
        sent = np.arange(2 * len(ends[0])) < len(ends[0])
        keys = [sent, np.tile(self.amounts[real], 2), np.tile(self.times[real], 2), np.hstack(ends)]
        order = np.lexsort(keys)
        sent, amounts, times, owners = keys = [key[order] for key in keys]
        changes = np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0)) + 1
        bounds = np.append(changes, len(order))
        return Adjacency(
            np.searchsorted(owners, np.arange(self.accounts + 1)),
            np.hstack(ends[::-1])[order],
            amounts,
            times,
            sent,
            bounds[np.searchsorted(bounds, np.arange(len(order)), "right")],
        )
