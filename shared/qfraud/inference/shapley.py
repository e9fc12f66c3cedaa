"""Shapley values: each column's fair share of the step from a reference row's output to a row's."""

from collections.abc import Callable
from math import comb

import numpy as np

from qfraud.core.arrays import Flags, Floats, Integers, chunks
from qfraud.core.seeds import stream

_FEWEST_ORDERS = 4
_TILE_NUMBERS = 1 << 21


class Shapley:
    """Exact for a few columns. For more, it is a mean over fixed, random orders of them.

    Each order is also taken backwards, which is exact wherever columns interact only in pairs.
    Either way, a row's values add up to its whole step.
    """

    def __init__(self, owners: Integers, reference: Floats, evaluations: int = 1024) -> None:
        """`owners` has the number of each feature's column. `evaluations` are for each row."""
        self._reference, columns = reference, int(owners.max()) + 1
        self._orders = None if 2**columns <= evaluations else _orders(columns, evaluations)
        if self._orders is None:
            self._present = (np.arange(1 << columns)[:, None] >> np.arange(columns)) & 1 == 1
        else:
            steps = np.arange(columns + 1)[:, None]
            self._present = (self._orders[:, None] < steps).reshape(-1, columns)
        self._taken = self._present[:, owners]

    def __call__(self, output: Callable[[Floats, Integers], Floats], rows: Floats) -> Floats:
        """(rows, columns). `output` takes changed rows, and which of `rows` each was made of."""
        effects = np.empty((len(rows), self._present.shape[1]))
        for some in chunks(len(rows), max(_TILE_NUMBERS // self._taken.size, 1)):
            mixed = np.where(self._taken, rows[some, None], self._reference)
            sources = np.arange(len(rows))[some].repeat(len(self._taken))
            outputs = output(mixed.reshape(-1, rows.shape[1]), sources).reshape(len(mixed), -1)
            if self._orders is None:
                effects[some] = outputs @ _exact_weights(self._present)
            else:
                gains = np.diff(outputs.reshape(len(mixed), len(self._orders), -1))
                effects[some] = np.take_along_axis(gains, self._orders[None], 2).mean(axis=1)
        return effects


def _orders(columns: int, evaluations: int) -> Integers:
    """Each column's place in each order."""
    rng, pairs = stream(0, "shapley"), max(evaluations // columns, _FEWEST_ORDERS) // 2
    places = np.array([rng.permutation(columns) for _ in range(pairs)])
    return np.vstack([places, columns - 1 - places])


def _exact_weights(present: Flags) -> Floats:
    """A coalition's output counts for its members, and against the others."""
    columns, sizes = present.shape[1], present.sum(axis=1, keepdims=True)
    by_others = np.array([1 / (columns * comb(columns - 1, size)) for size in range(columns)])
    weights: Floats = by_others[sizes - present] * np.where(present, 1, -1)
    return weights
