"""QTGNN's circuit for one subgraph in plain PennyLane, with none of the project's gate lists."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pennylane as qml
import torch

from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.engine import Convolution


@contextmanager
def double_precision():
    """PennyLane builds some gates' constants in torch's default type."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def random_subgraphs(rng, rows, qubits, layers=2, channel=True, density=0.4, spare=0):
    """Connected unless `density` is None; the last `spare` qubits hold no account."""
    space, live = subspace(qubits), np.arange(qubits) < qubits - spare
    edges = rng.random((rows, len(space.pairs))) < (density or 0.3)
    if density is not None:
        for qubit in range(1, qubits):
            edges[np.arange(rows), space.pair_numbers(rng.integers(qubit, size=rows), qubit)] = True
    edges &= live[space.pairs].all(axis=1)
    support = np.hstack([edges.any(axis=1, keepdims=True), np.tile(live, (rows, 1)), edges])
    start = (rng.normal(size=support.shape) + 1j * rng.normal(size=support.shape)) * support
    start /= np.linalg.norm(start, axis=1, keepdims=True)

    def angles(where):
        values = rng.normal(size=(rows, layers, where.shape[-1])) * where[..., None, :]
        return torch.tensor(values, requires_grad=True)

    flips = torch.tensor(rng.random((rows, layers, qubits)) / qubits, requires_grad=True)
    return Convolution(
        live=np.tile(live, (rows, 1)),
        edges=edges,
        start=torch.tensor(start, requires_grad=True),
        theta=angles(edges),
        phi=angles(live),
        psi=angles(edges[:, space.sides].all(axis=2)),
        flips=flips if channel else None,
    )


def basis_places(qubits):
    """Where each state of the subspace stands among all 2**qubits."""
    return [sum(1 << qubits - 1 - qubit for qubit in state) for state in subspace(qubits).states]


def apply_subgraph(work, row):
    """Queue the operations of `work`'s subgraph number `row`."""
    qubits = work.live.shape[1]
    space, wires = subspace(qubits), range(qubits)
    start = torch.zeros(1 << qubits, dtype=torch.complex128)
    start[basis_places(qubits)] = work.start[row]
    qml.StatePrep(start, wires)
    for layer in range(work.phi.shape[1]):
        for pair in np.flatnonzero(work.edges[row]):
            for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ):
                gate(2 * work.theta[row, layer, pair], space.pairs[pair].tolist())
        for qubit in wires:
            qml.RZ(2 * work.phi[row, layer, qubit], qubit)
        for triple in np.flatnonzero(work.edges[row, space.sides].all(axis=1)):
            qml.MultiRZ(2 * work.psi[row, layer, triple], space.triples[triple].tolist())
        if work.flips is not None:
            flips = work.flips[row, layer].detach().numpy()  # QubitChannel has no gradient
            kraus = [(1 - flips.sum()) ** 0.5 * np.eye(1 << qubits)]
            kraus += [flips[qubit] ** 0.5 * _z_matrix(qubit, qubits) for qubit in wires]
            qml.QubitChannel(kraus, wires)


@cache
def _z_matrix(qubit, qubits):
    return np.diag(1.0 - 2 * (np.arange(1 << qubits) >> qubits - 1 - qubit & 1))


def bloch_vectors(work, row, device):
    """(qubits, 3), with a backward pass that goes through the circuit once."""
    mixed, axes = device.name == "default.mixed", (qml.X, qml.Y, qml.Z)

    @qml.qnode(device, interface="torch", device_vjp=not mixed)
    def circuit():
        apply_subgraph(work, row)
        if mixed:  # there, `expval` has NaN gradients wherever a probability is 0
            return [qml.density_matrix(qubit) for qubit in device.wires]
        return [qml.expval(axis(qubit)) for qubit in device.wires for axis in axes]

    values = torch.stack(circuit())
    if not mixed:
        return values.reshape(-1, 3)
    paulis = torch.tensor(np.array([axis.compute_matrix() for axis in axes]))
    return torch.einsum("qij,aji->qa", values, paulis).real
