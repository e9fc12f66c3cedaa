"""Where each feature's weights lie in the front end's table."""

from collections.abc import Sequence

import numpy as np

from qfraud.core.arrays import Integers
from qfraud.features.feature import Feature

NO_PARENT, PINNED = -1, -2


class PiecewiseLayout:
    """The front end adds up one piecewise-linear function of each feature.

    Its table has a slot for each knot, each category level, and each number's missing value. The
    value at a knot is its own weight plus the value at its parent, the next knot towards the
    feature's centre, where the value is pinned to 0. So a weight is one ramp's height, and what
    is learned about mild outliers carries over to the extreme ones. A sparse feature is pinned at
    its usual value instead, which is missing or level 1.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        parents = [PINNED]  # slot 0 is no feature's
        depths = [0]
        own = [False]
        starts = []
        for feature in features:
            start = len(parents)
            starts.append(start)
            if feature.kind == "level":
                pinned = (np.arange(len(feature.table) + 1) == 1) & feature.sparse
                parents += [*np.where(pinned, PINNED, NO_PARENT)]
                depths += [0] * len(pinned)
                own += [*~pinned]
                continue
            centre, missing = (NO_PARENT, PINNED) if feature.sparse else (PINNED, NO_PARENT)
            offsets = np.arange(len(feature.knots)) - np.argmin(np.abs(feature.knots))
            slots = start + np.arange(len(offsets))
            parents += [*np.where(offsets == 0, centre, slots - np.sign(offsets)), missing]
            depths += [*np.abs(offsets), 0]
            own += [feature.sparse] * len(offsets) + [not feature.sparse]
        self.size = len(parents)
        self.starts = np.array(starts, np.int64)
        self.parents = np.array(parents, np.int64)
        self.depths = np.array(depths, np.int64)
        self.order = np.argsort(depths, kind="stable")  # parents before their children
        self.is_ramp = self.parents >= 0
        self.has_base = np.array(own)  # whether the slot's value has a weight that is no ramp

    def chain_lengths(self) -> Integers:
        """For each ramp, the slots of its feature; 1 for any other slot."""
        lengths = np.diff([0, *self.starts, self.size])
        return np.where(self.is_ramp, np.repeat(lengths, lengths), 1)
