"""The coordinator's side of differential privacy: usable sums from noisy ones."""

import logging
import math

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.privacy.mechanisms import mechanism
from qfraud.statistics import queries
from qfraud.statistics.queries import Query

log = logging.getLogger(__name__)

_TRUSTED_NOISE = 0.05  # as a fraction of the frauds
_SIGNIFICANT = 4.5  # deviations: noise alone gets there in 3 of a million cells
_SIGNIFICANT_BIN = 3.5


def denoised(query: Query, noisy: Floats, moments_fraction: float) -> Floats:
    """Counts that could be true, from a sum of noisy answers that ends with their variance."""
    sums, variance = noisy[:-1].reshape(query.shape()), max(noisy[-1], 0)
    scales = mechanism(query, moments_fraction).scales
    deviations = np.broadcast_to(math.sqrt(variance) * scales, sums.shape)
    match query:
        case queries.ClassCounts():
            if sums[1, 0] < _SIGNIFICANT * deviations[1, 0]:
                raise InputError(
                    "the noise hides the labelled rows; raise epsilon, or bring more of them. "
                    "For data without labels, add --learning unsupervised"
                )
            return np.maximum(np.rint(sums), 1)
        case queries.CellCounts():
            # Of a column with few cells, it could not be told whether they are text.
            sums[sums[:, 0] < 2 * _SIGNIFICANT * deviations[:, 0]] = 0
        case queries.Moments():
            sums[::2] = np.maximum(sums[::2], deviations[::2])
            return sums
        case queries.Scores():
            deviation = float(deviations[0, 0])
            too_noisy = query.part == "test" and _drowned(sums, deviation)
            return np.zeros_like(sums) if too_noisy else _histogram(sums, deviation)
    counts: Floats = np.where(sums > _SIGNIFICANT * deviations, np.rint(sums), 0)
    return counts.cumsum(axis=1) if isinstance(query, queries.CountsBelow) else counts


def _drowned(sums: Floats, deviation: float) -> bool:
    """A metric that is mostly noise is worse than none."""
    frauds = ScoreHistogram(sums).counts[1]
    noise = deviation * math.sqrt(len(frauds))
    if drowned := noise > _TRUSTED_NOISE * frauds.sum():
        log.warning(
            "The server's count of test frauds has noise of ±%.0f, too much for any test metric; "
            "a bank can measure the model on its own rows with qfraud evaluate",
            noise,
        )
    return bool(drowned)


def _histogram(sums: Floats, deviation: float) -> Floats:
    """Bins outside the range of scores hold only noise, and so do those far below any fraud."""
    sums = sums.copy()
    counts = ScoreHistogram(sums).counts
    bins = counts.shape[1]
    # Neighbouring bins vouch for each other, so that a thin tail is not cut off.
    nearby = [np.convolve(line, np.ones(3) / math.sqrt(3), "same") for line in counts]
    seen = [np.flatnonzero(line > _SIGNIFICANT_BIN * deviation) for line in nearby]
    # One top for both classes: a few false alerts among the frauds would never stand out.
    counts[:, max((places[-1] for places in seen if len(places)), default=bins) + 1 :] = 0
    for line, places in zip(counts, seen, strict=True):
        line[: places[0] if len(places) else bins] = 0
        line[:] = _without_negatives(line)
    sums[:, bins:] = np.maximum(sums[:, bins:], 0)
    return sums


def _without_negatives(counts: Floats) -> Floats:
    """Cutting each at 0 would add rows. This evens out the running total from the top instead."""
    above = counts[::-1].cumsum()
    rising = (np.maximum.accumulate(above) + np.minimum.accumulate(above[::-1])[::-1]) / 2
    return np.asarray(np.diff(np.rint(np.maximum(rising, 0)), prepend=0)[::-1])
