"""The piecewise-linear encoding, which is the first layer of the front end."""

from collections.abc import Sequence

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel
from qfraud.features.feature import Feature
from qfraud.models.qfnn.piecewise_layout import PINNED, PiecewiseLayout


class PiecewiseLinear:
    """The encoding and its weights in one step, which reads only two slots of each feature."""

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

    def multipliers(self) -> Floats:
        return self._layout.rates

    def apply(self, weights: Floats, positions: Floats) -> Floats:
        return _apply(weights, self._layout.parents, self._layout.order, positions)

    def gradient(self, positions: Floats, grad_outputs: Floats) -> Floats:
        return _gradient(grad_outputs, self._layout.parents, self._layout.order, positions)

    def lengths(self, positions: Floats) -> Floats:
        """The norm of each row's gradient of one output with respect to the weights."""
        slots = positions.astype(np.intp)
        depths = np.append(self._layout.depths, 0)
        # Segments between the centre and a value count in full, and its own by a fraction.
        height = depths[slots] + (positions - slots) * (depths[slots + 1] - depths[slots])
        has_base = self._layout.has_base[slots]
        return np.asarray(np.sqrt((height // 1 + (height % 1) ** 2 + has_base).sum(axis=1)))


@kernel
def _positions(
    values: Floats, starts: Integers, knots: Floats, knot_counts: Integers, levels: Integers
) -> Floats:
    features, rows = values.shape
    positions = np.empty((rows, features))
    chunk = np.empty(256)
    for first in range(0, rows, len(chunk)):
        count = min(len(chunk), rows - first)
        for feature in range(features):
            start, column = starts[feature], values[feature, first : first + count]
            for row in range(count):
                missing = np.isnan(column[row])
                if knot_counts[feature]:
                    chunk[row] = knot_counts[feature] if missing else 0.0
                else:
                    chunk[row] = 0.0 if missing else min(max(column[row], 0.0), levels[feature])
            for knot in range(start, start + knot_counts[feature] - 1):
                low, slope = knots[knot], 1.0 / (knots[knot + 1] - knots[knot])
                for row in range(count):
                    along = (column[row] - low) * slope
                    chunk[row] += (along if along < 1.0 else 1.0) if along > 0.0 else 0.0
            for row in range(count):
                positions[first + row, feature] = start + chunk[row]
    return positions


@kernel
def _apply(weights: Floats, parents: Integers, order: Integers, positions: Floats) -> Floats:
    width = weights.shape[1]
    table = np.zeros((len(weights) + 1, width))
    for slot in order:
        parent = parents[slot]
        if parent != PINNED:
            for out in range(width):
                base = table[parent, out] if parent >= 0 else 0
                table[slot, out] = weights[slot, out] + base
    outputs = np.zeros((len(positions), width))
    for row in range(len(positions)):
        for feature in range(positions.shape[1]):
            slot = np.uint32(positions[row, feature])
            after = np.uint32(slot + 1)
            frac = positions[row, feature] - slot
            if frac:
                for out in range(width):
                    outputs[row, out] += (1 - frac) * table[slot, out] + frac * table[after, out]
            elif parents[slot] != PINNED:
                for out in range(width):
                    outputs[row, out] += table[slot, out]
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
            frac = positions[row, feature] - slot
            if parents[slot] != PINNED:
                for out in range(width):
                    gradient[slot, out] += (1 - frac) * grad_outputs[row, out]
            if frac:
                for out in range(width):
                    gradient[after, out] += frac * grad_outputs[row, out]
    for slot in order[::-1]:
        parent = parents[slot]
        for out in range(width):
            if parent >= 0:
                gradient[parent, out] += gradient[slot, out]
            elif parent == PINNED:
                gradient[slot, out] = 0.0
    return gradient[:-1]
