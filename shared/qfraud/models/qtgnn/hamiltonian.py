"""A subgraph's Hamiltonian (Eq. 1) among the states with at most two excitations, and VQE on it."""

import numpy as np

from qfraud.core.arrays import Flags, Floats
from qfraud.models.qtgnn.basis import subspace

_MAX_STEPS, _RESIDUAL = 400, 1e-8


def hamiltonian(weights: Floats, centralities: Floats, triangles: Floats) -> Floats:
    """XX + YY + ZZ on edges, Z on qubits and ZZZ on triangles, weighted: (rows, states, states)."""
    space = subspace(centralities.shape[1])
    pair_signs = space.signs[:, space.pairs].prod(axis=2)
    diagonal = weights @ pair_signs.T + centralities @ space.signs.T
    matrices = np.zeros((len(weights), space.size, space.size))
    places = np.arange(space.size)
    matrices[:, places, places] = diagonal + triangles @ space.triple_signs.T
    one, other = space.swaps[..., 0], space.swaps[..., 1]
    matrices[:, one, other] = matrices[:, other, one] = 2 * weights[:, :, None]
    return matrices


def lowest_states(matrices: Floats, live: Flags) -> Floats:
    """Minimise the energy over the states that the gates can prepare. Spare qubits stay |0⟩.

    Each step takes the lowest mixture of the state, its gradient and the last step. The start has
    no symmetry, so that it overlaps with the lowest state whichever that is.
    """
    space = subspace(live.shape[1])
    allowed = ~(~live @ (space.signs < 0).T)
    states = allowed * (1.5 + np.cos(np.arange(space.size) ** 2))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    steps, moving = np.zeros_like(states), np.arange(len(states))
    for _ in range(_MAX_STEPS):
        state = states[moving]
        image = np.matvec(matrices, state)
        gradient = image - np.vecdot(state, image)[:, None] * state
        unsettled = np.linalg.norm(gradient, axis=1) > _RESIDUAL
        if not unsettled.all():
            moving, matrices = moving[unsettled], matrices[unsettled]
            state, gradient = state[unsettled], gradient[unsettled]
        if not len(moving):
            break
        basis, triangle = np.linalg.qr(np.stack([state, gradient, steps[moving]], axis=2))
        reduced = basis.mT @ matrices @ basis
        # Where the last step adds no direction, QR makes one up, which must not be taken.
        made_up = abs(triangle[:, 2, 2]) <= 1e-6 * np.linalg.norm(steps[moving], axis=1)
        reduced[made_up, 2], reduced[made_up, :, 2] = 0, 0
        reduced[made_up, 2, 2] = reduced[made_up, 0, 0] + 1
        mixture = np.linalg.eigh(reduced).eigenvectors[:, :, 0]
        steps[moving] = np.matvec(basis[:, :, 1:], mixture[:, 1:])
        states[moving] = np.matvec(basis, mixture) * allowed[moving]
    return np.asarray(states / np.linalg.norm(states, axis=1, keepdims=True))
