"""Whether a model does better than guessing, given how few frauds there may be to tell by."""

import math

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import NOISY_BINS, ScoreHistogram

NO_BETTER_THAN_CHANCE = (
    "This model is no better than chance: random scores could have done as well on the rows that "
    "it was measured on. Do not rely on its alerts."
)

# Guessing passes each of the two tests once in 200 times.
_LEVEL, _DEVIATIONS = 0.005, 2.576
# Privacy noise is at most 5% of the frauds, and a rank's deviation is 0.29.
_NOISE_IN_ROC_AUC = 0.015


def beats_chance(scores: ScoreHistogram, threshold: float | None) -> bool | None:
    """Whether the ranking, or else the alerts, are better than the luck of these rows explains.

    None if there are too few rows of a class to tell. Give no `threshold` that these rows chose.
    """
    counts, is_noisy = scores.counts, len(scores.edges) == NOISY_BINS
    legitimate, frauds = counts.sum(axis=1)
    if not (legitimate and frauds):
        return None
    if threshold is not None and not is_noisy:
        false, true = counts[:, scores.edges >= threshold].sum(axis=1)
        if _chance_of_catching(*map(round, (true, true + false, frauds, legitimate))) <= _LEVEL:
            return True
    deviation = math.sqrt((legitimate + frauds + 1) / (12 * legitimate * frauds))
    luck = math.hypot(deviation * _untied(counts.sum(axis=0)), _NOISE_IN_ROC_AUC * is_noisy)
    # The Mann-Whitney test. Rounding must not lift a model whose scores are all the same.
    if (scores.ranking()["roc_auc"] or 0) - 0.5 > _DEVIATIONS * luck + 1e-9:
        return True
    return False if _DEVIATIONS * deviation < 0.5 else None


def _untied(rows: Floats) -> float:
    """The factor by which ties narrow the luck of a ranking."""
    return math.sqrt(max(1 - np.sum(rows**3 - rows) / (rows.sum() ** 3 - rows.sum()), 0))


def _chance_of_catching(caught: int, alerts: int, frauds: int, legitimate: int) -> float:
    """That so many alerts on random rows catch at least as many frauds: Fisher's exact test."""

    def log_ways(rows: int, chosen: int) -> float:
        return math.lgamma(rows + 1) - math.lgamma(chosen + 1) - math.lgamma(rows - chosen + 1)

    all_ways = log_ways(frauds + legitimate, alerts)
    return sum(
        math.exp(log_ways(frauds, hits) + log_ways(legitimate, alerts - hits) - all_ways)
        for hits in range(caught, min(alerts, frauds) + 1)
    )


def verdict(better_than_chance: bool | None) -> dict[str, bool | str | None]:
    """The two keys of `--json`."""
    sentence = NO_BETTER_THAN_CHANCE if better_than_chance is False else None
    return {"better_than_chance": better_than_chance, "verdict": sentence}
