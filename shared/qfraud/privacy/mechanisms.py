"""Each query under differential privacy: its fraction of the budget, and what one row can do.

A bank adds all the noise that its own guarantee needs. It ends its answer with the variance of
that noise, so the sum tells the server how noisy it is.
"""

import math
from typing import NamedTuple, assert_never

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import LARGEST_LOG_LOSS
from qfraud.statistics import queries
from qfraud.statistics.queries import SPLITS, Query, Split

_COUNTS, _CELLS, _QUANTILES, _CATEGORIES = 0.03, 0.01, 0.05, 0.03  # fractions of the budget
_PROFILE = 0.01
_MOMENT_FRACTIONS = np.array([0.1, 0.6, 0.3])  # among counts, sums and squares
_SCORE_SUM_FRACTION = 0.01  # for each of a histogram's three sums


class Mechanism(NamedTuple):
    splits: tuple[Split, ...]
    fraction: float  # of a split's budget; they add up because Gaussian precisions do
    scales: Floats | float  # one row moves the answer, over these, by a length of at most 1


def statistics_fraction(moments_fraction: float) -> float:
    """What the training rows have spent before the first round, at most."""
    fixed = _COUNTS + _CELLS + _QUANTILES + _CATEGORIES + _PROFILE
    return fixed + moments_fraction


def mechanism(query: Query, moments_fraction: float) -> Mechanism:
    train: tuple[Split, ...] = ("train",)
    match query:
        case queries.ClassCounts():
            return Mechanism(SPLITS, _COUNTS, 1.0)
        case queries.CellCounts(columns=columns):
            # A cell is filled; it is text or whole, but not both; and it may be distinct.
            return Mechanism(train, _CELLS, math.sqrt(3 * len(columns)))
        case queries.CountsBelow():
            return Mechanism(train, _QUANTILES, math.sqrt(query.columns_in_all))
        case queries.CategoryCounts():
            return Mechanism(train, _CATEGORIES, math.sqrt(query.columns_in_all))
        case queries.ProfileCounts(capped=capped):
            # A row is in one bin and in the total. A cap samples the rows, which has no such bound.
            if capped:
                raise ValueError("a capped profile is not private")
            return Mechanism(train, _PROFILE, math.sqrt(2 * query.columns_in_all))
        case queries.Moments(features=features, limit=limit):
            scales = limit ** np.arange(3) * np.sqrt(len(features) / _MOMENT_FRACTIONS)
            return Mechanism(train, moments_fraction, scales[:, None, None])
        case queries.Scores(part=part, bins=bins):
            counts = np.full(bins, (1 - 3 * _SCORE_SUM_FRACTION) ** -0.5)
            sums = np.array([LARGEST_LOG_LOSS, 1, 1]) / math.sqrt(_SCORE_SUM_FRACTION)
            return Mechanism((part,), 1 - _COUNTS, np.append(counts, sums))
        case _:
            assert_never(query)


def sensitivity(query: Query) -> float:
    """The most that one row moves the answer over its scales: 1, or less for a piece.

    A piece has the whole query's noise. The squares of the pieces' sensitivities add up to 1, so
    together they cost what the whole does.
    """
    if isinstance(query, queries.DivisibleQuery) and query.piece_of:
        return math.sqrt(len(query.columns) / query.piece_of)
    return 1.0


def released_form(query: Query, answer: Floats, edges: Floats | None) -> Floats:
    """Counts below edges become counts between them, of which a row is in one."""
    if not isinstance(query, queries.CountsBelow):
        return answer
    assert edges is not None
    if not (edges[:, :-1] <= edges[:, 1:]).all():
        raise ValueError("the edges are not in order")
    return np.diff(answer, axis=1, prepend=0)
