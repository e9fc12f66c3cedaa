"""The gate list on `lightning.qubit`: a run for each branch of the channel."""

from typing import Any

import numpy as np
import pennylane as qml
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable

from qfraud.circuits.angles import AngleTable
from qfraud.circuits.qnode import to_operation
from qfraud.core.arrays import Complexes, Floats
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.gate_engine import GateEngine, GateList
from qfraud.models.qtgnn.subspace_engine import partial_traces


class LightningEngine(GateEngine):
    """Reads the state vector directly, in one run where tomography takes up to 27."""

    def run(self, gates: GateList) -> tuple[Tensor, Tensor]:
        space = subspace(gates.shape.qubits)
        ends: Tensor = _Run.apply(gates.angles, _Branches(gates))  # type: ignore[no-untyped-call]
        kets, bras = (ends * gates.chances)[None], ends[None]
        return (
            partial_traces(kets, bras, space.qubit_traces, space.qubits, 2)[0],
            partial_traces(kets, bras, space.pair_traces, len(space.pairs), 4)[0],
        )


class _Branches:
    def __init__(self, gates: GateList) -> None:
        circuit, angles = gates.circuit(measured=False), gates.angles.tolist()
        self._wires = range(circuit.wires)
        self._device = qml.device("lightning.qubit", wires=circuit.wires)
        self._places = np.array([circuit.mask(ones) for ones in subspace(circuit.wires).states])
        shared = [None if g.reads_input else to_operation(g, angles, None) for g in circuit.gates]
        self._operations = [
            [
                to_operation(gate, None, flips) if operation is None else operation
                for gate, operation in zip(circuit.gates, shared, strict=True)
            ]
            for flips in gates.flips
        ]
        self._angles = AngleTable(circuit, [gate.angle for gate in circuit.gates if gate.angle])

    def ends(self) -> Complexes:
        """The final amplitudes, (states of the subspace, branches)."""
        tapes = (qml.tape.QuantumScript(branch, [qml.state()]) for branch in self._operations)
        return np.stack([self._device.execute(tape)[self._places] for tape in tapes], 1)

    def gradient(self, ends: Complexes, grad_ends: Complexes) -> Floats:
        """A loss that ignores the global phase has the gradient of ⟨|λ⟩⟨ψ| + |ψ⟩⟨λ|⟩ / 2."""
        grad_angles, size = [], 1 << len(self._wires)
        rows, columns = np.meshgrid(self._places, self._places, indexing="ij")
        for operations, end, grad_end in zip(self._operations, ends.T, grad_ends.T, strict=True):
            half = np.outer(grad_end, end.conj()) / 2
            entries = (half + half.conj().T).ravel(), (rows.ravel(), columns.ravel())
            matrix = sparse.csr_matrix(entries, (size, size))
            observable = qml.SparseHamiltonian(matrix, self._wires)
            tape = qml.tape.QuantumScript(operations, [qml.expval(observable)])
            tape.trainable_params = list(range(len(self._angles.scales)))
            grad_angles.append(np.ravel(self._device.compute_derivatives(tape)))
        return self._angles.gradients(np.array(grad_angles))[0]


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, angles: Tensor, branches: _Branches) -> Tensor:
        ctx.branches, ctx.ends = branches, branches.ends()
        return torch.from_numpy(ctx.ends)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_ends: Tensor) -> Any:
        return torch.from_numpy(ctx.branches.gradient(ctx.ends, grad_ends.numpy(force=True))), None
