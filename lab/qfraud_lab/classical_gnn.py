"""QTGNN's classical twin: two rounds of message passing where it has two layers of gates."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, chunks
from qfraud.data.rows import Rows
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES
from qfraud.features.encoder import Encoder
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.models.qtgnn import topology
from qfraud.models.qtgnn.architecture import LANDSCAPE_DEPTH, SCALES
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.embedding import LINKED, LIVE, NET_FLOW, WEIGHT
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud.statistics.queries import SPLITS, Split

_WIDTH, _BATCH, _STEPS_BETWEEN_CHECKS = 16, 128, 50
_RATE, _DECAY = 0.005, 0.1


class _Gnn(nn.Module):
    """It reads the same subgraphs and own features as `network`, and has as wide a head."""

    def __init__(self, network: QtgnnNetwork, own_width: int, added: int) -> None:
        super().__init__()
        self._network, hidden = network, network.plan.recipe.hidden_units or 1
        self._added = added  # columns after the network's own, which go to the head
        self.start = nn.Linear(len(NODE_FEATURES), _WIDTH)
        self.messages = nn.ModuleList(nn.Linear(_WIDTH + len(EDGE_FEATURES), _WIDTH) for _ in "12")
        self.updates = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH) for _ in "12")
        width = (network.graph.seeds + 1) * _WIDTH + own_width + added
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        inputs, added = inputs.tensor_split([inputs.shape[1] - self._added], 1)
        own, nodes, edges, _ = self._network.split(inputs)
        row, pair = edges[..., LINKED].nonzero().T
        ends = (
            row[:, None] * nodes.shape[1] + torch.from_numpy(subspace(nodes.shape[1]).pairs)[pair]
        )
        senders, receivers = ends.T.ravel(), ends.flip(1).T.ravel()
        links = edges[row, pair].repeat(2, 1)
        links[len(row) :, NET_FLOW] *= -1
        states = self.start(nodes.flatten(0, 1))
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = message(torch.cat([states[senders], links], 1)).relu()
            received = torch.zeros_like(states).index_add(0, receivers, sent)
            states = update(torch.cat([states, received], 1)).relu()
        states = states.unflatten(0, nodes.shape[:2]) * nodes[..., LIVE, None]
        scored = states[:, : self._network.graph.seeds].flatten(1)
        seen = [scored, states.mean(1), self._network.ramps(own), added]
        logits: Tensor = self.head(torch.cat(seen, 1))
        return logits[:, 0]


def shape_of_subgraphs(nodes: Tensor, edges: Tensor) -> Tensor:
    """Betti curves and landscapes, as edges come in from the heaviest. A loop is one of money."""
    scales = torch.from_numpy(SCALES)
    distances = torch.where(edges[..., LINKED] > 0, scales[-1] * (1 - edges[..., WEIGHT]), 1.0)
    found = topology.diagrams(distances, nodes[..., LIVE].numpy() > 0, 1)
    betti = topology.betti_curves(found, scales) / nodes.shape[1]
    landscapes = topology.landscapes(found, scales, LANDSCAPE_DEPTH)
    return torch.cat([betti.flatten(1), landscapes.flatten(1)], 1)


def train_gnn(
    plan: Plan,
    parts: Mapping[Split, Rows],
    seed: int,
    with_topology: bool = False,
    rate_factor: float = 1.0,
    decay_factor: float = 1.0,
    checks: int = 16,
) -> tuple[dict[Split, Floats], int]:
    """Validation and test scores, and the number of weights. Validation loss picks the step."""
    network = QtgnnNetwork(plan, model_spec(plan.model).blocks(plan), make_backend())
    encode = Encoder(plan.features)
    inputs = {
        part: torch.tensor(
            network.prepare_units(encode(r.frame), r.graph, r.frame.index.to_numpy())
        )
        for part, r in parts.items()
    }
    labels = {part: torch.tensor(rows.labels).double() for part, rows in parts.items()}
    loss = nn.functional.binary_cross_entropy_with_logits
    first, steps = inputs["train"][:1], checks * _STEPS_BETWEEN_CHECKS
    if with_topology:
        for part, own in inputs.items():
            split = (network.split(own[tile]) for tile in chunks(len(own), 512))
            shapes = [shape_of_subgraphs(nodes, edges) for _, nodes, edges, _ in split]
            inputs[part] = torch.cat([own, torch.cat(shapes)], 1)
    own_width = network.ramps(network.split(first)[0]).shape[1]
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = _Gnn(network, own_width, inputs["train"].shape[1] - first.shape[1]).double()
    rate, decay = _RATE * rate_factor, _DECAY * decay_factor
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    batches = np.random.default_rng(seed).integers(len(labels["train"]), size=(steps, _BATCH))
    best, kept = np.inf, model.state_dict()
    for step, batch in enumerate(torch.from_numpy(batches), 1):
        optimiser.zero_grad()
        torch.autograd.backward(loss(model(inputs["train"][batch]), labels["train"][batch]))
        optimiser.step()
        schedule.step()
        if step % _STEPS_BETWEEN_CHECKS == 0:
            with torch.no_grad():
                latest = loss(model(inputs["validation"]), labels["validation"]).item()
            if latest < best:
                best, kept = latest, copy.deepcopy(model.state_dict())
    model.load_state_dict(kept)
    with torch.no_grad():
        scores = {part: model(inputs[part]).sigmoid().numpy() for part in SPLITS[1:]}
    return scores, sum(own.numel() for own in model.parameters())
