"""The compiled loops of the subspace engine. States are (rows, states of the subspace, columns).

Up to a global phase, an edge's gate changes only the antisymmetric part of each two states that its
SWAP exchanges. It multiplies that part by exp(4iθ).
"""

import cmath

import numpy as np

from qfraud.core.arrays import Complexes, Flags, Floats, Integers
from qfraud.core.jit import summing_kernel


@summing_kernel
def _apply_edge(state: Complexes, swaps: Integers, factor: complex) -> None:
    for swap in range(len(swaps)):
        one, other = swaps[swap, 0], swaps[swap, 1]
        for column in range(state.shape[1]):
            change = factor * (state[one, column] - state[other, column])
            state[one, column] += change
            state[other, column] -= change


@summing_kernel
def _apply_phases(state: Complexes, phases: Floats, sign: float) -> None:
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
                factor = (cmath.rect(1.0, 4 * theta[row, pair]) - 1) / 2
                _apply_edge(states[row], swaps[pair], factor)
        _apply_phases(states[row], phases[row], -1.0)


@summing_kernel
def rewind_layer(
    ends: Complexes,
    adjoints: Complexes,
    edges: Flags,
    theta: Floats,
    phases: Floats,
    swaps: Integers,
) -> tuple[Floats, Floats]:
    """Pull `adjoints` back through a layer. Returns the gradients of `theta` and `phases`."""
    grad_theta, grad_phases = np.zeros(theta.shape), np.zeros(phases.shape)
    for row in range(len(ends)):
        state, adjoint = ends[row].copy(), adjoints[row]
        for place in range(len(state)):
            for column in range(state.shape[1]):
                overlap = adjoint[place, column].conjugate() * state[place, column]
                grad_phases[row, place] += overlap.imag
        _apply_phases(state, phases[row], 1.0)
        _apply_phases(adjoint, phases[row], 1.0)
        for pair in range(edges.shape[1] - 1, -1, -1):
            if not edges[row, pair]:
                continue
            grad = 0.0
            for swap in range(swaps.shape[1]):
                one, other = swaps[pair, swap, 0], swaps[pair, swap, 1]
                for column in range(state.shape[1]):
                    pulled = (adjoint[one, column] - adjoint[other, column]).conjugate()
                    grad += (pulled * (state[one, column] - state[other, column])).imag
            grad_theta[row, pair] = -2 * grad
            factor = (cmath.rect(1.0, -4 * theta[row, pair]) - 1) / 2
            _apply_edge(state, swaps[pair], factor)
            _apply_edge(adjoint, swaps[pair], factor)
    return grad_theta, grad_phases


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
def trace_gradients(
    kets: Complexes, bras: Complexes, terms: Integers, grad_entries: Complexes
) -> tuple[Complexes, Complexes]:
    grad_kets, grad_bras = np.zeros_like(kets), np.zeros_like(bras)
    for row in range(len(kets)):
        ket, bra, grad_ket, grad_bra = kets[row], bras[row], grad_kets[row], grad_bras[row]
        for term in range(len(terms)):
            a, b, grad = terms[term, 0], terms[term, 1], grad_entries[row, terms[term, 2]]
            for column in range(ket.shape[1]):
                grad_ket[a, column] += grad * bra[b, column]
                grad_bra[b, column] += grad.conjugate() * ket[a, column]
    return grad_kets, grad_bras
