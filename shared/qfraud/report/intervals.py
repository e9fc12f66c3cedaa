"""Bootstrap intervals from a score histogram. Resampling its counts resamples its rows."""

import numpy as np

from qfraud.core.seeds import stream
from qfraud.metrics.bootstrap import RESAMPLES, interval_95
from qfraud.metrics.histogram import ScoreHistogram, bin_edges

_NEED_EACH_ROW = {"log_loss", "balanced_squared_error", "mean_score_legitimate", "mean_score_fraud"}
_CONSTANT = {"rows", "k", "threshold"}


def bootstrap_intervals(scores: ScoreHistogram, threshold: float) -> dict[str, tuple[float, float]]:
    """The 2.5th and 97.5th percentiles of each metric. The model and its threshold stay fixed."""
    bins, cut = scores.counts.shape[1], int(np.searchsorted(scores.edges, threshold))
    # Merge bins that no fraud and no threshold separates, since no metric tells them apart.
    frauds = np.flatnonzero(scores.counts[1] > 0)
    starts = np.unique([0, *frauds, *(frauds + 1), cut])
    starts = starts[starts < bins]
    counts = np.add.reduceat(scores.counts.clip(0), starts, axis=1)
    if not counts.any(axis=1).all():
        return {}
    threshold = np.append(bin_edges(len(starts)), np.inf)[np.searchsorted(starts, cut)]
    drawn = ScoreHistogram(np.zeros(ScoreHistogram.shape(len(starts))), scores.fraud_rate)
    rng, rows, filled = stream(0, "bootstrap"), counts.sum(), counts > 0
    samples = []
    for _ in range(RESAMPLES):
        drawn.counts[filled] = rng.multinomial(round(rows), counts[filled] / rows)
        samples.append(drawn.metrics(threshold))
    intervals = {}
    for name in samples[0].keys() - _NEED_EACH_ROW - _CONSTANT:
        if values := [sample[name] for sample in samples if sample[name] is not None]:
            intervals[name] = interval_95(values)
    return intervals
