"""Quantiles of the pooled rows, from counts below edges that no row has chosen."""

from collections.abc import Callable

import numpy as np

from qfraud.core.arrays import Floats

LEVELS = np.array(
    [0.001, 0.01, 0.05, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.95, 0.99, 0.999]
)

HIDDEN_EXTREMES = 10

_POWERS = 2.0 ** np.arange(-64, 65)
_FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_SPLITS, _REFINEMENTS = 32, 3


def agree_quantiles(
    counts_below: Callable[[Floats], Floats], columns: int, *, noisy: bool = False
) -> Floats:
    """(columns, LEVELS).

    The first query finds each quantile's power of two, and each later one splits its bin. The
    result is the last bin's lower edge, so small whole numbers come out exactly. `noisy` counts
    are too few for that, so a quantile is interpolated within its power of two.
    """
    # Each query ends with the last edge, since other banks may answer it than the one before.
    below = counts_below(np.tile(_FIRST_EDGES, (columns, 1)))
    ranks = _ranks(below[:, -1:])
    place = np.clip((below[:, None] < ranks[:, :, None]).sum(axis=2) - 1, 0, len(_FIRST_EDGES) - 2)
    lows, widths = _FIRST_EDGES[place], np.diff(_FIRST_EDGES)[place]
    if noisy:
        before, after = (np.take_along_axis(below, place + step, 1) for step in (0, 1))
        within = np.where(lows == 0, 0, (ranks - before) / np.maximum(after - before, 1))
        return np.asarray(lows + widths * within)
    for _ in range(_REFINEMENTS):
        widths = widths / _SPLITS
        edges = lows[:, :, None] + widths[:, :, None] * np.arange(1, _SPLITS)
        last = np.full((columns, 1), _FIRST_EDGES[-1])
        below = counts_below(np.hstack([edges.reshape(columns, -1), last]))
        ranks = _ranks(below[:, -1:])
        lows = lows + widths * (below[:, :-1].reshape(edges.shape) < ranks[:, :, None]).sum(axis=2)
    return np.asarray(lows, np.float64)


def _ranks(filled: Floats) -> Floats:
    """Never among the most extreme cells, whose values the search would give away."""
    margin = np.minimum(HIDDEN_EXTREMES, filled // 4)
    return np.asarray(np.clip(np.ceil(filled * LEVELS), 1 + margin, filled - margin))


def at_level(quantiles: Floats, level: float) -> float:
    return float(quantiles[LEVELS.tolist().index(level)])
