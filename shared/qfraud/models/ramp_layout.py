"""Where each feature's weights lie in the front end's table."""

from collections.abc import Sequence

import numpy as np

from qfraud.data.features import Feature

NO_PARENT, PINNED = -1, -2


class RampLayout:
    """The front end adds up one piecewise-linear function of each feature.

    Its table has a slot for each knot, each category level, and each number's missing value. The
    value at a knot is its own weight plus the value at its parent, the next knot towards the
    feature's centre, where the value is pinned to 0. So a weight is one ramp's height, and what
    is learned about mild outliers carries over to the extreme ones.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        parents = [PINNED]  # slot 0 stands for a feature that dropout has hidden
        depths = [0]
        starts = []
        for feature in features:
            start = len(parents)
            starts.append(start)
            if feature.kind == "level":
                parents += [NO_PARENT] * (len(feature.table) + 1)
                depths += [0] * (len(feature.table) + 1)
                continue
            offsets = np.arange(len(feature.knots)) - np.argmin(np.abs(feature.knots))
            slots = start + np.arange(len(offsets))
            parents += [*np.where(offsets == 0, PINNED, slots - np.sign(offsets)), NO_PARENT]
            depths += [*np.abs(offsets), 0]
        self.size = len(parents)
        self.starts = np.array(starts, np.int64)
        self.parents = np.array(parents, np.int64)
        self.depths = np.array(depths, np.int64)
        self.order = np.argsort(depths, kind="stable")  # parents before their children
        self.is_ramp = self.parents >= 0
