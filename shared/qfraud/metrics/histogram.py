"""Detection metrics from score histograms, which add up over banks and over batches."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats

FINE_BINS = 16_384  # for thresholds and reported metrics
COARSE_BINS = 1024  # for following the rounds
NOISY_BINS = 48  # under differential privacy, where each bin has noise of its own
TOP_K = 100

_LOGIT_RANGE = 18.0
_SMALLEST = 1e-15
LARGEST_LOG_LOSS = -math.log(_SMALLEST)
_EXTRAS = 3  # the sums that follow each class's bins


def sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-np.maximum(logits, -700)))
    return probabilities


def logit(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities / (1 - probabilities)))


@cache
def bin_edges(bins: int) -> Floats:
    """Each bin's lowest score. Steps are even in the logit, so they are finest near 0 and 1."""
    edges = sigmoid(np.linspace(-_LOGIT_RANGE, _LOGIT_RANGE, bins, endpoint=False))
    edges[0] = 0.0
    return edges


def legitimate_weight(legitimate: float, frauds: float, fraud_rate: float | None) -> float:
    """How many real rows a legitimate row stands for, if the true fraud rate is `fraud_rate`."""
    if fraud_rate is None or not (legitimate and frauds):
        return 1.0
    return frauds * (1 - fraud_rate) / (fraud_rate * legitimate)


@dataclass(frozen=True)
class ScoreHistogram:
    """The scores of each class in bins. Metrics need nothing else, and `sums` add up over banks.

    `sums` has a row for legitimate transactions and one for fraud: the counts in the bins, then
    the sums of log loss, score and squared error. With a `fraud_rate`, metrics weight the
    legitimate rows to match it, which undoes down-sampling.
    """

    sums: Floats
    fraud_rate: float | None = None

    @staticmethod
    def shape(bins: int) -> tuple[int, int]:
        return 2, bins + _EXTRAS

    @classmethod
    def of(
        cls,
        scores: Floats,
        labels: NDArray[Any],
        fraud_rate: float | None = None,
        bins: int = FINE_BINS,
    ) -> Self:
        sums = np.zeros(cls.shape(bins))
        for label in (0, 1):
            probs = np.sort(scores[labels == label])
            sums[label, :bins] = np.diff(np.searchsorted(probs, bin_edges(bins)), append=len(probs))
            right = np.maximum(probs if label else 1 - probs, _SMALLEST)
            sums[label, bins:] = -np.log(right).sum(), probs.sum(), np.square(probs - label).sum()
        return cls(sums, fraud_rate)

    @property
    def counts(self) -> Floats:
        return self.sums[:, :-_EXTRAS]

    @property
    def edges(self) -> Floats:
        return bin_edges(self.counts.shape[1])

    def class_weights(self) -> Floats:
        legitimate, frauds = self.counts.sum(axis=1)
        return np.array([legitimate_weight(legitimate, frauds, self.fraud_rate), 1.0])

    def alerts(self) -> Floats:
        """The weighted false and true alerts with each bin's edge as the threshold."""
        weighted = self.counts * self.class_weights()[:, None]
        return weighted[:, ::-1].cumsum(axis=1)[:, ::-1]

    def best_threshold(self) -> float:
        """The bin edge with the best F1. If empty bins make a tie, the middle edge wins."""
        false, true = self.alerts()
        f1 = true / np.maximum(true + false + true[0], _SMALLEST)
        best = int(np.argmax(f1))
        tied = np.flatnonzero((false == false[best]) & (true == true[best]))
        return float(self.edges[tied[len(tied) // 2]])

    def threshold_for(self, fraction: float) -> float:
        """The lowest edge at which alerts are at most `fraction` of the rows, else the highest."""
        alerts = self.alerts().sum(axis=0)
        return float(self.edges[np.count_nonzero(alerts[:-1] > fraction * alerts[0])])

    def ranking(self) -> dict[str, float | None]:
        """The metrics that need no threshold. An undefined metric is None."""
        rows, weights = self.counts.sum(axis=1), self.class_weights()
        legitimate, frauds = self.counts * weights[:, None]
        false, true = self.alerts()
        log_loss, score, squared_error = self.sums[:, -_EXTRAS:].T
        top = min(TOP_K, false[0] + true[0])
        caught = np.interp(top, np.append(0, (false + true)[::-1]), np.append(0, true[::-1]))
        precisions = true / np.maximum(true + false, _SMALLEST)
        return {
            "average_precision": _ratio(frauds @ precisions, true[0]),
            "roc_auc": _ratio(legitimate @ (true - frauds / 2), true[0] * false[0]),
            "precision_at_k": _ratio(caught, top),
            "log_loss": _ratio(log_loss @ weights, rows @ weights),
            "balanced_squared_error": _ratio(squared_error @ rows[::-1], 2 * rows.prod()),
            "mean_score_legitimate": _ratio(score[0], rows[0]),
            "mean_score_fraud": _ratio(score[1], rows[1]),
        }

    def metrics(self, threshold: float) -> dict[str, Any]:
        """All metrics. A row is an alert if its score is at least `threshold`, a bin's edge."""
        alerts = np.pad(self.alerts(), ((0, 0), (0, 1)))
        false, true = alerts[:, np.searchsorted(self.edges, threshold)]
        legitimate, frauds = alerts[:, 0]
        passed, missed = legitimate - false, frauds - true
        recall, specificity = _ratio(true, frauds), _ratio(passed, legitimate)
        g_mean = None if recall is None or specificity is None else (recall * specificity) ** 0.5
        nothing = 0.0 if legitimate + frauds else None
        spread = np.sqrt((true + false) * (passed + missed) * frauds * legitimate)
        return {
            "rows": round(self.counts.sum()),
            "frauds": round(self.counts[1].sum()),
            "fraud_rate": _ratio(frauds, frauds + legitimate),
            **self.ranking(),
            "k": TOP_K,
            "threshold": threshold,
            "accuracy": _ratio(true + passed, frauds + legitimate),
            "precision": _ratio(true, true + false) or nothing,
            "recall": recall,
            "f1": _ratio(2 * true, true + false + frauds) or nothing,
            "specificity": specificity,
            "false_positive_rate": _ratio(false, legitimate),
            "g_mean": g_mean,
            "mcc": _ratio(true * passed - false * missed, spread) or nothing,
        }


def _ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator > 0 else None
