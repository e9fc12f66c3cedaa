"""The spectral sampler, which picks the scored accounts' cluster from a ball around them."""

import numpy as np

from qfraud.core.arrays import Flags, Floats, Integers

BALL = 32
_DIFFUSION_STEPS = 3


def spectral_cluster(ball: Integers, linked: Flags, seeds: int, size: int) -> Integers:
    """The `size` accounts of each ball that are nearest to its first `seeds`, and stay connected.

    `linked` says which pairs of a ball have an edge. Accounts are points in the space of the
    normalised Laplacian's eigenvectors, where the smoothest weigh most.
    """
    rows, (first, second) = np.arange(len(ball)), np.triu_indices(ball.shape[1], 1)
    adjacent = np.zeros((*ball.shape, ball.shape[1]))
    adjacent[:, first, second] = adjacent[:, second, first] = linked
    roots = np.sqrt(adjacent.sum(axis=2, keepdims=True).clip(1))
    values, vectors = np.linalg.eigh(adjacent / roots / roots.mT)
    points = vectors * ((1 + values[:, None]) / 2) ** _DIFFUSION_STEPS / roots
    gaps = np.square(points[:, None] - points[:, :seeds, None]).sum(axis=3)
    distances: Floats = np.where(ball[:, :seeds, None] >= 0, gaps.round(9), np.inf).min(axis=1)
    distances[:, :seeds] = np.inf
    members, reached = ball[:, :size].copy(), adjacent[:, :seeds].sum(axis=1)
    for place in range(seeds, size):
        within_reach = np.where(reached > 0, distances, np.inf)
        nearest = within_reach.argmin(axis=1)
        members[:, place] = np.where(within_reach[rows, nearest] < np.inf, ball[rows, nearest], -1)
        distances[rows, nearest] = np.inf
        reached += adjacent[rows, nearest]
    return members
