"""The states with at most two qubits in |1⟩: the vacuum, each qubit, then each pair in order."""

from functools import cache, cached_property
from itertools import combinations, compress, product

import numpy as np

from qfraud.core.arrays import Floats, Integers


class Subspace:
    """The basis states for a number of qubits, and index tables for its pairs and triples."""

    def __init__(self, qubits: int) -> None:
        self.qubits = qubits
        self.states = [ones for size in range(3) for ones in combinations(range(qubits), size)]
        self.place = {state: place for place, state in enumerate(self.states)}
        self.size = len(self.states)
        self.pairs = np.array(self.states[1 + qubits :], np.int64)
        self.triples = np.array([*combinations(range(qubits), 3)], np.int64).reshape(-1, 3)

    def pair_numbers(self, first: Integers, second: Integers) -> Integers:
        """The index in `pairs` of each (first, second), where first < second."""
        return first * (2 * self.qubits - first - 1) // 2 + second - first - 1

    @cached_property
    def sides(self) -> Integers:
        """The three pairs of each triple."""
        return self.pair_numbers(self.triples[:, [0, 0, 1]], self.triples[:, [1, 2, 2]])

    @cached_property
    def signs(self) -> Floats:
        """Z of each qubit (columns) in each state (rows)."""
        return np.array([[1.0 - 2 * (q in s) for q in range(self.qubits)] for s in self.states])

    @cached_property
    def triple_signs(self) -> Floats:
        return np.asarray(self.signs[:, self.triples].prod(axis=2))

    @cached_property
    def swaps(self) -> Integers:
        """(pairs, qubits - 1, 2): the states that a pair's SWAP exchanges."""
        swaps = []
        for i, j in self.pairs.tolist():
            rests = (rest for rest in self.states[: 1 + self.qubits] if not {i, j} & {*rest})
            swaps.append([[self._with(rest, i), self._with(rest, j)] for rest in rests])
        return np.array(swaps, np.int64)

    @cached_property
    def qubit_traces(self) -> Integers:
        return self._traces(self.states[1 : 1 + self.qubits])

    @cached_property
    def pair_traces(self) -> Integers:
        return self._traces(self.states[1 + self.qubits :])

    def _with(self, rest: tuple[int, ...], *more: int) -> int:
        return self.place[tuple(sorted((*rest, *more)))]

    def _traces(self, groups: list[tuple[int, ...]]) -> Integers:
        """Rows (a, b, entry): element [a, b] adds to that entry of a group's lower triangle."""
        terms = []
        for number, group in enumerate(groups):
            side = 1 << len(group)
            ones = [list(compress(group, bits)) for bits in product((0, 1), repeat=len(group))]
            for rest in (state for state in self.states if not {*state} & {*group}):
                fitting = [value for value in range(side) if len(rest) + len(ones[value]) <= 2]
                at = {value: self._with(rest, *ones[value]) for value in fitting}
                lower = ((a, b) for a in fitting for b in fitting if b <= a)
                terms += [[at[a], at[b], (number * side + a) * side + b] for a, b in lower]
        return np.array(terms, np.int64)


@cache
def subspace(qubits: int) -> Subspace:
    return Subspace(qubits)
