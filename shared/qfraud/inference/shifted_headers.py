"""Noticing headers that stand one place beside their columns.

Neighbouring columns are often so alike that none of a model's is far off, though all are wrong.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.sources import Source
from qfraud.statistics.binning import bin_counts, bins_of, some_of
from qfraud.statistics.profile import Profile, shares_of

_FEWEST_COLUMNS = 3
_MUCH_NEARER = 4.0
_CLEARLY_OFF = 0.1  # a distance; chance gives about 0.03


class ShiftedHeaders:
    def __init__(self, profile: Profile) -> None:
        self._codes = profile.codes
        shares = profile.shares()
        mixes = np.concatenate([shares, shares_of(shares.sum(axis=1, keepdims=True))], axis=1)
        self._roots = dict(zip(profile.columns, np.sqrt(mixes), strict=True))

    def evidence(self, data: Source, counts: Mapping[str, Floats]) -> tuple[str, str] | None:
        """A column, and the neighbour whose values it holds. `counts` are the model's columns'."""
        known = [name if name in self._roots else None for name in data.columns]
        for left, right in ((known, known[1:]), (known[1:], known)):
            beside = {a: b for a, b in zip(left, right, strict=False) if a and b}
            pairs = [(name, beside[name]) for name in counts if name in beside]
            if len(pairs) < _FEWEST_COLUMNS:
                continue
            to_itself, to_neighbour = np.array(
                [self._distances(counts[pair[0]], pair) for pair in pairs]
            ).T
            if _is_decisive(to_itself.mean(), to_neighbour.mean()):
                return pairs[int((to_itself - to_neighbour).argmax())]
            unread = [pair for pair in beside.items() if pair[0] not in counts]
            if to_itself.sum() > to_neighbour.sum() and unread:
                # Time alone can do that much. A column that the model does not read may settle it.
                witness = min(unread, key=lambda p: self._roots[p[0]][0] @ self._roots[p[1]][0])
                if self._testifies(data, witness):
                    return witness
        return None

    def _testifies(self, data: Source, pair: tuple[str, str]) -> bool:
        with suppress(InputError):  # scoring asks nothing of this column
            for frame in data.batches(pair[:1]):
                sample = frame.iloc[some_of(np.arange(len(frame)))]
                (counts,) = bin_counts(bins_of(sample, pair[:1], self._codes))
                return _is_decisive(*self._distances(counts, pair))
        return False

    def _distances(self, counts: Floats, columns: tuple[str, str]) -> list[float]:
        """Hellinger's, squared, to the nearest of each column's classes and their mix."""
        roots = np.sqrt(shares_of(counts))
        return [1 - float((self._roots[name] @ roots).max()) for name in columns]


def _is_decisive(to_itself: float, to_neighbour: float) -> bool:
    return to_itself >= max(_MUCH_NEARER * to_neighbour, _CLEARLY_OFF)
