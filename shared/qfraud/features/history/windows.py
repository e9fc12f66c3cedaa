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
    ones = np.ones(1, np.int64)
    return _sums(*events, ones if values is None else values, *asked, entities, float(window))


def latest(events: Events, values: Floats, asked: Events, entities: int, window: float) -> Floats:
    """For each one `asked`, the value of its entity's last event in the window, or else NaN."""
    return _latest(*events, values, *asked, entities, float(window))


@kernel
def _sums(
    times: Floats,
    owners: Integers,
    values: Integers,
    moments: Floats,
    askers: Integers,
    entities: int,
    window: float,
) -> Integers:
    totals, sums = np.zeros(entities + 1, np.int64), np.empty(len(moments), np.int64)
    step, added, removed = int(len(values) == len(times)), 0, 0
    for place in range(len(moments)):
        while added < len(times) and times[added] <= moments[place]:
            totals[owners[added] + 1] += values[added * step]
            added += 1
        while removed < added and times[removed] <= moments[place] - window:
            totals[owners[removed] + 1] -= values[removed * step]
            removed += 1
        sums[place] = totals[askers[place] + 1]
    return sums


@kernel
def _latest(
    times: Floats,
    owners: Integers,
    values: Floats,
    moments: Floats,
    askers: Integers,
    entities: int,
    window: float,
) -> Floats:
    last, found = np.full((entities + 1, 2), -np.inf), np.empty(len(moments))
    added = 0
    for place in range(len(moments)):
        while added < len(times) and times[added] <= moments[place]:
            last[owners[added] + 1, 0] = times[added]
            last[owners[added] + 1, 1] = values[added]
            added += 1
        is_recent = last[askers[place] + 1, 0] > moments[place] - window
        found[place] = last[askers[place] + 1, 1] if is_recent else np.nan
    return found
