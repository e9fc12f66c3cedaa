"""A bank's side of an exchange of signals for one column.

Two sums of one day over different banks would show, in their difference, the banks that came or
went. So a day is summed again only over the same banks. Otherwise it is closed, and the bank that
holds the most such days, the keeper, hands in their old totals for everyone.
"""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from qfraud.core.failures import GroupError, UnreadableError
from qfraud.data.durations import DAY
from qfraud.features.history.signals import DAY_OFFSET, DailyCounts, Signal
from qfraud.features.history.spec import LONGEST_WINDOW
from qfraud.privacy.secure_aggregation import MAX_SHARING_BANKS, SMALLEST_GROUP
from qfraud.privacy.secure_aggregation.fixed_point import Words
from qfraud.privacy.signals import CENSUS_SIZE, SignalStep, lookup_table

NEVER = -DAY_OFFSET  # before any day
_DAYS_AROUND = LONGEST_WINDOW // DAY - 1  # a fraud, that the features of its window can read
_SMALLEST_SIZE = 1024
Stage = Literal["frauds", "transactions"]
STAGES: tuple[Stage, ...] = ("frauds", "transactions")
# The keys of the census. The last three are each the first of one for every bank.
_ENTRIES, _FIRST, _LAST, _KEPT = 0, 1, 2, 100
_CLOSED = {"frauds": 200, "transactions": 300}


class Summed(BaseModel):
    """Over which banks a stage's days were summed. Those up to `closed` were over others."""

    peers: tuple[str, ...] = ()
    closed: int = NEVER
    through: int = NEVER

    def closed_among(self, peers: tuple[str, ...]) -> int:
        return self.closed if peers == self.peers else self.through


class SharerState(BaseModel):
    """What a bank must still know after a restart, beside the pooled counts."""

    summed: dict[Stage, Summed] = Field(default_factory=lambda: dict.fromkeys(STAGES, Summed()))
    # Of the exchange in progress.
    planned: dict[Stage, Summed] = Field(default_factory=dict)
    since: int = NEVER
    keeps: tuple[Stage, ...] = ()
    next: SignalStep | None = None


class Sharer:
    """`state` and `pooled` change with each sum that is opened."""

    def __init__(
        self, name: str, state: SharerState | None = None, pooled: Signal | None = None
    ) -> None:
        self._name, self.state = name, state or SharerState()
        self.pooled = pooled or Signal(DailyCounts.none(), DailyCounts.none())

    def words(self, step: SignalStep, peers: tuple[str, ...], signal: Signal) -> Words:
        """What this bank, whose own part is `signal`, adds to the sum. `peers` are in order."""
        self._check(step, peers)
        if step.stage == "census":
            return self._census(peers, signal)
        if step.stage == "frauds":
            return lookup_table.encoded(self._frauds(signal.frauds), 2 * step.size)
        words = np.zeros(4 * step.size, "<u4")
        counts = self._transactions(signal.transactions)
        words[: len(counts)] = counts
        return words.view("<u8")

    def take(self, step: SignalStep, peers: tuple[str, ...], total: Words) -> SignalStep:
        """Take in the opened sum, and return the next step, which is the same at every bank."""
        self._check(step, peers)
        state = self.state
        if step.stage == "census":
            entries = self._plan(peers, total)
            words = entries * lookup_table.CELLS_FOR_AN_ENTRY * lookup_table.WORDS_IN_A_CELL
            state.next = step.changed(stage="frauds", size=_rounded_up(words / 2))
        elif step.stage == "transactions":
            cells = self._watched()
            cells = cells._replace(counts=total.view("<u4")[: len(cells.keys)].astype(np.int64))
            self.pooled = self.pooled._replace(transactions=cells.take(cells.counts > 0))
            state.summed["transactions"] = state.planned["transactions"]
            state.next = step.changed(stage="done", size=0)
        elif (frauds := lookup_table.decoded(total)) is None:
            state.next = step.changed(size=_rounded_up(step.size + 1))
        else:
            self.pooled = self.pooled._replace(frauds=frauds)
            state.summed["frauds"] = state.planned["frauds"]
            size = _rounded_up(len(self._watched().keys) / 4)
            state.next = step.changed(stage="transactions", size=size)
        return state.next

    def _check(self, step: SignalStep, peers: tuple[str, ...]) -> None:
        if not SMALLEST_GROUP <= len(peers) <= MAX_SHARING_BANKS:
            raise GroupError(f"signals need {SMALLEST_GROUP} to {MAX_SHARING_BANKS} banks")
        if step == SignalStep(column=step.column):
            return
        if step != self.state.next or step.stage == "done":
            raise UnreadableError("that step of the exchange of signals is not the next")
        if peers != self.state.planned["frauds"].peers:
            raise GroupError("the banks have changed in the middle of an exchange of signals")

    def _census(self, peers: tuple[str, ...], signal: Signal) -> Words:
        """A lookup table of facts, each with a day. Only what it has closed names a bank."""
        closed = {stage: self.state.summed[stage].closed_among(peers) for stage in STAGES}
        kept = np.count_nonzero(self.pooled.frauds.days <= closed["frauds"])
        days, place = signal.transactions.days, peers.index(self._name)
        facts = [
            (_ENTRIES, 0, len(DailyCounts.total(signal.frauds).keys)),
            (_KEPT + place, 0, kept),
            *((_CLOSED[stage] + place, closed[stage], 1) for stage in STAGES),
            *([(_FIRST, days.min(), 1), (_LAST, days.max(), 1)] if len(days) else []),
        ]
        return lookup_table.encoded(DailyCounts(*np.array(facts, np.int64).T), 2 * CENSUS_SIZE)

    def _plan(self, peers: tuple[str, ...], total: Words) -> int:
        """Returns the most entries that the table of frauds can have."""
        if (census := lookup_table.decoded(total)) is None:
            raise GroupError("the census of signals cannot be read")

        def days_of(fact: int, banks: int = 1) -> list[int]:
            found = census.take((census.keys >= fact) & (census.keys < fact + banks))
            return [int(day) for day in found.days.repeat(found.counts.clip(max=len(peers)))]

        # A day that fewer banks have would show whose frauds those are.
        firsts, lasts, state = days_of(_FIRST), days_of(_LAST), self.state
        enough = min(len(firsts), len(lasts)) >= SMALLEST_GROUP
        since, through = (
            (firsts[SMALLEST_GROUP - 1], lasts[-SMALLEST_GROUP]) if enough else (0, NEVER)
        )
        keepers = {}
        for stage in STAGES:
            closed = days_of(_CLOSED[stage], len(peers))
            if len(closed) != len(peers) or max(closed) < state.summed[stage].closed_among(peers):
                raise GroupError("the census of signals lacks what this bank put in")
            keepers[stage] = closed.index(latest := max(closed))
            state.planned[stage] = Summed(peers=peers, closed=latest, through=max(through, latest))
        state.since = since
        state.keeps = tuple(stage for stage in STAGES if peers[keepers[stage]] == self._name)
        return int(census.counts[np.isin(census.keys, (_ENTRIES, _KEPT + keepers["frauds"]))].sum())

    def _frauds(self, frauds: DailyCounts) -> DailyCounts:
        plan, old = self.state.planned["frauds"], self.pooled.frauds
        is_open = (frauds.days > plan.closed) & (frauds.days >= self.state.since)
        new = frauds.take(is_open & (frauds.days <= plan.through))
        keeps = "frauds" in self.state.keeps
        return DailyCounts.total(new, old.take((old.days <= plan.closed) & keeps))

    def _transactions(self, transactions: DailyCounts) -> np.ndarray:
        cells, closed = self._watched(), self.state.planned["transactions"].closed
        is_closed = watch_list(self.pooled.frauds, closed).at(cells) > 0
        kept = self.pooled.transactions.at(cells) * ("transactions" in self.state.keeps)
        return np.where(is_closed, kept, transactions.at(cells) * (cells.days >= self.state.since))

    def _watched(self) -> DailyCounts:
        return watch_list(self.pooled.frauds, self.state.planned["frauds"].through)


def watch_list(frauds: DailyCounts, through: int) -> DailyCounts:
    """A count of 1 for each counterparty and day near one of its `frauds`, in order."""
    keys, days, _ = frauds.take(frauds.days <= through)
    ends, starts = np.minimum(days + _DAYS_AROUND, through) + 1, days - _DAYS_AROUND
    goes_on = np.flatnonzero(keys[1:] == keys[:-1])
    starts[goes_on + 1] = np.maximum(starts[goes_on + 1], ends[goes_on])
    lengths = ends - starts
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    cells = np.arange(len(shifts)) + shifts
    return DailyCounts(keys.repeat(lengths), cells, np.ones(len(cells), np.int64))


def _rounded_up(size: float) -> int:
    """To 2 or 3 times a power of two, since the server sees it."""
    power = 2 ** math.floor(math.log2(max(size, _SMALLEST_SIZE)) - 1)
    return int(power * max(math.ceil(size / power), 2))
