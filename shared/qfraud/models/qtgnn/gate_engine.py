"""Engines that run each subgraph's gate list, on all of its qubits' amplitudes."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from qfraud.backends.program import Backend
from qfraud.backends.torch_layer import run_circuit
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats, Integers
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.circuit import Shape, qtgnn_circuit
from qfraud.models.qtgnn.engine import Convolution, Engine, branch_chances

MAX_SUMMED_BRANCHES = 128  # a channel with more branches is sampled this many times

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_ROTATIONS_TO_Z = np.array([[0, -1], [-1, -1], [0, 0]]) * np.pi / 2  # RZ, then RY, for X, Y and Z


@dataclass(frozen=True)
class GateList:
    """One subgraph's circuit and its arguments, without the spare qubits at its end."""

    shape: Shape
    layers: int
    angles: Tensor  # the circuit's weights
    flips: Floats  # the circuit's first inputs, for each branch of the channel
    chances: Tensor  # of each branch

    def circuit(self, *, measured: bool) -> Circuit:
        branches = self.flips.shape[1] > 0
        return qtgnn_circuit(self.shape, self.layers, branches=branches, measured=measured)

    def measurements(self) -> Floats:
        """The measured circuit's inputs: a row for each branch and each choice of bases."""
        bases = _ROTATIONS_TO_Z[measuring_bases(self.shape.qubits)]
        return np.array([np.append(flips, angles) for flips, angles in product(self.flips, bases)])


def gate_list(work: Convolution, row: int, rng: np.random.Generator) -> GateList:
    space = subspace(work.live.shape[1])
    qubits = max(int(np.flatnonzero(work.live[row])[-1]) + 1, 2)
    start, edges = work.start[row], np.flatnonzero(work.edges[row])
    triples = np.flatnonzero(work.edges[row, space.sides].all(axis=1))
    excited = start[1 + space.qubits :].detach().numpy() != 0
    shape = Shape(
        qubits,
        tuple(map(tuple, space.pairs[edges].tolist())),
        tuple(map(tuple, space.triples[triples].tolist())),
        tuple(map(tuple, space.pairs[excited].tolist())),
    )
    layers = [work.theta[row][:, edges], work.phi[row, :, :qubits], work.psi[row][:, triples]]
    preparing = _preparing_angles(shape, start, space.qubits)
    angles = torch.cat([preparing, torch.cat(layers, 1).ravel()])
    flips = work.phi[row, :0, :qubits] if work.flips is None else work.flips[row, :-1, :qubits]
    return GateList(shape, work.phi.shape[1], angles, *_branches(branch_chances(flips), rng))


def _preparing_angles(shape: Shape, start: Tensor, register: int) -> Tensor:
    place = subspace(register).place
    sources, targets = np.array([[place[s], place[t]] for s, t in shape.moves()]).T
    # Which basis states' probability each move leaves at its source, and which it takes along.
    holds = np.eye(len(start))
    sides = np.empty((2, len(sources), len(start)))
    for move in reversed(range(len(sources))):
        sides[:, move] = holds[[sources[move], targets[move]]]
        holds[sources[move]] += holds[targets[move]]
    stays, goes = (torch.from_numpy(sides) @ (start * start.conj()).real + 1e-30).sqrt()
    phases = start.angle()
    return torch.stack([2 * goes.atan2(stays), phases[targets] - phases[sources]], 1).ravel()


def _branches(chances: Tensor, rng: np.random.Generator) -> tuple[Floats, Tensor]:
    """`chances` is (channels, 1 + qubits). A drawn branch's weight keeps the gradient unbiased."""
    channels, ways = chances.shape
    summed = ways**channels <= MAX_SUMMED_BRANCHES
    if summed:
        picks = np.array([*product(range(ways), repeat=channels)], np.int64)
    else:
        draws = [rng.choice(ways, MAX_SUMMED_BRANCHES, p=row) for row in chances.detach().numpy()]
        picks = np.stack(draws, 1)
    weights = chances[np.arange(channels), picks].prod(1)
    flips = np.pi * np.eye(ways)[picks][..., 1:].reshape(len(picks), -1)
    return flips, weights if summed else weights / weights.detach() / len(picks)


@cache
def measuring_bases(qubits: int) -> Integers:
    """(choices, qubits) of 0, 1, 2 for X, Y, Z, such that every pair gets all nine combinations.

    Nine choices serve four qubits. Each further base-4 digit of a qubit's number adds nine.
    """
    nine = np.array([[a, b, (a + b) % 3, (a + 2 * b) % 3] for a in range(3) for b in range(3)])
    shifts = range(0, (qubits - 1).bit_length(), 2)
    return np.vstack([nine[:, np.arange(qubits) >> shift & 3] for shift in shifts])


class GateEngine(Engine):
    """Runs the subgraphs one by one on `backend`. A pair with a spare qubit may be all zeros."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def before_last_channel(self, work: Convolution, pairs: bool) -> tuple[Tensor, Tensor]:
        space = subspace(work.live.shape[1])
        ones = work.start.new_zeros(len(work.live), space.qubits, 2, 2)
        twos = work.start.new_zeros(len(work.live), len(space.pairs), 4, 4)
        ones[..., 0, 0] = 1
        for row in range(len(work.live)):
            gates = gate_list(work, row, self.backend.base.rng)
            used = np.flatnonzero(space.pairs[:, 1] < gates.shape.qubits)
            ones[row, : gates.shape.qubits], twos[row, used] = self.run(gates)
        return ones, twos if pairs else twos[:, :0]

    @abstractmethod
    def run(self, gates: GateList) -> tuple[Tensor, Tensor]:
        """The reduced states of one subgraph's qubits and of its pairs."""


class MeasuringEngine(GateEngine):
    """Tomography of each pair, on any backend and under its noise, shots and mitigation."""

    def run(self, gates: GateList) -> tuple[Tensor, Tensor]:
        qubits, program = gates.shape.qubits, self.backend.compile(gates.circuit(measured=True))
        values = run_circuit(program, gates.angles, torch.from_numpy(gates.measurements()))
        branches = torch.unflatten(values, 0, (len(gates.flips), -1))
        values = torch.tensordot(gates.chances, branches, 1)
        first, second = subspace(qubits).pairs.T
        chosen = torch.from_numpy(np.eye(3)[measuring_bases(qubits)])
        both = chosen[:, first, :, None] * chosen[:, second, None, :]
        bloch = (chosen * values[:, :qubits, None]).sum(0) / chosen.sum(0)
        joint = (both * values[:, qubits:, None, None]).sum(0) / both.sum(0)
        means = torch.nn.functional.pad(bloch, (1, 0), value=1.0)
        lower = torch.cat([bloch[first, :, None], joint], 2)
        pair_means = torch.cat([means[second, None], lower], 1)
        paulis = torch.from_numpy(_PAULIS)
        ones = torch.tensordot(means + 0j, paulis, 1) / 2
        twos = torch.einsum("pab,aij,bkl->pikjl", pair_means + 0j, paulis, paulis) / 4
        return ones, twos.reshape(-1, 4, 4)
