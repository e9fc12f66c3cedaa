"""The compiled loops of the subspace engine. States are (rows, states of the subspace, columns).

Up to a phase, an edge's gate leaves all alone but the antisymmetric part of each two states that
its SWAP exchanges, and turns that part by exp(4iθ).
"""

import cmath

import numpy as np

from qfraud.core.arrays import Complexes, Flags, Floats, Integers
from qfraud.core.jit import summing_kernel


@summing_kernel
def _turn_edge(state: Complexes, swaps: Integers, factor: complex) -> None:
    for swap in range(len(swaps)):
        one, other = swaps[swap, 0], swaps[swap, 1]
        for column in range(state.shape[1]):
            change = factor * (state[one, column] - state[other, column])
            state[one, column] += change
            state[other, column] -= change


@summing_kernel
def _turn_phases(state: Complexes, phases: Floats, sign: float) -> None:
    for place in range(len(state)):
        factor = cmath.rect(1.0, sign * phases[place])
        for column in range(state.shape[1]):
            state[place, column] *= factor


@summing_kernel
def apply_layer(
    states: Complexes, edges: Flags, theta: Floats, phases: Floats, swaps: Integers
) -> None:
    """In place: each edge's gate, and then exp(-i phases)."""
    for row in range(len(states)):
        for pair in range(edges.shape[1]):
            if edges[row, pair]:
                _turn_edge(
                    states[row], swaps[pair], (cmath.rect(1.0, 4 * theta[row, pair]) - 1) / 2
                )
        _turn_phases(states[row], phases[row], -1.0)


@summing_kernel
def rewind_layer(
    ends: Complexes,
    adjoints: Complexes,
    edges: Flags,
    theta: Floats,
    phases: Floats,
    swaps: Integers,
) -> tuple[Floats, Floats]:
    """Take `adjoints` back to the layer's start, and return the slopes by `theta` and `phases`."""
    by_theta, by_phases = np.zeros(theta.shape), np.zeros(phases.shape)
    for row in range(len(ends)):
        state, adjoint = ends[row].copy(), adjoints[row]
        for place in range(len(state)):
            for column in range(state.shape[1]):
                overlap = adjoint[place, column].conjugate() * state[place, column]
                by_phases[row, place] += overlap.imag
        _turn_phases(state, phases[row], 1.0)
        _turn_phases(adjoint, phases[row], 1.0)
        for pair in range(edges.shape[1] - 1, -1, -1):
            if not edges[row, pair]:
                continue
            slope = 0.0
            for swap in range(swaps.shape[1]):
                one, other = swaps[pair, swap, 0], swaps[pair, swap, 1]
                for column in range(state.shape[1]):
                    pulled = (adjoint[one, column] - adjoint[other, column]).conjugate()
                    slope += (pulled * (state[one, column] - state[other, column])).imag
            by_theta[row, pair] = -2 * slope
            factor = (cmath.rect(1.0, -4 * theta[row, pair]) - 1) / 2
            _turn_edge(state, swaps[pair], factor)
            _turn_edge(adjoint, swaps[pair], factor)
    return by_theta, by_phases


@summing_kernel
def trace(kets: Complexes, bras: Complexes, terms: Integers, entries: int) -> Complexes:
    """Sums of the entries of kets · bras†, as `Subspace` lists them."""
    result = np.zeros((len(kets), entries), np.complex128)
    for row in range(len(kets)):
        ket, bra = kets[row], bras[row]
        for term in range(len(terms)):
            a, b, total = terms[term, 0], terms[term, 1], 0j
            for column in range(ket.shape[1]):
                total += ket[a, column] * bra[b, column].conjugate()
            result[row, terms[term, 2]] += total
    return result


@summing_kernel
def trace_slopes(
    kets: Complexes, bras: Complexes, terms: Integers, by_entries: Complexes
) -> tuple[Complexes, Complexes]:
    by_kets, by_bras = np.zeros_like(kets), np.zeros_like(bras)
    for row in range(len(kets)):
        ket, bra, by_ket, by_bra = kets[row], bras[row], by_kets[row], by_bras[row]
        for term in range(len(terms)):
            a, b, slope = terms[term, 0], terms[term, 1], by_entries[row, terms[term, 2]]
            for column in range(ket.shape[1]):
                by_ket[a, column] += slope * bra[b, column]
                by_bra[b, column] += slope.conjugate() * ket[a, column]
    return by_kets, by_bras
