"""Vietoris-Rips persistence of distance matrices, and the summaries of its diagrams.

GUDHI finds which two distances are each feature's birth and death. Gradients pass through those.
"""

from typing import Any

import gudhi
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from qfraud.core.arrays import Flags, Integers
from qfraud.models.qtgnn.basis import subspace


def diagrams(distances: Tensor, live: Flags, highest: int) -> list[Tensor]:
    """For each dimension, (rows, points, 2) births and deaths, padded with points at (0, 0).

    The one component that never dies is left out. `distances` is (rows, pairs).
    """
    rows, qubits = live.shape
    space = subspace(qubits)
    row, pair = np.nonzero(live[:, space.pairs].all(axis=2))
    # One complex for the whole batch: its subgraphs do not touch, and GUDHI is called once.
    tree = gudhi.SimplexTree()
    tree.insert_batch(np.arange(rows * qubits)[None], np.zeros(rows * qubits))
    if len(row):
        tree.insert_batch(row * qubits + space.pairs[pair].T, distances.detach().numpy()[row, pair])
    tree.expansion(highest + 1)
    tree.compute_persistence(persistence_dim_max=tree.dimension() == 0)
    merges, holes, _, _ = tree.flag_persistence_generators()

    def entries(ends: Integers) -> Integers:
        pairs = np.sort(ends % qubits, axis=1)
        return 1 + space.pair_numbers(pairs[:, 0], pairs[:, 1])

    with_zero = torch.nn.functional.pad(distances, (1, 0))
    result = []
    for dimension, found in enumerate([merges, *holes, *[np.empty((0, 4))] * 2][: highest + 1]):
        found = np.array(found, np.int64).reshape(-1, 4 if dimension else 3)
        found = found[np.argsort(found[:, 0] // qubits, kind="stable")]
        owners = found[:, 0] // qubits
        slots = np.arange(len(found)) - np.searchsorted(owners, owners)
        places = np.zeros((rows, slots.max(initial=0) + 1, 2), np.int64)
        places[owners, slots, 0] = entries(found[:, :2]) if dimension else 0
        places[owners, slots, 1] = entries(found[:, -2:])
        result.append(with_zero.gather(1, torch.from_numpy(places).flatten(1)).view(places.shape))
    return result


def betti_curves(found: list[Tensor], scales: Tensor) -> Tensor:
    """(rows, dimensions, scales), by Eq. 14."""
    curves = [((bars[..., :1] <= scales) & (scales < bars[..., 1:])).sum(1) for bars in found]
    return torch.stack([curves[0] + 1, *curves[1:]], 1).double()


def euler_curve(betti: Tensor) -> Tensor:
    """Eq. 15, over the dimensions that were computed."""
    return betti[:, ::2].sum(1) - betti[:, 1::2].sum(1)


def landscapes(found: list[Tensor], scales: Tensor, depth: int) -> Tensor:
    """(rows, dimensions, depth, scales): the highest tents (Eq. 25), the second highest, …"""
    result = []
    for bars in found:
        tents = torch.minimum(scales - bars[..., :1], bars[..., 1:] - scales).clamp(min=0)
        result.append(torch.nn.functional.pad(tents, (0, 0, 0, depth)).topk(depth, 1).values)
    return torch.stack(result, 1)


def squared_wasserstein(diagram: Tensor, normal: Tensor) -> Tensor:
    """W2² from each row's diagram to the one `normal`, (points, 2), in the Euclidean norm."""
    costs, normal_costs = ((bars[..., 1] - bars[..., 0]).square() / 2 for bars in (diagram, normal))
    # What matching two points saves against sending both to the diagonal.
    moved = (diagram[:, :, None] - normal).square().sum(-1)
    savings = (costs[..., None] + normal_costs - moved).clamp(min=0)
    matched: Any = np.zeros(savings.shape)
    for chosen, table in zip(matched, savings.detach().numpy(), strict=True):
        chosen[linear_sum_assignment(table, maximize=True)] = 1
    saved = (savings * torch.from_numpy(matched)).sum((1, 2))
    return (costs.sum(1) + normal_costs.sum() - saved).clamp(min=0)
