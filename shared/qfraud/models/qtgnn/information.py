"""Entropies and fidelity distances of reduced states, with finite gradients at pure ones."""

import torch
from torch import Tensor

from qfraud.models.qtgnn.basis import subspace

_UNDER_LOG, _UNDER_ROOT = 1e-7, 1e-8


def _entropy(eigenvalues: Tensor) -> Tensor:
    chances = eigenvalues.clamp(min=0)  # shots and extrapolation can leave one below 0
    return -(chances * (chances + _UNDER_LOG).log()).sum(-1)


def qubit_entropies(bloch: Tensor) -> Tensor:
    length = (bloch.square().sum(-1, keepdim=True) + _UNDER_ROOT**2).sqrt()
    return _entropy(torch.cat([1 + length, 1 - length], -1) / 2)


def correlation_entropy(bloch: Tensor, pair_states: Tensor, live_pairs: Tensor) -> Tensor:
    """C_Q (Eq. 10): the mutual information of all pairs of accounts, summed."""
    apart = qubit_entropies(bloch)[:, subspace(bloch.shape[1]).pairs].sum(-1)
    joint = _entropy(torch.linalg.eigvalsh(pair_states[live_pairs]))
    return (apart * live_pairs - torch.zeros_like(apart).masked_scatter(live_pairs, joint)).sum(-1)


def fidelity_distances(bloch: Tensor, weight: float = 1.0) -> Tensor:
    """√(1 - F) for each pair (Eq. 11), of the states weighted by W = diag(1, weight)."""
    if weight != 1:
        zero, one = (1 + bloch[..., 2:]) / 2, weight * (1 - bloch[..., 2:]) / 2
        bloch = torch.cat([weight**0.5 * bloch[..., :2], zero - one], -1) / (zero + one).abs()
    # With this fourth coordinate a qubit's state is a unit vector, and 1 - F is |u - v|² / 4.
    mixedness = ((1 - bloch.square().sum(-1, keepdim=True)).clamp(min=0) + _UNDER_ROOT).sqrt()
    points, pairs = torch.cat([bloch, mixedness], -1), subspace(bloch.shape[1]).pairs
    gaps = points[:, pairs[:, 0]] - points[:, pairs[:, 1]]
    return (gaps.square().sum(-1) / 4 + _UNDER_ROOT).sqrt()
