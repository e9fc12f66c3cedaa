"""Stages 1 and 2: from a subgraph's features to its start state and the angles of its layers."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.engine import Convolution

LIVE, CENTRALITY = map(NODE_FEATURES.index, ("live", "centrality"))
LINKED, WEIGHT, NET_FLOW = map(EDGE_FEATURES.index, ("linked", "weight", "net_flow"))


def triangle_weights(edges: Tensor, qubits: int) -> Tensor:
    """The geometric mean of each triangle's edge weights, and 0 for other triples."""
    sides = torch.from_numpy(subspace(qubits).sides)
    roots = (edges[..., WEIGHT] + 1e-6) ** (1 / 3) * edges[..., LINKED]
    return roots[:, sides[:, 0]] * roots[:, sides[:, 1]] * roots[:, sides[:, 2]]


def convolution(
    block: Mapping[str, Tensor],
    nodes: Tensor,
    edges: Tensor,
    start: Tensor | None,
    *,
    paper: bool,
    channel: bool,
) -> Convolution:
    """Compute the circuits' amplitudes and angles. Pass `start` if VQE has found the state."""
    qubits, layers = nodes.shape[1], len(block["triangle_angles"])
    live, linked = nodes[..., LIVE, None], edges[..., LINKED, None]
    per_node = _shared_function(nodes, block["node_function"], block["node_angles"]) * live
    per_edge = _shared_function(edges, block["edge_function"], block["edge_angles"]) * linked
    phi = per_node[..., 1 : 1 + layers]
    if paper:
        phi, per_edge = phi * nodes[..., CENTRALITY, None], per_edge * edges[..., WEIGHT, None]
    if start is None:
        direction = edges[..., NET_FLOW] * (0 if paper else math.pi / 4)
        pairs = per_edge[..., 0] * torch.exp(1j * direction)
        start = entangled_state(per_node[..., 0], pairs, block["entangling_angle"])
    return Convolution(
        live=live[..., 0].detach().numpy() > 0,
        edges=linked[..., 0].detach().numpy() > 0,
        start=start + 0j,
        theta=per_edge[..., 1:].mT,
        phi=phi.mT,
        psi=triangle_weights(edges, qubits)[:, None] * block["triangle_angles"][:, None],
        flips=per_node[..., 1 + layers :].clamp(-15, 15).sigmoid().mT / qubits if channel else None,
    )


def entangled_state(singles: Tensor, pairs: Tensor, angle: Tensor) -> Tensor:
    """Σ a_i |i⟩ + Σ A_ij (cos θ |ij⟩ - i sin θ |vacuum⟩), normalised (Eq. 2 and 3)."""
    vacuum = -1j * angle.sin() * pairs.sum(1, keepdim=True)
    state = torch.cat([vacuum, singles, angle.cos() * pairs], 1)
    return state / (torch.view_as_real(state).square().sum((1, 2))[:, None] + 1e-200).sqrt()


def _shared_function(features: Tensor, inner: Tensor, outer: Tensor) -> Tensor:
    """A network with one tanh layer. With no hidden units, it is a learned constant."""
    return (features @ inner).tanh() @ outer[:-1] + outer[-1]
