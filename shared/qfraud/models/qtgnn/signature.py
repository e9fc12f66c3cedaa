"""φ (Eq. 17), what a subgraph's state and its topology say; and how far that is from normal."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from qfraud.core.arrays import Integers
from qfraud.models.qtgnn import information, topology
from qfraud.models.qtgnn.architecture import LANDSCAPE_DEPTH, SCALES, QtgnnArchitecture
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.engine import Convolution, Engine, bloch_vectors
from qfraud.models.qtgnn.subspace_engine import partial_traces

_LANDSCAPE_WEIGHT, _WASSERSTEIN_WEIGHT = 0.1, 0.5  # in Eq. 23


@dataclass(frozen=True)
class Signature:
    phi: Tensor
    bloch: Tensor  # (rows, qubits, 3)
    entropy: Tensor  # S of the first qubit, before the layers
    correlation: Tensor  # C_Q
    diagrams: list[Tensor]  # for each dimension; none without topology
    betti: Tensor  # (rows, dimensions, scales)
    landscapes: Tensor  # (rows, dimensions, depth, scales)
    wasserstein: Tensor

    def of_rows(self, rows: Integers) -> "Signature":
        tensors = {name: tensor[rows] for name, tensor in vars(self).items() if name != "diagrams"}
        return Signature(diagrams=[tensor[rows] for tensor in self.diagrams], **tensors)


def signature(
    work: Convolution,
    engine: Engine,
    architecture: QtgnnArchitecture,
    seeds: int,
    block: Mapping[str, Tensor],
) -> Signature:
    rows, qubits = work.live.shape
    space, live = subspace(qubits), torch.from_numpy(work.live)
    ones, twos = engine.reduced_states(work)
    bloch = bloch_vectors(ones)
    correlation = information.correlation_entropy(bloch, twos, live[:, space.pairs].all(2))
    start = work.start[..., None]
    first = partial_traces(start, start, space.qubit_traces, qubits, 2)[:, 0]
    entropy = information.qubit_entropies(bloch_vectors(first))

    # From |0⟩, where most qubits nearly are, so that a spare one is 0 in either pooling.
    moved = (bloch - torch.tensor([0, 0, 1])) * live[..., None]
    rest, others = moved[:, seeds:], live[:, seeds:].sum(1, keepdim=True).clamp(min=1)
    parts = [
        moved[:, :seeds].flatten(1),
        rest.sum(1) / others,
        (rest.square().sum(1) / others + 1e-6).sqrt(),
        torch.stack([entropy, correlation / qubits], 1),
    ]
    scales = torch.from_numpy(SCALES)
    diagrams, betti = [], bloch.new_zeros(rows, 0, len(scales))
    landscapes = bloch.new_zeros(rows, 0, LANDSCAPE_DEPTH, len(scales))
    wasserstein = bloch.new_zeros(rows)
    if architecture.topology:
        distances = information.fidelity_distances(bloch, architecture.fidelity_weight)
        diagrams = topology.diagrams(distances, work.live, architecture.homology)
        betti = topology.betti_curves(diagrams, scales)
        landscapes = topology.landscapes(diagrams, scales, LANDSCAPE_DEPTH)
        normal = [torch.nn.functional.pad(block["normal_deaths"][:, None], (1, 0))]
        normal += block["normal_holes"]
        squares = map(topology.squared_wasserstein, diagrams, normal)
        wasserstein = (torch.stack([*squares]).sum(0) + 1e-8).sqrt()
        curves = torch.cat([betti.flatten(1), topology.euler_curve(betti)], 1)
        parts += [curves / qubits, wasserstein[:, None]]
    phi = torch.cat(parts, 1)
    return Signature(phi, bloch, entropy, correlation, diagrams, betti, landscapes, wasserstein)


def gaps_to_normal(
    points: Tensor, landscapes: Tensor, wasserstein: Tensor, block: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """To each prototype: the squared distance of Eq. 19, and the anomaly score of Eq. 23."""
    squares = (points[:, None] - block["normal_points"]).square().sum(2)
    areas = (landscapes.flatten(1)[:, None] - block["normal_landscapes"]).abs().sum(2)
    return squares, squares + _LANDSCAPE_WEIGHT * areas + _WASSERSTEIN_WEIGHT * wasserstein[:, None]
