"""QTGNN's classical twin: two rounds of message passing where it has two layers of gates."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from qfraud.arrays import Floats
from qfraud.backends import make_backend
from qfraud.data.extract import Extractor
from qfraud.data.rows import Rows
from qfraud.graph_settings import EDGE_FEATURES, NODE_FEATURES
from qfraud.models import describe
from qfraud.models.plan import Plan
from qfraud.protocol.questions import Part
from qfraud.qtgnn.basis import subspace
from qfraud.qtgnn.embedding import LINKED, LIVE, NET_FLOW
from qfraud.qtgnn.network import QtgnnNetwork

_WIDTH, _BATCH, _STEPS, _STEPS_BETWEEN_CHECKS = 16, 128, 800, 50


class _Gnn(nn.Module):
    """It reads the same subgraphs and own features as `network`, and has as wide a head."""

    def __init__(self, network: QtgnnNetwork, own_width: int) -> None:
        super().__init__()
        self._network, hidden = network, network.plan.recipe.hidden_units or 1
        self.start = nn.Linear(len(NODE_FEATURES), _WIDTH)
        self.messages = nn.ModuleList(nn.Linear(_WIDTH + len(EDGE_FEATURES), _WIDTH) for _ in "12")
        self.updates = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH) for _ in "12")
        width = (network.graph.seeds + 1) * _WIDTH + own_width
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, 1))

    def forward(self, inputs: Tensor) -> Tensor:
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
        logits: Tensor = self.head(torch.cat([scored, states.mean(1), self._network.ramps(own)], 1))
        return logits[:, 0]


def gnn_scores(plan: Plan, parts: Mapping[Part, Rows], seed: int) -> dict[Part, Floats]:
    """Trained on the training rows; the validation rows' log loss picks the step to keep."""
    network = QtgnnNetwork(plan, describe(plan.model).blocks(plan), make_backend())
    extract = Extractor(plan.features)
    inputs = {
        part: torch.tensor(
            network.prepare_units(extract(r.frame), r.graph, r.frame.index.to_numpy())
        )
        for part, r in parts.items()
    }
    labels = {part: torch.tensor(rows.labels).double() for part, rows in parts.items()}
    loss = nn.functional.binary_cross_entropy_with_logits
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = _Gnn(
            network, network.ramps(network.split(inputs["train"][:1])[0]).shape[1]
        ).double()
    optimiser = torch.optim.AdamW(model.parameters(), 0.005, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    batches = np.random.default_rng(seed).integers(len(labels["train"]), size=(_STEPS, _BATCH))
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
        return {part: model(own).sigmoid().numpy() for part, own in inputs.items()}
