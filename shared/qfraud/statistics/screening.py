"""Which columns tell the classes apart by more than chance, judged from their summed statistics.

Each test gives a z-score: about standard normal, or its size, if the column is noise.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from qfraud.statistics.federated import Candidate, Category

_FRAUDS_FOR_A_COLUMN, _COLUMNS_FOR_NOTHING = 4, 64
_FALSE_FINDS = 1.0  # columns of noise that are expected to pass one test, however many there are
_LEAST_EXPECTED = 1.0  # frauds in a category; with fewer, the χ² distribution does not hold
_TINY = 1e-12


def screened(columns: Sequence[Candidate | Category], frauds: float) -> list[bool]:
    """Whether to keep each. All stay while the frauds can pay for them.

    Past that, those stay that stand out, and ever fewer of the next best: those may tell only
    together, but the wider the table, the likelier they are noise.
    """
    affordable = max(frauds / _FRAUDS_FOR_A_COLUMN, _COLUMNS_FOR_NOTHING)
    if len(columns) <= affordable:
        return [True] * len(columns)
    scores = np.array([z_score(column) for column in columns])
    bar = NormalDist().inv_cdf(1 - _FALSE_FINDS / 2 / len(columns))
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return [*map(bool, (scores > bar) | (ranks < affordable**2 / len(columns)))]


def z_score(column: Candidate | Category) -> float:
    return _of_categories(column) if isinstance(column, Category) else _of_numbers(column)


def _of_numbers(column: Candidate) -> float:
    """The largest of the classes' differences in mean, in spread, and in missing cells."""
    (usual, spread), (mean, deviation) = column.class_spread(0), column.class_spread(1)
    filled, fraction = column.moments[0], min(column.filled_fraction, 1.0)
    in_filling = abs(np.diff(filled / column.class_rows)[0]) / math.sqrt(
        (fraction * (1 - fraction) + _TINY) * (1 / column.class_rows).sum()
    )
    if filled.min() < 2:
        return float(in_filling)
    error = math.sqrt((1 / filled).sum())
    in_mean = abs(mean - usual) / (error * max(spread, deviation) + _TINY)
    # Only a wider spread counts: a few frauds often share the usual value of a sparse column.
    in_spread = math.log((deviation + _TINY) / (spread + _TINY)) / error
    return float(max(in_mean, in_spread, in_filling))


def _of_categories(column: Category) -> float:
    """Pearson's χ², by the approximation of Wilson and Hilferty. Small categories count as one."""
    rate = column.counts[1].sum() / column.rows.sum()
    is_large = column.rows * min(rate, 1 - rate) >= _LEAST_EXPECTED
    counts = np.column_stack([column.counts[:, is_large], column.counts[:, ~is_large].sum(axis=1)])
    legitimate, frauds = counts[:, counts.any(axis=0)]
    if not (freedom := len(frauds) - 1):
        return 0.0
    expected = (legitimate + frauds) * rate
    statistic = ((frauds - expected) ** 2 / (expected * (1 - rate))).sum()
    variance = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance))
