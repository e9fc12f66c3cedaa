"""The bootstrap's interval, and a paired one for two models' average precision on the same rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.core.seeds import stream
from qfraud.metrics.histogram import legitimate_weight

RESAMPLES = 1000
FEWEST_FRAUDS = 5  # or groups with a fraud. Resamples of fewer are too much alike
_BUNDLES = 1024
_CELLS_AT_ONCE = 1 << 18

Verdict = Literal["better", "worse", "cannot tell"]


def interval_95(values: ArrayLike, sample: int | None = None) -> tuple[float, float]:
    """The middle 95% of a metric's resampled values.

    That is too narrow for a small `sample`, so with its size this is the expanded percentile
    interval, which reaches as much further as Student's t does than the normal distribution.
    """
    tail = 2.5
    if sample is not None:
        freedom = sample - 1
        student = 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
        tail = 50 * math.erfc(student * math.sqrt(sample / freedom / 2))
    low, high = np.percentile(np.asarray(values), [tail, 100 - tail])
    return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    """A model's average precision less a rival's. With too few frauds there is no `interval`."""

    value: float
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> Verdict:
        """On the model, beside the rival."""
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "cannot tell"


def average_precision(
    scores: Floats, labels: NDArray[Any], fraud_rate: float | None = None
) -> float:
    """From the scores themselves, where a `ScoreHistogram` has their bins."""
    fraud = _frauds_among(labels)
    ranking = _Ranking(scores, fraud, np.zeros(len(fraud), np.int64), fraud_rate)
    return float(ranking.average_precision(np.ones((1, 1)))[0])


def paired_differences(
    scores: Floats,
    rivals: Mapping[str, Floats],
    labels: NDArray[Any],
    *,
    fraud_rate: float | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, Difference]:
    """How far `scores` are ahead of each rival's scores of the same rows, with a 95% interval.

    Every model meets the same resamples, so the luck that they share cancels. Rows with the same
    number in `groups`, such as one card's, are drawn together. The labels must hold both classes.
    """
    fraud, rng = _frauds_among(labels), stream(seed, "paired bootstrap")
    units = _Units(np.arange(len(fraud)) if groups is None else np.asarray(groups), fraud, rng)
    rankings = [_Ranking(s, fraud, units.of_rows, fraud_rate) for s in (scores, *rivals.values())]

    def differences(weights: Floats) -> Floats:
        precisions = np.array([ranking.average_precision(weights) for ranking in rankings])
        return np.asarray(precisions[0] - precisions[1:])

    values = differences(np.ones((1, units.count)))[:, 0].tolist()
    intervals: list[tuple[float, float] | None] = [None] * len(rivals)
    if units.with_fraud >= FEWEST_FRAUDS:
        at_once = max(_CELLS_AT_ONCE // max(ranking.cells for ranking in rankings), 1)
        drawn = np.hstack([differences(weights) for weights in units.resamples(at_once, rng)])
        intervals = [interval_95(line, units.with_fraud) for line in drawn]
    return dict(zip(rivals, map(Difference, values, intervals), strict=True))


def _frauds_among(labels: NDArray[Any]) -> Flags:
    fraud = np.asarray(labels == 1)
    if fraud.all() or not fraud.any():
        raise ValueError("average precision needs rows of both classes")
    return fraud


class _Units:
    """What is drawn: each group with a fraud, and then the other groups in random bundles.

    A sum over redrawn bundles varies as one over redrawn groups does, and costs far less.
    """

    def __init__(self, groups: NDArray[Any], fraud: Flags, rng: np.random.Generator) -> None:
        if groups.shape != fraud.shape:
            raise ValueError(f"there are {len(fraud)} rows, and groups for {groups.size}")
        group = np.unique(groups, return_inverse=True)[1]
        has_fraud = np.bincount(group, fraud) > 0
        self._groups, self.with_fraud = len(has_fraud), int(has_fraud.sum())
        others = self._groups - self.with_fraud
        self.count = self.with_fraud + min(others, _BUNDLES)
        unit = np.cumsum(has_fraud) - 1
        unit[~has_fraud] = self.with_fraud + rng.permutation(others) % _BUNDLES
        self.of_rows: Integers = unit[group]

    def resamples(self, at_once: int, rng: np.random.Generator) -> Iterator[Floats]:
        """How often each unit is drawn: a line for each resample, of which each holds a fraud."""
        frauds, bundles = self.with_fraud, self.count - self.with_fraud
        draws = rng.binomial(self._groups, frauds / self._groups, RESAMPLES).clip(1)
        for start in range(0, RESAMPLES, at_once):
            weights = np.empty((len(some := draws[start : start + at_once]), self.count))
            for line, count in zip(weights, some, strict=True):
                line[:frauds] = np.bincount(rng.integers(frauds, size=count), minlength=frauds)
                line[frauds:] = np.bincount(rng.integers(bundles, size=bundles), minlength=bundles)
            yield weights


class _Ranking:
    """One model's order of the rows, sorted once. A resample only gives the units other weights."""

    def __init__(
        self, scores: Floats, fraud: Flags, units: Integers, fraud_rate: float | None
    ) -> None:
        if scores.shape != fraud.shape or np.isnan(scores).any():
            raise ValueError("each row needs one score")
        self._fraud_rate = fraud_rate
        # Precision counts only at the frauds' scores. A row's step is the first that alerts on it.
        thresholds = np.unique(-scores[fraud])
        steps, width = np.searchsorted(thresholds, -scores), int(units.max()) + 1
        self._classes = []
        for rows in (~fraud, fraud):
            cells, counts = np.unique(steps[rows] * width + units[rows], return_counts=True)
            ends = np.searchsorted(cells // width, np.arange(len(thresholds) + 1), side="right")
            self._classes.append((cells % width, counts.astype(np.float64), ends))
        self.cells = sum(len(counts) for _, counts, _ in self._classes)

    def average_precision(self, weights: Floats) -> Floats:
        """For each line of `weights`."""
        false, true = (_running_sums(weights, *cells) for cells in self._classes)
        totals = zip(false[:, -1].tolist(), true[:, -1].tolist(), strict=True)
        false *= np.array([[legitimate_weight(*rows, self._fraud_rate)] for rows in totals])
        caught, precisions = np.diff(true, prepend=0), true / np.maximum(true + false, 1e-300)
        # Rounded, so that two models that differ only by the order of a sum come out equal.
        return np.asarray(((caught * precisions).sum(axis=1) / true[:, -1]).round(12))


def _running_sums(weights: Floats, units: Integers, counts: Floats, ends: Integers) -> Floats:
    """The weighted rows of one class up to each step. The last step takes in all of them."""
    sums = np.zeros((len(weights), 1 + len(units)))
    np.cumsum(weights.take(units, axis=1) * counts, axis=1, out=sums[:, 1:])
    return sums.take(ends, axis=1)
