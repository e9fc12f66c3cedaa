"""Which of a bank's rows go into its batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qfraud.core.arrays import Floats, Integers

HARD_ROWS = 256


@dataclass(frozen=True)
class RowPool:
    """Rows, from the earliest. The last is e^`recency` times as likely to be drawn as the first."""

    rows: Integers
    recency: float

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> Integers:
        """With replacement."""
        if not self.recency:
            return rng.choice(self.rows, shape)
        count, growth = len(self.rows), math.expm1(self.recency)
        places = np.log1p(rng.random(shape) * growth) / self.recency * count
        return self.rows[np.minimum(places.astype(np.intp), count - 1)]

    def chances(self, size: int) -> Floats:
        """Of each of the rows that are numbered below `size`."""
        chances, weights = np.zeros(size), np.exp(np.linspace(0, self.recency, len(self.rows) + 1))
        chances[self.rows] = weights[1:] / weights[1:].sum()
        return chances


class HardRows:
    """Importance sampling of the legitimate rows that look most like fraud.

    Where fraud is rare, a few such rows make nearly all of their class's gradient, and plain
    batches seldom have one. Each draw is weighted back, so the expected gradient stays the same.
    """

    def __init__(self, memory: Floats) -> None:
        self._memory = memory  # the rows' numbers plus 1, or 0 in a free place

    def search(
        self, pool: RowPool, number: int, count: int, score: Callable[[Integers], Floats]
    ) -> tuple[Integers, Floats]:
        """The hardest of those so far and of the `count` whose turn it is, with their scores."""
        turns = math.ceil(len(pool.rows) / count)
        known = self._memory.astype(np.int64) - 1
        rows = np.union1d(known[np.isin(known, pool.rows)], pool.rows[number % turns :: turns])
        scores = score(rows)
        hardest = np.argsort(-scores, kind="stable")[: len(self._memory)]
        self._memory[:] = 0
        self._memory[: len(hardest)] = rows[hardest] + 1
        return rows[hardest], scores[hardest]


def with_hard_rows(
    drawn: Integers,
    chances: Floats,
    hard: Integers,
    scores: Floats,
    fraction: float,
    rng: np.random.Generator,
) -> tuple[Integers, Floats]:
    """Replace about a `fraction` of the `drawn` rows, and give each draw's importance weight."""
    if not (appeal := chances[hard] * scores).any():
        return drawn, np.ones(drawn.shape)
    appeal /= appeal.sum()
    is_replaced = rng.random(drawn.shape) < fraction
    drawn = np.where(is_replaced, rng.choice(hard, drawn.shape, p=appeal), drawn)
    mixed = (1 - fraction) * chances
    mixed[hard] += fraction * appeal
    return drawn, chances[drawn] / mixed[drawn]
