"""What QTGNN is compared with on the pooled graph: its head alone, and a classical GNN."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, chunks
from qfraud.core.torch_threads import one_torch_thread
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES
from qfraud.features.pipeline import Pipeline
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.models.qtgnn import topology
from qfraud.models.qtgnn.architecture import LANDSCAPE_DEPTH, SCALES
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.embedding import LINKED, LIVE, NET_FLOW, WEIGHT
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud.models.qtgnn.signature import Signature
from qfraud.statistics.queries import SPLITS, Split
from qfraud_lab.baselines import Pool
from qfraud_lab.sharding import Shard
from qfraud_lab.studies.contenders import FACTORS, Contender, Fitted, Setting, pooled_fit, variant
from qfraud_lab.studies.study import Trial
from qfraud_lab.studies.training import PlainFederation, with_hyperparameters

_WIDTH, _BATCH, _STEPS_BETWEEN_CHECKS = 16, 128, 50
_RATE, _DECAY = 0.005, 0.1
# With the federation's hyperparameters, one bank would take far fewer steps than the GNN gets.
_POOLED = {"rounds": 5, "local_steps": 120, "batch_size": 128, "learning_rate": 0.03}


class HeadAloneNetwork(QtgnnNetwork):
    """No circuit and no topology: the head sees the scored entity's features, and zeros."""

    def __init__(self, plan: Plan) -> None:
        spec = model_spec(plan.model)
        super().__init__(plan, spec.blocks(plan), spec.circuit(plan), make_backend())

    def signature(self, block: Mapping[str, Tensor], inputs: Tensor) -> Signature:
        phi, landscapes = (
            inputs.new_zeros(len(inputs), block[name].shape[1])
            for name in ("normal_points", "normal_landscapes")
        )
        none = phi[:, 0]
        return Signature(phi, none, none, none, [], none, landscapes, none)


class _Gnn(nn.Module):
    """Two rounds of message passing, where QTGNN has two layers of gates.

    It reads the same subgraphs and features as `network`, and its head is as wide.
    """

    def __init__(self, network: QtgnnNetwork, encoded: int, added: int) -> None:
        super().__init__()
        self._network, hidden = network, network.architecture.hidden_units or 1
        self._added = added  # columns after the network's inputs, which go straight to the head
        self.start = nn.Linear(len(NODE_FEATURES), _WIDTH)
        self.messages = nn.ModuleList(nn.Linear(_WIDTH + len(EDGE_FEATURES), _WIDTH) for _ in "12")
        self.updates = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH) for _ in "12")
        width = (network.seeds + 1) * _WIDTH + encoded + added
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        inputs, added = inputs.tensor_split([inputs.shape[1] - self._added], 1)
        values, nodes, edges, _ = self._network.split(inputs)
        row, pair = edges[..., LINKED].nonzero().T
        accounts = nodes.shape[1]
        ends = row[:, None] * accounts + torch.from_numpy(subspace(accounts).pairs)[pair]
        senders, receivers = ends.T.ravel(), ends.flip(1).T.ravel()
        links = edges[row, pair].repeat(2, 1)
        links[len(row) :, NET_FLOW] *= -1
        states = self.start(nodes.flatten(0, 1))
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = message(torch.cat([states[senders], links], 1)).relu()
            received = torch.zeros_like(states).index_add(0, receivers, sent)
            states = update(torch.cat([states, received], 1)).relu()
        states = states.unflatten(0, nodes.shape[:2]) * nodes[..., LIVE, None]
        scored = states[:, : self._network.seeds].flatten(1)
        seen = [scored, states.mean(1), self._network.piecewise(values), added]
        logits: Tensor = self.head(torch.cat(seen, 1))
        return logits[:, 0]


def shape_of_subgraphs(nodes: Tensor, edges: Tensor) -> Tensor:
    """Betti curves and landscapes, adding the heaviest edges first. A hole is a payment cycle."""
    scales = torch.from_numpy(SCALES)
    distances = torch.where(edges[..., LINKED] > 0, scales[-1] * (1 - edges[..., WEIGHT]), 1.0)
    found = topology.diagrams(distances, nodes[..., LIVE].numpy() > 0, 1)
    betti = topology.betti_curves(found, scales) / nodes.shape[1]
    landscapes = topology.landscapes(found, scales, LANDSCAPE_DEPTH)
    return torch.cat([betti.flatten(1), landscapes.flatten(1)], 1)


@one_torch_thread()
def train_gnn(
    pool: Pool, setting: Setting, with_topology: bool = False, checks: int = 16
) -> tuple[Callable[[Split], Floats], int]:
    """The scores by split, and the number of weights. Validation loss picks the step to keep."""
    network, pipeline, seed = network_of(pool.plan), Pipeline(pool.plan), pool.settings.seed
    inputs = {s: torch.tensor(network.prepare(pipeline(rows))) for s, rows in pool.splits.items()}
    labels = {split: torch.tensor(rows.labels).double() for split, rows in pool.splits.items()}
    loss = nn.functional.binary_cross_entropy_with_logits
    first, steps = inputs["train"][:1], checks * _STEPS_BETWEEN_CHECKS
    if with_topology:
        for split, rows in inputs.items():
            subgraphs = (network.split(rows[chunk]) for chunk in chunks(len(rows), 512))
            shapes = [shape_of_subgraphs(nodes, edges) for _, nodes, edges, _ in subgraphs]
            inputs[split] = torch.cat([rows, torch.cat(shapes)], 1)
    encoded = network.piecewise(network.split(first)[0]).shape[1]
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = _Gnn(network, encoded, inputs["train"].shape[1] - first.shape[1]).double()
    rate, decay = (setting.get(name, 1) for name in ("learning_rate x", "weight_decay x"))
    optimiser = torch.optim.AdamW(model.parameters(), _RATE * rate, weight_decay=_DECAY * decay)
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
        scores = {split: model(inputs[split]).sigmoid().numpy() for split in SPLITS[1:]}
    return scores.__getitem__, sum(weights.numel() for weights in model.parameters())


def network_of(plan: Plan) -> QtgnnNetwork:
    return cast(QtgnnNetwork, model_spec(plan.model).network(plan, make_backend()))


def pooled_gnn(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """The GNN's test metrics, on the subgraphs and features of QTGNN's default preset."""
    pool = Pool(shards, settings.changed(preset="default"))
    return pool.metrics(train_gnn(pool, {})[0])


def on_the_pooled_graph(whole: Trial, pool: Pool) -> list[Contender]:
    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser takes seconds of imports
    given = whole.settings.model_dump(include=set(_POOLED), exclude_none=True)
    together = whole.pooled().changed(**_POOLED | given)
    bare = together.changed(topology=False)
    start, bare_start = (
        with_hyperparameters(PlainFederation(trial).start(), cosine_decay=True, stall_decay=False)
        for trial in (together, bare)
    )
    checks = {"checks": given["rounds"]} if "rounds" in given else {}

    def fit(with_topology: bool, setting: Setting) -> list[Fitted]:
        return [pooled_fit(whole, pool, *train_gnn(pool, setting, with_topology, **checks))]

    return [
        variant("QTGNN, pooled", together, start),
        variant("QTGNN's head alone, pooled", bare, bare_start, HeadAloneNetwork),
        Contender("GNN, pooled", FACTORS, partial(fit, False)),
        Contender("GNN with topology, pooled", FACTORS, partial(fit, True)),
    ]
