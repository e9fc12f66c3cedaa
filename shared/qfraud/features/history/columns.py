"""A table's history features, as columns beside its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Floats
from qfraud.data.cells import numbers
from qfraud.data.durations import DAY, HOUR
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions
from qfraud.features.history.engine import Timing, window_features
from qfraud.features.history.signals import Signals
from qfraud.features.history.spec import Aggregate, HistorySpec

Block = NDArray[np.float32]  # a line for each aggregate; single precision halves a run's memory
_THURSDAY = 3  # the first of January 1970, counted from Monday


def history_block(
    spec: HistorySpec,
    timeline: Timeline,
    transactions: Transactions,
    frames: Sequence[pd.DataFrame],
    signals: Signals,
) -> Block:
    """For the rows of the `frames`, which are the last of the `transactions`."""
    asked = slice(len(transactions) - sum(map(len, frames)), None)
    times = transactions.times[asked]
    block = np.empty((len(spec.aggregates), len(times)), np.float32)
    if spec.longest_window:
        timing = Timing(timeline.delay(spec.label_delay), timeline.has_unit)
        window_features(spec.aggregates, transactions, asked, timing, signals, block)
    for line, aggregate in zip(block, spec.aggregates, strict=True):
        if not aggregate.window:
            line[:] = _of_the_calendar(aggregate, times, frames)
    return block


def _of_the_calendar(aggregate: Aggregate, times: Floats, frames: Sequence[pd.DataFrame]) -> Floats:
    if aggregate.measure == "age":
        dates = np.concatenate([numbers(frame[aggregate.by[0]]) for frame in frames])
        return np.asarray(times / DAY - dates)
    size, shift, period = (HOUR, 0, 24) if aggregate.measure == "hour" else (DAY, _THURSDAY, 7)
    whole = np.floor(times / size) + shift
    return np.asarray(whole - period * np.floor(whole / period))


def with_block(rows: Rows, spec: HistorySpec, block: Block) -> Rows:
    names = list(spec.columns(rows.schema))
    derived = pd.DataFrame(block.T, rows.frame.index, names, copy=False)
    return replace(rows, frame=pd.concat([rows.frame, derived], axis=1))


def with_history(
    tables: Sequence[Rows],
    spec: HistorySpec,
    timeline: Timeline,
    signals: Signals,
    past: Transactions | None = None,
) -> list[Rows]:
    """The `tables` make one history, which goes on from the `past`."""
    transactions = transactions_of(tables, timeline, past)
    block = history_block(spec, timeline, transactions, [t.frame for t in tables], signals)
    blocks = np.split(block, np.cumsum([len(table) for table in tables])[:-1], axis=1)
    return [with_block(table, spec, part) for table, part in zip(tables, blocks, strict=True)]


def transactions_of(
    tables: Sequence[Rows], timeline: Timeline, past: Transactions | None = None
) -> Transactions:
    parts = [Transactions.of(rows, timeline, with_ids=True) for rows in tables]
    return Transactions.stack(parts if past is None else [past, *parts])
