"""What a history knows of each transaction, as plain arrays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data import dates
from qfraud.data.cells import numbers
from qfraud.data.durations import DAY, HOUR
from qfraud.data.keys import NO_KEY, keys_of
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.times import from_date_parts

ID, BANK = ":id", ":bank"  # among the keys, if the rows have ids, or are those of several banks
_ROWS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Transactions:
    """Times are in seconds, or in steps if their unit is not known. NaN is a missing number."""

    times: Floats
    amounts: NDArray[np.float32]
    labels: NDArray[np.int8]  # -1 stands for none
    keys: Mapping[str, Integers]  # by column
    label_times: Floats | None = None

    @classmethod
    def of(cls, rows: Rows, timeline: Timeline, *, with_ids: bool = False) -> Self:
        frame, row_id = rows.frame, rows.schema.id
        keys = {column: keys_of(frame[column]) for column in timeline.key_columns}
        if with_ids and row_id is not None and row_id in frame:
            with suppress(InputError):  # ids that have lost their digits tell no rows apart
                keys[ID] = keys_of(frame[row_id])
        amounts = numbers(frame[timeline.amount]) if timeline.amount else np.full(len(rows), np.nan)
        with np.errstate(over="ignore"):
            single = amounts.astype(np.float32)  # which any file of the same rows agrees on
        return cls(times_of(rows, timeline), single, rows.labels, keys, label_times(rows, timeline))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.keys)
        known = None
        if any(part.label_times is not None for part in parts):
            known = np.concatenate([part.label_times_or_nan() for part in parts])
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.amounts for part in parts]),
            np.concatenate([part.labels for part in parts]),
            {name: np.concatenate([part.key(name) for part in parts]) for name in names},
            known,
        )

    def __len__(self) -> int:
        return len(self.times)

    def key(self, name: str) -> Integers:
        return self.keys[name] if name in self.keys else np.full(len(self), NO_KEY)

    def label_times_or_nan(self) -> Floats:
        return np.full(len(self), np.nan) if self.label_times is None else self.label_times

    def take(self, chosen: NDArray[Any] | slice) -> Self:
        keys = {name: keys[chosen] for name, keys in self.keys.items()}
        known = None if self.label_times is None else self.label_times[chosen]
        times, amounts, labels = self.times[chosen], self.amounts[chosen], self.labels[chosen]
        return type(self)(times, amounts, labels, keys, known)

    def places_among(self, others: Self) -> tuple[Self, Integers, Integers]:
        """The distinct transactions of both, and the places of these rows and of the `others`."""
        both, places = self.stack([self, others]).distinct()
        return both, places[: len(self)], places[len(self) :]

    def at_banks(self, banks: Integers) -> Self:
        return replace(self, keys={**self.keys, BANK: banks})

    def known_at(self, delay: float) -> Floats:
        """When each label may first be used, which is always after its transaction."""
        known = self.times + delay
        if self.label_times is not None:
            # A bare date could mean any hour of that day.
            is_a_day = (self.label_times % DAY == 0) & (self.times % DAY != 0)
            known = np.where(np.isnan(self.label_times), known, self.label_times + DAY * is_a_day)
        return np.asarray(np.maximum(known, just_after(self.times)))

    def distinct(self) -> tuple[Self, Integers]:
        """Each transaction once, in order of time, and each row's place among those.

        Rows are copies if they agree in time, amount and entities, and do not differ in their ids.
        A fraud among copies holds, since a later export may not know of it yet. A row with no time
        gets the place -1.
        """
        if (self.times[1:] >= self.times[:-1]).all() and not np.isnan(self.times[:1]).any():
            ordered, places = self, np.arange(len(self))
        else:
            order = np.argsort(self.times, kind="stable")[: np.count_nonzero(~np.isnan(self.times))]
            ordered, places = self.take(order), np.full(len(self), -1)
            places[order] = np.arange(len(order))
        copies, firsts = ordered._copies()
        if not len(copies):
            return ordered, places
        kept = np.ones(len(ordered), bool)
        kept[copies] = False
        numbers = np.append(np.cumsum(kept) - 1, -1)
        numbers[copies] = numbers[firsts]
        once, frauds = ordered.take(kept), copies[ordered.labels[copies] == 1]
        if once.label_times is not None:
            once.label_times[numbers[frauds[once.labels[numbers[frauds]] != 1]]] = np.nan
            np.fmin.at(once.label_times, numbers[frauds], ordered.label_times_or_nan()[frauds])
        np.maximum.at(once.labels, numbers[copies], ordered.labels[copies])
        if ID in once.keys:
            named = copies[ordered.keys[ID][copies] != NO_KEY]
            once.keys[ID][numbers[named]] = ordered.keys[ID][named]
        return once, numbers[places]

    def _copies(self) -> tuple[Integers, Integers]:
        """Of rows in order of time: those that repeat an earlier one, and that one."""
        starts = np.unique(self.times.searchsorted(self.times[::_ROWS_AT_ONCE])).tolist()
        found = [np.zeros((2, 0), np.int64)]
        for start, stop in pairwise([*starts, len(self)]):
            same_time = self.times[start + 1 : stop] == self.times[start : stop - 1]
            if same_time.any():
                tied = start + np.flatnonzero(np.append(same_time, 0) | np.append(0, same_time))
                firsts = tied[self.take(tied)._firsts()]
                found.append(np.stack([tied, firsts])[:, firsts != tied])
        copies, firsts = np.hstack(found)
        return copies, firsts

    def _firsts(self) -> Integers:
        """For each row, the first one that is the same transaction."""
        hashes = pd.util.hash_array(self.times + 0.0)
        entities = (keys for name, keys in self.keys.items() if name not in (ID, BANK))
        for column in (self.amounts.view(np.int32), *entities):
            hashes = pd.util.hash_array(hashes ^ np.asarray(column, np.int64).view(np.uint64))
        firsts = _first_with(hashes)
        if ID not in self.keys:
            return firsts
        ids, usual = self.keys[ID], np.full(len(self), NO_KEY)
        named = np.flatnonzero(ids != NO_KEY)[::-1]
        usual[firsts[named]] = ids[named]
        return _first_with(hashes ^ np.where(ids == NO_KEY, usual[firsts], ids).view(np.uint64))


def _first_with(hashes: NDArray[np.uint64]) -> Integers:
    numbers, distinct = pd.factorize(hashes)
    firsts = np.empty(len(distinct), np.int64)
    firsts[numbers[::-1]] = np.arange(len(hashes))[::-1]
    return np.asarray(firsts[numbers])


def just_after(times: Floats) -> Floats:
    return np.asarray(np.nextafter(times, np.inf))


def times_of(rows: Rows, timeline: Timeline) -> Floats:
    frame, (first, *rest) = rows.frame, timeline.time
    if timeline.clock is not None:
        return _by_clock(numbers(frame[first]), timeline)
    if len(rest) > 1:
        if (days := from_date_parts(frame, rest[2] if rest[2:] else None)) is None:
            raise InputError("the columns for year, month and day do not make dates")
        return _seconds(days)
    hours = np.nan_to_num(numbers(frame[rest[0]])) if rest else 0
    return _seconds(numbers(frame[first]) + hours * HOUR / DAY)


def label_times(rows: Rows, timeline: Timeline) -> Floats | None:
    if (name := timeline.label_time) is None or name not in rows.frame:
        return None
    cells = numbers(rows.frame[name])
    if rows.schema.column(name).kind == "date" and timeline.has_dates:
        return _seconds(cells)
    if rows.schema.column(name).kind != "date" and timeline.clock is not None:
        return _by_clock(cells, timeline)
    raise InputError(f"the label time {name!r} is not in the same units as {timeline.time[0]!r}")


def _by_clock(cells: Floats, timeline: Timeline) -> Floats:
    assert timeline.clock
    values = cells.astype(np.float64)
    return dates.by_clock(values, timeline.clock) * (timeline.step_seconds or 1)


def _seconds(days: Floats) -> Floats:
    return np.round(days * DAY, 3)
