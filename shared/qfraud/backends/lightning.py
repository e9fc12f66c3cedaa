"""The `lightning.qubit` backend: PennyLane's device applies every gate and differentiates it.

With readout matrices, a training step takes two device runs. Extra wires, which no gate touches,
index the columns of a matrix, so one state vector carries all of them through the circuit.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
from scipy import sparse

from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Backend, Differentiated, Gradients, Program
from qfraud.backends.readout_matrix import ReadoutMatrices, ReadoutMatrixProgram, readout_matrices
from qfraud.circuits import Circuit, Gate
from qfraud.circuits.angles import AngleTable
from qfraud.circuits.qnode import to_operation
from qfraud.core.arrays import Complexes, Floats

_MAX_MATRIX_AMPLITUDES = 1 << 16


class LightningBackend(Backend):
    """Runs noiseless circuits on lightning.qubit, with its adjoint method for gradients."""

    def compile(self, circuit: Circuit) -> Program:
        encoding = Encoding(circuit)
        if encoding.body_is_data_free and encoding.size << circuit.wires <= _MAX_MATRIX_AMPLITUDES:
            return ReadoutMatrixProgram(circuit, encoding, _DeviceMatrices(circuit, encoding))
        return _RowByRow(circuit, encoding)


class _Device:
    """Runs operations on the columns of a (2**wires, columns) matrix; columns is a power of 2."""

    def __init__(self, wires: int, columns: int) -> None:
        self._wires = range(wires + columns.bit_length() - 1)
        self._device = qml.device("lightning.qubit", wires=len(self._wires))

    def evolve(self, start: Complexes, operations: list[Any]) -> Complexes:
        length = np.linalg.norm(start)
        if length == 0:
            return start
        tape = self._tape(start / length, operations, qml.state())
        return np.asarray(self._device.execute(tape).reshape(start.shape) * length)

    def grad_angles(
        self, start: Complexes, operations: list[Any], diagonal: Floats, wanted: list[int]
    ) -> Floats:
        """The gradient of ⟨end|diagonal|end⟩ with respect to the angles at the places `wanted`."""
        length = np.linalg.norm(start)
        if length == 0 or not wanted:
            return np.zeros(len(wanted))
        places = np.arange(diagonal.size + 1)
        matrix = sparse.csr_matrix((diagonal.ravel(), places[:-1], places), dtype=complex)
        observable = qml.SparseHamiltonian(matrix, self._wires)
        tape = self._tape(start / length, operations, qml.expval(observable))
        tape.trainable_params = [1 + angle for angle in wanted]  # the start state is parameter 0
        return np.asarray(np.ravel(self._device.compute_derivatives(tape)) * length**2)

    def _tape(self, start: Complexes, operations: list[Any], measurement: Any) -> Any:
        preparation = qml.StatePrep(start.ravel(), self._wires, validate_norm=False)
        return qml.tape.QuantumScript([preparation, *operations], [measurement])


def _variable_angles(circuit: Circuit, gates: Sequence[Gate]) -> tuple[list[int], AngleTable]:
    """The angles of `gates` that are not fixed: their places among all angles, and their table."""
    angles = [gate.angle for gate in gates if gate.angle is not None]
    places = [place for place, angle in enumerate(angles) if angle.source != "fixed"]
    return places, AngleTable(circuit, [angles[place] for place in places])


class _DeviceMatrices:
    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        self._body = encoding.body
        self._constant = {
            place: to_operation(gate, None, None)
            for place, gate in enumerate(self._body)
            if gate.angle is None
        }
        self._places, self._angles = _variable_angles(circuit, self._body)
        self._basis = _as_complex(encoding.embed(np.eye(encoding.size)))
        self._diagonals = circuit.readout_diagonals()
        self._slots = 1 << (len(circuit.readouts) - 1).bit_length()
        self._forward = _Device(circuit.wires, encoding.size)
        self._backward = _Device(circuit.wires, encoding.size * self._slots)

    def __call__(self, weights: Floats) -> ReadoutMatrices:
        angles = weights.tolist()
        operations = [
            self._constant[place] if gate.angle is None else to_operation(gate, angles, None)
            for place, gate in enumerate(self._body)
        ]
        images = self._forward.evolve(self._basis, operations)
        matrices, _ = readout_matrices(np.stack([images.real, images.imag]), self._diagonals)
        return matrices, lambda moments: self._gradient(operations, moments)

    def _gradient(self, operations: list[Any], moments: Floats) -> Floats:
        # Each moment is a signed mixture of its eigenvectors. They become the columns, and the
        # observable gives each column its readout and its sign.
        eigenvalues, vectors = np.linalg.eigh(moments)
        readouts, size = eigenvalues.shape
        start = np.zeros((len(self._basis), self._slots, size), complex)
        columns = self._basis @ (vectors * abs(eigenvalues[:, None]) ** 0.5)
        start[:, :readouts] = columns.swapaxes(0, 1)
        diagonal = np.zeros(start.shape)
        diagonal[:, :readouts] = self._diagonals.T[:, :, None] * np.sign(eigenvalues)
        grad_angles = self._backward.grad_angles(start, operations, diagonal, self._places)
        return self._angles.gradients(grad_angles[None])[0]


class _RowByRow(Program):
    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._device = _Device(circuit.wires, 1)
        self._diagonals = circuit.readout_diagonals()
        self._places, self._angles = _variable_angles(circuit, encoding.body)

    def _prepare(self, weights: Floats, row: Floats) -> tuple[Floats, Complexes, list[Any]]:
        state = self._encoding.states(row[None])
        operations = [to_operation(gate, weights, row) for gate in self._encoding.body]
        return state, _as_complex(self._encoding.embed(state)), operations

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        values = np.empty((len(inputs), len(self._diagonals)))
        for place, row in enumerate(inputs):
            _, start, operations = self._prepare(weights, row)
            values[place] = self._diagonals @ abs(self._device.evolve(start, operations)[:, 0]) ** 2
        return values

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        weights = weights.copy()

        def pullback(grad_values: Floats) -> Gradients:
            grad_weights, grad_inputs = np.zeros_like(weights), np.zeros_like(inputs)
            for place, row in enumerate(inputs):
                state, start, operations = self._prepare(weights, row)
                diagonal = grad_values[place] @ self._diagonals
                grad_angles = self._device.grad_angles(start, operations, diagonal, self._places)
                grad_row, grad_direct = self._angles.gradients(grad_angles[None])
                grad_weights += grad_row
                if wrt_inputs:
                    end = self._device.evolve(start, operations)
                    undo = [to_operation(g.inverse(), weights, row) for g in self._encoding.body]
                    adjoint = self._device.evolve(2 * diagonal[:, None] * end, undo[::-1])
                    grad_state = self._encoding.project(np.stack([adjoint.real, adjoint.imag]))
                    grad_encoded = self._encoding.input_gradient(row[None], state, grad_state)
                    grad_inputs[place] = grad_direct[0] + grad_encoded[0]
            return grad_weights, grad_inputs if wrt_inputs else None

        return self._run(weights, inputs), pullback


def _as_complex(register: Floats) -> Complexes:
    return np.asarray(register[0] + 1j * register[1])
