"""The one routine for history features, in training and in scoring, for any number of rows.

A row sees only transactions that are strictly earlier. So rows with equal times do not see each
other, and neither the order of a file nor its division into batches makes a difference.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import cached_property
from threading import current_thread, main_thread
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers
from qfraud.core.threads import Spread, threaded_map
from qfraud.data.durations import DAY
from qfraud.data.keys import key_numbers
from qfraud.data.transactions import BANK, Transactions, just_after
from qfraud.features.history.signals import DailyCounts, Signal, Signals, due_at
from qfraud.features.history.spec import OF_LABELS, Aggregate
from qfraud.features.history.windows import Events, latest, window_sums

_AMOUNT_STEP, _LARGEST_AMOUNT = 1e-4, 1e11  # as whole numbers, amounts add up exactly
_SQUARE_STEP, _LARGEST_SQUARE = 1e-2, 1e14
_LOG_STEP = 1e-4
_LEAST_LOG_DEVIATION = 0.1  # a card that always pays the same has a z-score too
_ROWS_FOR_THREADS = 100_000
_NO_SIGNAL = Signal(DailyCounts.none(), DailyCounts.none())


class Timing(NamedTuple):
    """The label delay, and whether it and the windows are in seconds."""

    delay: float
    has_unit: bool = True


def window_features(
    aggregates: Sequence[Aggregate],
    transactions: Transactions,
    asked: slice,
    timing: Timing,
    signals: Signals,
    out: NDArray[np.float32],
) -> None:
    """Fill `out`, which has a line for each aggregate, for those `transactions` that are `asked`.

    A row that lacks its time or its entity gets NaN. Aggregates with no window are passed over.
    """
    distinct, places = transactions.distinct()
    places = places[asked]
    if in_order := bool(len(places) and places[0] >= 0 and (np.diff(places) == 1).all()):
        rows: Integers | slice = slice(places[0], places[-1] + 1)
    else:
        is_asked = np.zeros(len(distinct) + 1, bool)
        is_asked[places] = True
        rows = np.flatnonzero(is_asked[:-1])
        places = np.append(np.cumsum(is_asked[:-1]) - 1, len(rows))[places]
    stream, lines = _Stream(distinct, rows, timing), defaultdict(list)
    for line, aggregate in zip(out, aggregates, strict=True):
        if aggregate.window:
            lines[aggregate.by, aggregate.shared].append((line, aggregate))

    def fill(key: tuple[str, ...], shared: bool) -> None:
        entity = _Entity(stream, key, signals.columns.get(key[0], _NO_SIGNAL) if shared else None)
        for line, aggregate in lines[key, shared]:
            # The last place is for the rows that have no time.
            sorted_line = line if in_order else np.full(stream.asked_count + 1, np.nan, np.float32)
            with np.errstate(divide="ignore", invalid="ignore"):
                values = entity.measure(aggregate)
            sorted_line[: len(values)] = values
            sorted_line[entity.missing] = np.nan
            if not in_order:
                sorted_line.take(places, out=line, mode="clip")

    # A simulation's banks have a thread each already.
    is_worth_it = len(distinct) >= _ROWS_FOR_THREADS and current_thread() is main_thread()
    spread: Spread = threaded_map if is_worth_it else map
    deque(spread(lambda entity: fill(*entity), lines), 0)


class _Stream:
    """Distinct transactions in order of time, with what all entities need of them."""

    def __init__(self, transactions: Transactions, asked: Integers | slice, timing: Timing) -> None:
        self.transactions, self.asked, self.timing = transactions, asked, timing
        self.times = transactions.times
        self.asked_count = len(self.times[asked])
        self.seen_at = just_after(self.times)

    @cached_property
    def has_amount(self) -> Integers | None:
        """None if every row has one."""
        filled = np.isfinite(self.transactions.amounts)
        return None if filled.all() else filled.astype(np.int64)

    @cached_property
    def sizes(self) -> Floats:
        """The amounts without their signs. A missing one is 0."""
        sizes = np.minimum(np.abs(self.transactions.amounts), _LARGEST_AMOUNT, dtype=np.float64)
        return np.asarray(sizes if self.has_amount is None else np.where(self.has_amount, sizes, 0))

    @cached_property
    def amounts(self) -> Integers:
        return (self.sizes / _AMOUNT_STEP + 0.5).astype(np.int64)

    @cached_property
    def squares(self) -> Integers:
        return (np.minimum(self.sizes**2, _LARGEST_SQUARE) / _SQUARE_STEP + 0.5).astype(np.int64)

    @cached_property
    def logs(self) -> Integers:
        return (np.log1p(self.sizes) / _LOG_STEP + 0.5).astype(np.int64)

    def filled(self, values: Integers, rows: Integers | slice) -> Floats:
        """NaN for a row with no amount."""
        found = values[rows].astype(np.float64)
        if self.has_amount is not None:
            found[self.has_amount[rows] == 0] = np.nan
        return found


class _Weighted(NamedTuple):
    events: Events
    counts: Integers | None = None


class _Entity:
    """The windows of one key. With a `signal`, those of its labels at all banks."""

    def __init__(self, stream: _Stream, key: tuple[str, ...], signal: Signal | None) -> None:
        self._stream, self._key, self._signal = stream, key, signal
        keys, rows = stream.transactions.keys, len(stream.times)
        if signal is None:
            # A simulation's store holds several banks' rows, and each bank saw only its own.
            columns = [keys[name] for name in (*key, BANK) if name in keys]
        else:
            columns = [np.concatenate([keys[key[0]], *(counts.keys for counts in signal)])]
        numbers, self._count = key_numbers(*columns)
        self._numbers, self._of_signal = numbers[:rows], numbers[rows:]
        self.missing = np.flatnonzero(self._numbers[stream.asked] < 0)
        self._asked = Events(stream.times[stream.asked], self._numbers[stream.asked])
        self._rows, self._unsort = stream.asked, None  # the asked rows, in the order of its clock
        if not stream.timing.has_unit:
            self._asked, order = self._on_the_clock(*self._asked)
            self._rows, self._unsort = np.arange(rows)[stream.asked][order], np.argsort(order)
        self._known: dict[tuple[str, float], Integers] = {}

    def measure(self, aggregate: Aggregate) -> NDArray[Any]:
        values = (self._of_labels if aggregate.measure in OF_LABELS else self._of_rows)(aggregate)
        return values if self._unsort is None else values[self._unsort]

    def _of_rows(self, aggregate: Aggregate) -> NDArray[Any]:
        stream, window = self._stream, aggregate.window
        if aggregate.measure == "count":
            return self._sum("count", window)
        if aggregate.measure == "idle":
            events, order = self._activity
            last = latest(events, stream.times[order], self._asked, self._count, window)
            return np.asarray(stream.times[self._rows] - last)
        counted = "count" if stream.has_amount is None else "has_amount"
        rows = self._sum(counted, window)
        if aggregate.measure == "amount_z":
            mean = self._sum("logs", window) / rows
            variance = np.maximum(self._sum("squared_logs", window) / rows - mean**2, 0)
            deviation = np.sqrt(variance + (_LEAST_LOG_DEVIATION / _LOG_STEP) ** 2)
            return np.asarray((stream.filled(stream.logs, self._rows) - mean) / deviation)
        amount, baseline = stream.filled(stream.amounts, self._rows), aggregate.baseline or window
        usual_rows, total = self._sum(counted, baseline), self._sum("amounts", baseline)
        if aggregate.measure == "mean_ratio":
            amount = (amount + self._sum("amounts", window)) / (rows + 1)
        elif aggregate.measure == "peak_ratio":
            amount = np.sqrt(self._sum("squares", window) * _SQUARE_STEP / rows) / _AMOUNT_STEP
        elif aggregate.measure == "earlier_ratio":
            usual_rows, total = usual_rows - rows, total - self._sum("amounts", window)
        return np.where(total > 0, amount * usual_rows / total, np.nan)

    def _of_labels(self, aggregate: Aggregate) -> NDArray[Any]:
        frauds, window = self._frauds.events, aggregate.window
        if aggregate.measure == "frauds":
            return self._sum("frauds", window)
        # Few rows have a recent fraud, and only those are asked about.
        rows = np.flatnonzero(self._sum("frauds", window) > 0)
        asked = self._asked.take(rows)
        found = np.full(len(self._asked.times), np.nan, np.float32)
        if aggregate.measure == "fraud_share":
            counts, found[:] = self._sum("frauds", window)[rows], 0
            due = window_sums(*self._due, asked, self._count, window)
            found[rows] = counts / np.maximum(due, counts)
        elif aggregate.measure == "fraud_age":
            times = np.floor(frauds.times).astype(np.int64)
            times *= 1 if self._frauds.counts is None else self._frauds.counts
            counts = self._sum("frauds", window)[rows]
            ages = np.floor(asked.times).astype(np.int64) * counts
            found[rows] = (ages - window_sums(frauds, times, asked, self._count, window)) / counts
        elif aggregate.measure == "since_fraud":
            found[rows] = asked.times - latest(frauds, frauds.times, asked, self._count, window)
        else:
            by_then = window_sums(*self._due, frauds, self._count, np.inf).astype(np.float64)
            by_now = window_sums(*self._due, asked, self._count, np.inf)
            found[rows] = by_now - latest(frauds, by_then, asked, self._count, window)
        return found

    def _sum(self, what: str, window: float) -> Integers:
        if (what, window) not in self._known:
            sums = window_sums(*self._summed(what), self._asked, self._count, window)
            self._known[what, window] = sums
        return self._known[what, window]

    def _summed(self, what: str) -> _Weighted:
        if what == "frauds":
            return self._frauds
        stream, (events, order) = self._stream, self._activity
        sources: dict[str, Callable[[], Integers | None]] = {
            "count": lambda: None,
            "has_amount": lambda: stream.has_amount,
            "amounts": lambda: stream.amounts,
            "logs": lambda: stream.logs,
            "squared_logs": lambda: stream.logs**2,
            "squares": lambda: stream.squares,
        }
        values = sources[what]()
        return _Weighted(events, None if values is None else values[order])

    @cached_property
    def _activity(self) -> tuple[Events, Integers | slice]:
        if self._stream.timing.has_unit:
            return Events(self._stream.seen_at, self._numbers), slice(None)
        return self._on_the_clock(self._stream.seen_at, self._numbers)

    @cached_property
    def _frauds(self) -> _Weighted:
        transactions = self._stream.transactions
        frauds = np.flatnonzero(transactions.labels == 1)
        times = transactions.take(frauds).known_at(self._stream.timing.delay)
        return self._outcomes(frauds, times, 0)

    @cached_property
    def _due(self) -> _Weighted:
        times = due_at(self._stream.transactions, self._stream.timing.delay)
        return self._outcomes(slice(None), times, 1)

    def _outcomes(self, rows: Integers | slice, times: Floats, part: int) -> _Weighted:
        """Of these rows, and of what that `part` of the signal holds beyond them."""
        entities, counts = self._numbers[rows], None
        if not self._stream.timing.has_unit:
            return _Weighted(self._on_the_clock(times, entities)[0])
        if self._signal is not None:
            pooled, keys = self._signal[part], self._stream.transactions.keys[self._key[0]]
            here = DailyCounts.of(keys[rows], times)
            numbers = np.split(self._of_signal, [len(self._signal.frauds.keys)])[part]
            counts = np.append(here.counts, np.maximum(pooled.counts - here.at(pooled), 0))
            times, entities = (
                np.append(here.days, pooled.days) * 1.0 * DAY,
                np.append(entities, numbers),
            )
        if (times[1:] >= times[:-1]).all():
            return _Weighted(Events(times, entities), counts)
        order = np.argsort(times, kind="stable")
        return _Weighted(
            Events(times, entities).take(order), None if counts is None else counts[order]
        )

    def _on_the_clock(self, times: Floats, entities: Integers) -> tuple[Events, Integers]:
        """By a clock that ticks at each step at which the entity is active, and their new order."""
        ticks = np.searchsorted(self._active, self._moments(times, entities)).astype(np.float64)
        order = np.argsort(ticks, kind="stable")
        return Events(ticks, entities).take(order), order

    def _moments(self, times: Floats, entities: Integers) -> Integers:
        steps = self._stream.times
        return entities * (len(steps) + 1) + np.searchsorted(steps, times)

    @cached_property
    def _active(self) -> Integers:
        return np.unique(self._moments(self._stream.times, self._numbers))
