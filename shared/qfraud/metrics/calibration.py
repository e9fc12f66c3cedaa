"""Platt scaling from a histogram of scores, so that a score is a probability of fraud."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import ScoreHistogram, logit, sigmoid

# Normal priors around no change, so that a handful of frauds cannot move the scores far.
_SLOPE_DEVIATION, _SHIFT_DEVIATION = 0.1, 0.5
_NEWTON_STEPS, _LONGEST_STEP, _SMALLEST_SLOPE = 50, 0.5, 0.1


@dataclass(frozen=True)
class Calibration:
    """Platt scaling, which changes scores but not their ranking.

    The new logit is `slope` times the old one, plus `shift`. The defaults change nothing.
    """

    slope: float = 1.0
    shift: float = 0.0

    @classmethod
    def fitted(cls, histogram: ScoreHistogram, slope: float | None = None) -> Self:
        """Fit by Newton's method, to the histogram's true fraud rate if it has one.

        With a `slope`, only the shift is fitted.
        """
        counts, logits = histogram.counts, _bin_logits(histogram.edges)
        if not counts.sum(axis=1).all():
            return cls()
        # Rows are not reweighted. This offset corrects for those that down-sampling dropped.
        sampling = np.log(histogram.class_weights()[0])
        # Centring on the frauds' mean logit keeps the slope from competing with the shift.
        pivot = counts[1] @ logits / counts[1].sum()
        design = np.stack([logits - pivot, np.ones(len(logits))])
        prior = np.array([_SLOPE_DEVIATION, _SHIFT_DEVIATION]) ** -2.0
        change, rows = np.array([(slope or 1.0) - 1, 0.0]), counts.sum(axis=0)
        for _ in range(_NEWTON_STEPS):
            chances = sigmoid(logits + sampling + change @ design)
            gradient = design @ (rows * chances - counts[1]) + prior * change
            curvature = (design * rows * chances * (1 - chances)) @ design.T + np.diag(prior)
            if slope is None:
                step = np.linalg.solve(curvature, gradient)
            else:
                step = np.array([0, gradient[1] / curvature[1, 1]])
            change -= step / max(1, np.abs(step).max() / _LONGEST_STEP)
        steeper = max(change[0], _SMALLEST_SLOPE - 1)
        return cls(float(1 + steeper), float(change[1] - steeper * pivot))

    def moved(self, threshold: float, edges: Floats) -> float:
        """The bin edge nearest to the calibrated value of `threshold`."""
        if threshold == 0:
            return 0.0
        target = self.slope * logit(np.array(threshold)) + self.shift
        return float(edges[1 + np.argmin(np.abs(logit(edges[1:]) - target))])


def _bin_logits(edges: Floats) -> Floats:
    """The logit at the middle of each bin."""
    second, third = logit(edges[1:3])
    return np.asarray(second + (third - second) * (np.arange(len(edges)) - 0.5))
