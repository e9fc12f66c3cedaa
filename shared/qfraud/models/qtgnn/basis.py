"""The states with at most two qubits in |1⟩: the vacuum, each qubit, then each pair in order."""

from functools import cache, cached_property
from itertools import combinations

import numpy as np

from qfraud.core.arrays import Floats, Integers


class Subspace:
    def __init__(self, qubits: int) -> None:
        self.qubits = qubits
        self.states = [own for size in range(3) for own in combinations(range(qubits), size)]
        self.place = {state: place for place, state in enumerate(self.states)}
        self.size = len(self.states)
        self.pairs = np.array(self.states[1 + qubits :], np.int64)
        self.triples = np.array([*combinations(range(qubits), 3)], np.int64).reshape(-1, 3)

    def pair_numbers(self, first: Integers, second: Integers) -> Integers:
        """For first < second."""
        return first * (2 * self.qubits - first - 1) // 2 + second - first - 1

    @cached_property
    def sides(self) -> Integers:
        """The three pairs of each triple."""
        return self.pair_numbers(self.triples[:, [0, 0, 1]], self.triples[:, [1, 2, 2]])

    @cached_property
    def signs(self) -> Floats:
        """Z of each qubit (columns) in each state (rows)."""
        return np.array([[1.0 - 2 * (q in own) for q in range(self.qubits)] for own in self.states])

    @cached_property
    def triple_signs(self) -> Floats:
        signs: Floats = self.signs[:, self.triples].prod(axis=2)
        return signs

    @cached_property
    def swaps(self) -> Integers:
        """(pairs, qubits - 1, 2): the states that a pair's SWAP exchanges."""
        return np.array(
            [
                [
                    [self._with(rest, i), self._with(rest, j)]
                    for rest in self.states[: 1 + self.qubits]
                    if i not in rest and j not in rest
                ]
                for i, j in self.pairs.tolist()
            ],
            np.int64,
        )

    @cached_property
    def qubit_traces(self) -> Integers:
        return self._traces(self.states[1 : 1 + self.qubits])

    @cached_property
    def pair_traces(self) -> Integers:
        return self._traces(self.states[1 + self.qubits :])

    def _with(self, rest: tuple[int, ...], *more: int) -> int:
        return self.place[tuple(sorted((*rest, *more)))]

    def _traces(self, groups: list[tuple[int, ...]]) -> Integers:
        """Rows (a, b, entry): the state's [a, b] adds to an entry of a group's lower half."""
        terms = []
        for number, group in enumerate(groups):
            side = 1 << len(group)
            ones = [
                [q for bit, q in enumerate(reversed(group)) if value >> bit & 1]
                for value in range(side)
            ]
            for rest in (own for own in self.states if not {*own} & {*group}):
                fitting = [value for value in range(side) if len(rest) + len(ones[value]) <= 2]
                terms += [
                    [
                        *(self._with(rest, *ones[own]) for own in (a, b)),
                        (number * side + a) * side + b,
                    ]
                    for a in fitting
                    for b in fitting
                    if b <= a
                ]
        return np.array(terms, np.int64)


@cache
def subspace(qubits: int) -> Subspace:
    return Subspace(qubits)
