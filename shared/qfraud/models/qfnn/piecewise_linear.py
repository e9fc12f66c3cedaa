"""The front end's first layer. A row touches two slots of each feature, so it is never expanded."""

from collections.abc import Sequence

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel
from qfraud.features.feature import Feature
from qfraud.models.qfnn.piecewise_layout import PINNED, PiecewiseLayout

_RAMPS_AT_FULL_PACE = 4


class PiecewiseLinear:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._layout = PiecewiseLayout(features)
        self._knots = np.zeros(self._layout.size)
        self._knot_counts = np.zeros(len(features), np.int64)  # 0 for a category's levels
        self._levels = np.array([len(feature.table) for feature in features], np.int64)
        for place, (feature, start) in enumerate(zip(features, self._layout.starts, strict=True)):
            if feature.kind != "level":
                self._knots[start : start + len(feature.knots)] = feature.knots
                self._knot_counts[place] = len(feature.knots)

    def positions(self, values: Floats) -> Floats:
        """Each value's slot, plus how far it lies towards the next one."""
        by_feature = np.ascontiguousarray(values.T)
        starts = self._layout.starts
        return _positions(by_feature, starts, self._knots, self._knot_counts, self._levels)

    def paces(self) -> Floats:
        """A step moves all of a feature's ramps at once, so the more it has, the less each may."""
        return np.sqrt(np.minimum(1, _RAMPS_AT_FULL_PACE / self._layout.chain_lengths()))

    def apply(self, weights: Floats, positions: Floats) -> Floats:
        return _apply(weights, self._layout.parents, self._layout.order, positions)

    def gradient(self, positions: Floats, grad_outputs: Floats) -> Floats:
        return _gradient(grad_outputs, self._layout.parents, self._layout.order, positions)

    def lengths(self, positions: Floats) -> Floats:
        """Of each row's gradient of one output by the weights."""
        slots = positions.astype(np.intp)
        depths = np.append(self._layout.depths, 0)
        # The ramps nearer the centre than a value are climbed whole, and the next one in part.
        height = depths[slots] + (positions - slots) * (depths[slots + 1] - depths[slots])
        own_slot = self._layout.has_base[slots]
        return np.asarray(np.sqrt((height // 1 + (height % 1) ** 2 + own_slot).sum(axis=1)))


@kernel
def _positions(
    values: Floats, starts: Integers, knots: Floats, knot_counts: Integers, levels: Integers
) -> Floats:
    features, rows = values.shape
    positions = np.empty((rows, features))
    tile = np.empty(256)
    for first in range(0, rows, len(tile)):
        count = min(len(tile), rows - first)
        for feature in range(features):
            start, own = starts[feature], values[feature, first : first + count]
            for row in range(count):
                missing = np.isnan(own[row])
                if knot_counts[feature]:
                    tile[row] = knot_counts[feature] if missing else 0.0
                else:
                    tile[row] = 0.0 if missing else min(max(own[row], 0.0), levels[feature])
            for knot in range(start, start + knot_counts[feature] - 1):
                low, slope = knots[knot], 1.0 / (knots[knot + 1] - knots[knot])
                for row in range(count):
                    ramp = (own[row] - low) * slope
                    tile[row] += (ramp if ramp < 1.0 else 1.0) if ramp > 0.0 else 0.0
            for row in range(count):
                positions[first + row, feature] = start + tile[row]
    return positions


@kernel
def _apply(weights: Floats, parents: Integers, order: Integers, positions: Floats) -> Floats:
    width = weights.shape[1]
    table = np.zeros((len(weights) + 1, width))
    for slot in order:
        parent = parents[slot]
        if parent != PINNED:
            for unit in range(width):
                table[slot, unit] = weights[slot, unit] + (
                    table[parent, unit] if parent >= 0 else 0
                )
    outputs = np.zeros((len(positions), width))
    for row in range(len(positions)):
        for feature in range(positions.shape[1]):
            slot = np.uint32(positions[row, feature])
            after = np.uint32(slot + 1)
            part = positions[row, feature] - slot
            if part:
                for unit in range(width):
                    outputs[row, unit] += (1 - part) * table[slot, unit] + part * table[after, unit]
            elif parents[slot] != PINNED:
                for unit in range(width):
                    outputs[row, unit] += table[slot, unit]
    return outputs


@kernel
def _gradient(
    grad_outputs: Floats, parents: Integers, order: Integers, positions: Floats
) -> Floats:
    width = grad_outputs.shape[1]
    gradient = np.zeros((len(parents) + 1, width))
    for row in range(len(positions)):
        for feature in range(positions.shape[1]):
            slot = np.uint32(positions[row, feature])
            after = np.uint32(slot + 1)
            part = positions[row, feature] - slot
            if parents[slot] != PINNED:
                for unit in range(width):
                    gradient[slot, unit] += (1 - part) * grad_outputs[row, unit]
            if part:
                for unit in range(width):
                    gradient[after, unit] += part * grad_outputs[row, unit]
    for slot in order[::-1]:
        parent = parents[slot]
        for unit in range(width):
            if parent >= 0:
                gradient[parent, unit] += gradient[slot, unit]
            elif parent == PINNED:
                gradient[slot, unit] = 0.0
    return gradient[:-1]
