"""Where each feature's weights lie in the table of the piecewise-linear encoding."""

from collections.abc import Sequence

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.features.feature import Feature

NO_PARENT, PINNED = -1, -2
_SEGMENTS_AT_FULL_RATE = 4
_LEVEL_PENALTY, _FULL_SHARE = 2.7, 0.25


class PiecewiseLayout:
    """The slots of an encoding that adds up one piecewise-linear function of each feature.

    There is a slot for each knot, each category level, and each number's missing value. The value
    at a knot is its weight plus the value at its parent, which is the next knot towards the
    feature's centre. The centre is pinned to 0. So a weight is the rise over one segment, and what
    is learned about mild outliers carries over to extreme ones. A sparse feature is pinned at its
    usual value instead, which is missing or level 1.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        parents = [PINNED]  # slot 0 belongs to no feature
        depths = [0]
        has_base = [False]
        starts = []
        for feature in features:
            start = len(parents)
            starts.append(start)
            if feature.kind == "level":
                pinned = (np.arange(len(feature.table) + 1) == 1) & feature.sparse
                parents += [*np.where(pinned, PINNED, NO_PARENT)]
                depths += [0] * len(pinned)
                has_base += [*~pinned]
                continue
            if not feature.knots:
                raise InputError(f"the model is damaged: {feature.column!r} has no knots")
            centre, missing = (NO_PARENT, PINNED) if feature.sparse else (PINNED, NO_PARENT)
            offsets = np.arange(len(feature.knots)) - np.argmin(np.abs(feature.knots))
            slots = start + np.arange(len(offsets))
            parents += [*np.where(offsets == 0, centre, slots - np.sign(offsets)), missing]
            depths += [*np.abs(offsets), 0]
            has_base += [feature.sparse] * len(offsets) + [not feature.sparse]
        self.size = len(parents)
        self.starts = np.array(starts, np.int64)
        self.parents = np.array(parents, np.int64)
        self.depths = np.array(depths, np.int64)
        self.order = np.argsort(depths, kind="stable")  # parents before their children
        self.is_ramp = self.parents >= 0  # whether the slot ends a segment
        self.has_base = np.array(has_base)  # whether the value has a weight besides the segments'
        # Multipliers of the learning rate, lower where a step moves many of a feature's segments.
        sizes = np.diff([0, *starts, self.size])
        segments = np.where(self.is_ramp, np.repeat(sizes, sizes), 1)
        self.rates: Floats = np.sqrt(np.minimum(1, _SEGMENTS_AT_FULL_RATE / segments))
        # Multipliers of the shrinkage. Noise in a level's gradient grows with the root of its rows.
        self.penalties = self.rates.copy()
        for feature, start in zip(features, starts, strict=True):
            shares = np.minimum(feature.shares[: len(feature.table) + 1], _FULL_SHARE)
            self.penalties[start : start + len(shares)] = _LEVEL_PENALTY * np.sqrt(shares)
