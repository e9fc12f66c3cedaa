"""Quantiles of the pooled rows, from counts below edges that no row has chosen."""

from collections.abc import Callable

import numpy as np

from qfraud.arrays import Floats

LEVELS = np.array(
    [0.001, 0.01, 0.05, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.95, 0.99, 0.999]
)

_POWERS = 2.0 ** np.arange(-64, 65)
_FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_SPLITS, _REFINEMENTS = 32, 3
RELATIVE_ERROR = _SPLITS**-_REFINEMENTS


def agree_quantiles(counts_below: Callable[[Floats], Floats], filled: Floats) -> Floats:
    """(columns, LEVELS) for columns that have `filled` numbers each.

    The first question finds each quantile's power of two, and each later one splits its bin. The
    result is the last bin's lower edge, so small whole numbers come out exactly.
    """
    ranks = np.ceil(filled[:, None] * LEVELS)[:, :, None]
    below = counts_below(np.tile(_FIRST_EDGES, (len(filled), 1)))[:, None, :]
    place = np.clip((below < ranks).sum(axis=2) - 1, 0, len(_FIRST_EDGES) - 2)
    lows, widths = _FIRST_EDGES[place], np.diff(_FIRST_EDGES)[place]
    for _ in range(_REFINEMENTS):
        widths = widths / _SPLITS
        edges = lows[:, :, None] + widths[:, :, None] * np.arange(1, _SPLITS)
        below = counts_below(edges.reshape(len(filled), -1)).reshape(edges.shape)
        lows = lows + widths * (below < ranks).sum(axis=2)
    return np.asarray(lows, np.float64)


def at_level(quantiles: Floats, level: float) -> float:
    return float(quantiles[LEVELS.tolist().index(level)])
