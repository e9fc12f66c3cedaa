"""Stages 4 and 5: the head, the hybrid loss, and the score."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from qfraud.backends.program import Backend
from qfraud.circuits.gates import Circuit
from qfraud.core.arrays import Floats, chunks
from qfraud.core.torch_threads import one_torch_thread
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES, Batch
from qfraud.model_api.network import Blocks, Inputs, Network
from qfraud.model_api.plan import Plan
from qfraud.models.qtgnn import embedding
from qfraud.models.qtgnn.architecture import QtgnnArchitecture, scored_qubits, subgraphs_of
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.engine import Convolution
from qfraud.models.qtgnn.engines import make_engine
from qfraud.models.qtgnn.gate_engine import gate_list
from qfraud.models.qtgnn.hamiltonian import hamiltonian, lowest_states
from qfraud.models.qtgnn.signature import Signature, gaps_to_normal, signature
from qfraud.models.qtgnn.subspace_engine import SubspaceEngine

UNSUPERVISED_WEIGHT, REGULARISER_WEIGHT = 0.01, 1e-4  # λ1 and λ2 of Eq. 20
_LASSO_WEIGHT = 2e-3
_CIRCUIT_BLOCKS = ("node_", "edge_", "triangle_", "entangling_")
_CHUNK_NUMBERS = 1 << 19  # entries of density matrices in one batch


@dataclass(frozen=True)
class Reading:
    """All that the network makes of a batch."""

    signature: Signature
    point: Tensor  # what is compared with the normal set
    seen: Tensor  # what the head takes
    logit: Tensor
    anomaly: Tensor  # Eq. 23
    kernel: Tensor  # Eq. 19


class QtgnnNetwork(Network):
    """An input row holds an entity's features, its subgraph's nodes and edges, and VQE's state."""

    def __init__(self, plan: Plan, blocks: Blocks, circuit: Circuit, backend: Backend) -> None:
        super().__init__(plan, blocks, circuit)
        self.architecture, self.seeds = QtgnnArchitecture.of(plan), scored_qubits(plan)
        qubits = subgraphs_of(plan).size
        self.engine = make_engine(backend, qubits)
        if not isinstance(self.engine, SubspaceEngine):
            self.rows_per_round = backend.choice.subgraphs
        self._paper, self._space = plan.preset == "paper", subspace(qubits)
        self._widths = [
            len(plan.features),
            self._space.qubits * len(NODE_FEATURES),
            len(self._space.pairs) * len(EDGE_FEATURES),
            self._space.size * (self.architecture.embedding == "vqe"),
        ]
        self._chunk_rows = max(_CHUNK_NUMBERS // self._space.size**2, 16)
        piecewise = [(c, *ends) for c, f in enumerate(plan.features) for ends in pairwise(f.knots)]
        columns, lows, highs = torch.tensor(piecewise, dtype=torch.float64).reshape(-1, 3).T
        self._segments = columns.long(), lows, highs - lows
        self._is_level = torch.tensor([f.kind == "level" for f in plan.features])[columns.long()]

    @one_torch_thread()
    def prepare(self, batch: Batch) -> Floats:
        nodes, edges = batch.arrays["nodes"], batch.arrays["edges"]
        _, node_width, edge_width, _ = self._widths
        parts = [batch.values, nodes.reshape(-1, node_width), edges.reshape(-1, edge_width)]
        if self.architecture.embedding == "vqe":
            states = (
                _lowest_states(nodes[c], edges[c]) for c in chunks(len(nodes), self._chunk_rows)
            )
            parts.append(np.vstack([np.empty((0, self._space.size)), *states]))
        return np.hstack(parts)

    @one_torch_thread()
    def device_check(
        self, weights: Floats, inputs: Inputs | None, count: int, rng: np.random.Generator
    ) -> tuple[Circuit, Floats, Floats]:
        """One subgraph's gates in `count` of its measurements, or a chain with random angles."""
        if inputs is None:
            angles = rng.uniform(-np.pi, np.pi, self.circuit.weight_count)
            probes = rng.uniform(-np.pi, np.pi, (count, self.circuit.input_count))
            return self.circuit, angles, probes
        subgraph = torch.tensor(inputs[rng.integers(len(inputs), size=1)])
        gates = gate_list(self.convolution(self.tensors(torch.tensor(weights)), subgraph), 0, rng)
        measurements = rng.permutation(gates.measurements())[:count]
        return gates.circuit(measured=True), gates.angles.numpy(), measurements

    def split(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        values, nodes, edges, start = inputs.split_with_sizes(self._widths, 1)
        nodes = torch.unflatten(nodes, 1, (-1, len(NODE_FEATURES)))
        edges = torch.unflatten(edges, 1, (-1, len(EDGE_FEATURES)))
        return values, nodes, edges, start if self._widths[3] else None

    def tensors(self, weights: Tensor) -> dict[str, Tensor]:
        shapes = self.blocks.shapes
        parts = weights.split_with_sizes([int(np.prod(shape)) for shape in shapes.values()])
        return {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    def convolution(self, block: Mapping[str, Tensor], inputs: Tensor) -> Convolution:
        return embedding.convolution(
            block, *self.split(inputs)[1:], paper=self._paper, channel=self.architecture.channel
        )

    def piecewise(self, values: Tensor) -> Tensor:
        """The piecewise-linear encoding: from each knot to the next, 0 at the feature's centre.

        It ends with which features are missing. A category has one such segment for each level.
        """
        columns, lows, widths = self._segments
        steps = (values.nan_to_num()[:, columns] - lows) / widths
        piecewise = torch.where(self._is_level, steps == 1, steps.clamp(0, 1))
        return torch.cat([piecewise - (-lows / widths).clamp(0, 1), values.isnan()], 1)

    def signature(self, block: Mapping[str, Tensor], inputs: Tensor) -> Signature:
        work = self.convolution(block, inputs)
        return signature(work, self.engine, self.architecture, self.seeds, block)

    def read(self, block: Mapping[str, Tensor], inputs: Tensor) -> Reading:
        found = self._signature_of_each_once(block, inputs)
        return self.head(block, found, self.split(inputs)[0])

    def _signature_of_each_once(self, block: Mapping[str, Tensor], inputs: Tensor) -> Signature:
        """A small bank's batch draws the same few subgraphs over and over."""
        numbers: dict[bytes, int] = {}
        rows = inputs.detach().numpy()
        twins = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
        if inputs.requires_grad or self.rows_per_round or len(numbers) > 0.75 * len(rows):
            return self.signature(block, inputs)
        found = self.signature(block, inputs[np.unique(twins, return_index=True)[1]])
        return found.of_rows(twins)

    def head(self, block: Mapping[str, Tensor], found: Signature, values: Tensor) -> Reading:
        """All that follows the circuit, which the entity's feature `values` do not enter."""
        point = seen = found.phi
        if not self._paper:
            seen = torch.cat([found.phi, found.landscapes.flatten(1), self.piecewise(values)], 1)
            if self.architecture.learning == "unsupervised":
                squashed = values.nan_to_num().asinh() / values.shape[1] ** 0.5
                point = torch.cat([found.phi, squashed], 1)
        hidden = torch.addmm(block["head_bias"], seen, block["head"])
        logit = hidden[:, 0] + torch.nn.functional.silu(hidden[:, 1:]) @ block["head_out"]
        squares, anomalies = gaps_to_normal(point, found.landscapes, found.wasserstein, block)
        kernel = (-squares.amin(1) / block["normal_log_width"].exp()).exp()
        return Reading(found, point, seen, logit, anomalies.amin(1), kernel)

    def log_odds(self, reading: Reading) -> Tensor:
        """Of the score: the head's probability, or s / (1 + s) for the anomaly score s."""
        if self._paper or self.architecture.learning == "unsupervised":
            return (reading.anomaly + 1e-300).log()
        return reading.logit + self.plan.hyperparameters.logit_offset

    @one_torch_thread()
    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        block, scores = self.tensors(torch.tensor(weights)), np.empty(len(inputs))
        with torch.no_grad():
            for chunk in chunks(len(inputs), self._chunk_rows):
                reading = self.read(block, torch.tensor(inputs[chunk]))
                scores[chunk] = self.log_odds(reading).sigmoid().numpy()
        return scores

    def for_evaluation(self) -> Network:
        twin = copy.copy(self)
        twin.engine = SubspaceEngine()
        return twin

    @one_torch_thread()
    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        with torch.enable_grad():
            leaf = torch.tensor(weights, requires_grad=True)
            loss = self.loss(self.tensors(leaf), *map(torch.tensor, (inputs, labels, row_weights)))
            return loss.item(), torch.autograd.grad(loss, leaf)[0].numpy()

    def loss(
        self, block: Mapping[str, Tensor], inputs: Tensor, labels: Tensor, row_weights: Tensor
    ) -> Tensor:
        """Eq. 20, and a term that fits the normal set to the rows and changes nothing else."""
        reading, learning = self.read(block, inputs), self.architecture.learning
        circuit = [part.ravel() for name, part in block.items() if name.startswith(_CIRCUIT_BLOCKS)]
        loss = REGULARISER_WEIGHT * torch.cat(circuit).square().sum()
        if learning != "unsupervised":
            loss = loss + torch.nn.functional.binary_cross_entropy_with_logits(
                reading.logit, labels, row_weights, reduction="sum"
            )
        if learning != "unsupervised" and not self._paper:
            # A lasso on standardised inputs: it drops the idle ones, and spares rare, telling ones.
            sizes = reading.seen.var(0, correction=0) * block["head"].square().sum(1)
            loss = loss + _LASSO_WEIGHT * (sizes + 1e-7).sqrt().sum()
        normal = row_weights * (1 - labels)
        if learning != "supervised":
            # Against the batch's own spread, or the best would be one state for all subgraphs.
            spread = reading.point.var(0, correction=0).sum() + 1e-2
            weight = UNSUPERVISED_WEIGHT if learning == "hybrid" and not self._paper else 1.0
            loss = loss + weight * (normal @ reading.anomaly) / spread
        fit = normal @ _normal_set_misfit(reading, block)
        return loss + UNSUPERVISED_WEIGHT * (fit - fit.detach())

    def multipliers(self) -> tuple[Floats, Floats]:
        rates, decays = super().multipliers()
        self.blocks.split(decays)["head"][:] = 1
        self.blocks.split(rates)["head"][:] = 1 if self._paper else 0.5
        self.blocks.split(rates)["normal_log_width"][:] = 5
        return rates, decays


def _normal_set_misfit(reading: Reading, block: Mapping[str, Tensor]) -> Tensor:
    """Draws the nearest prototype in, the others a little, and σ² to the mean squared distance."""
    found, width = reading.signature, block["normal_log_width"]
    squares, anomalies = gaps_to_normal(
        reading.point.detach(), found.landscapes.detach(), found.wasserstein.detach(), block
    )
    nearest = squares.amin(1).detach()
    return anomalies.amin(1) + anomalies.mean(1) / 20 + (nearest + 1e-6) / width.exp() + width


def _lowest_states(nodes: Floats, edges: Floats) -> Floats:
    triangles = embedding.triangle_weights(torch.from_numpy(edges), nodes.shape[1]).numpy()
    weights, centralities = edges[..., embedding.WEIGHT], nodes[..., embedding.CENTRALITY]
    matrices = hamiltonian(weights, centralities, triangles)
    return lowest_states(matrices, nodes[..., embedding.LIVE] > 0)
