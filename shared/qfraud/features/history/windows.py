"""Sums over sliding windows, for all entities in one sweep through time.

Each event is added once and taken out once, so a sweep takes linear time however the rows are
spread over the entities. The sums are of whole numbers, so they do not depend on what came before
the window.
"""

from typing import NamedTuple

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel


class Events(NamedTuple):
    """In order of time. An event counts from its time on. The entity -1 is none."""

    times: Floats
    entities: Integers

    def take(self, chosen: Integers) -> "Events":
        return Events(self.times[chosen], self.entities[chosen])


def window_sums(
    events: Events, values: Integers | None, asked: Events, entities: int, window: float
) -> Integers:
    """For each one `asked`, the sum over its entity's events in (time - window, time].

    With no `values`, each event counts 1.
    """
    values, sums = np.ones(1, np.int64) if values is None else values, np.empty_like(asked.entities)
    _sums(*events, values, *asked, entities, float(window), sums)
    return sums


def latest(events: Events, values: Floats, asked: Events, entities: int, window: float) -> Floats:
    """For each one `asked`, the value of its entity's last event in the window, or else NaN."""
    found = np.empty_like(asked.times)
    _latest(*events, values, *asked, entities, float(window), found)
    return found


@kernel
def _sums(
    times: Floats,
    owners: Integers,
    values: Integers,
    moments: Floats,
    askers: Integers,
    entities: int,
    window: float,
    sums: Integers,
) -> None:
    """The indices are unsigned, which spares the check for negative ones."""
    totals, step = np.zeros(entities + 1, np.int64), np.uint64(len(values) == len(times))
    added, removed, one, count = np.uint64(0), np.uint64(0), np.uint64(1), np.uint64(len(times))
    for place in range(len(moments)):
        now = moments[place]
        while added < count and times[added] <= now:
            totals[np.uint64(owners[added] + 1)] += values[added * step]
            added += one
        while removed < added and times[removed] <= now - window:
            totals[np.uint64(owners[removed] + 1)] -= values[removed * step]
            removed += one
        sums[place] = totals[np.uint64(askers[place] + 1)]


@kernel
def _latest(
    times: Floats,
    owners: Integers,
    values: Floats,
    moments: Floats,
    askers: Integers,
    entities: int,
    window: float,
    found: Floats,
) -> None:
    last, added = np.full((entities + 1, 2), -np.inf), 0
    for place in range(len(moments)):
        while added < len(times) and times[added] <= moments[place]:
            last[owners[added] + 1, 0] = times[added]
            last[owners[added] + 1, 1] = values[added]
            added += 1
        is_recent = last[askers[place] + 1, 0] > moments[place] - window
        found[place] = last[askers[place] + 1, 1] if is_recent else np.nan
