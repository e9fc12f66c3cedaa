"""The `lightning.qubit` backend: PennyLane's device applies every gate and differentiates it.

A circuit that folds takes two device runs a step. Extra wires, which no gate touches, index the
columns of a matrix, so one state vector carries all of them through the circuit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from scipy import sparse

from qfraud.backends.encoding import Encoding
from qfraud.backends.folding import FoldedProgram, readout_matrices
from qfraud.backends.program import Backend, Program, Pullback
from qfraud.circuits import Circuit, Gate
from qfraud.circuits.qnode import to_operation
from qfraud.core.arrays import Complexes, Floats

_MAX_FOLDED_AMPLITUDES = 1 << 16


class LightningBackend(Backend):
    def compile(self, circuit: Circuit) -> Program:
        encoding = Encoding(circuit)
        if encoding.body_is_data_free and encoding.size << circuit.wires <= _MAX_FOLDED_AMPLITUDES:
            return FoldedProgram(circuit, encoding, _DeviceFold(circuit, encoding))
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
        end: Complexes = self._device.execute(tape).reshape(start.shape) * length
        return end

    def slopes(
        self, start: Complexes, operations: list[Any], diagonal: Floats, wanted: list[int]
    ) -> Floats:
        """The derivative of ⟨end|diagonal|end⟩ by the `wanted` ones of the operations' angles."""
        length = np.linalg.norm(start)
        if length == 0 or not wanted:
            return np.zeros(len(wanted))
        places = np.arange(diagonal.size + 1)
        matrix = sparse.csr_matrix((diagonal.ravel(), places[:-1], places), dtype=complex)
        observable = qml.SparseHamiltonian(matrix, self._wires)
        tape = self._tape(start / length, operations, qml.expval(observable))
        tape.trainable_params = [1 + angle for angle in wanted]  # the start state is parameter 0
        slopes: Floats = np.ravel(self._device.compute_derivatives(tape)) * length**2
        return slopes

    def _tape(self, start: Complexes, operations: list[Any], measurement: Any) -> Any:
        preparation = qml.StatePrep(start.ravel(), self._wires, validate_norm=False)
        return qml.tape.QuantumScript([preparation, *operations], [measurement])


class _Angles:
    """The angles of a gate list that come from one source, by their place among all its angles."""

    def __init__(self, gates: Sequence[Gate], source: str, count: int) -> None:
        angles = [gate.angle for gate in gates if gate.angle is not None]
        self.places = [place for place, angle in enumerate(angles) if angle.source == source]
        self._indices = np.array([angles[place].index for place in self.places], np.int64)
        self._scales = np.array([angles[place].scale for place in self.places])
        self._count = count

    def gradient(self, slopes: Floats) -> Floats:
        return np.bincount(self._indices, self._scales * slopes, self._count).astype(np.float64)


class _DeviceFold:
    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        self._body = encoding.body
        self._constant = {
            place: to_operation(gate, None, None)
            for place, gate in enumerate(self._body)
            if gate.angle is None
        }
        self._weights = _Angles(self._body, "weight", circuit.weight_count)
        self._basis = _as_complex(encoding.embed(np.eye(encoding.size)))
        self._diagonals = circuit.readout_diagonals()
        self._slots = 1 << (len(circuit.readouts) - 1).bit_length()
        self._forward = _Device(circuit.wires, encoding.size)
        self._backward = _Device(circuit.wires, encoding.size * self._slots)

    def __call__(self, weights: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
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
        shares, vectors = np.linalg.eigh(moments)
        readouts, size = shares.shape
        start = np.zeros((len(self._basis), self._slots, size), complex)
        start[:, :readouts] = (self._basis @ (vectors * abs(shares[:, None]) ** 0.5)).swapaxes(0, 1)
        diagonal = np.zeros(start.shape)
        diagonal[:, :readouts] = self._diagonals.T[:, :, None] * np.sign(shares)
        slopes = self._backward.slopes(start, operations, diagonal, self._weights.places)
        return self._weights.gradient(slopes)


class _RowByRow(Program):
    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._device = _Device(circuit.wires, 1)
        self._diagonals = circuit.readout_diagonals()
        self._weights = _Angles(encoding.body, "weight", circuit.weight_count)
        self._inputs = _Angles(encoding.body, "input", circuit.input_count)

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

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        weights = weights.copy()
        wanted = sorted(self._weights.places + self._inputs.places)

        def pullback(grad_values: Floats) -> tuple[Floats, Floats | None]:
            weight_gradient, input_gradient = np.zeros_like(weights), np.zeros_like(inputs)
            slopes = np.zeros(len(self._encoding.body))
            for place, row in enumerate(inputs):
                state, start, operations = self._prepare(weights, row)
                diagonal = grad_values[place] @ self._diagonals
                slopes[wanted] = self._device.slopes(start, operations, diagonal, wanted)
                weight_gradient += self._weights.gradient(slopes[self._weights.places])
                if wrt_inputs:
                    end = self._device.evolve(start, operations)
                    undo = [to_operation(g.inverse(), weights, row) for g in self._encoding.body]
                    adjoint = self._device.evolve(2 * diagonal[:, None] * end, undo[::-1])
                    by_state = self._encoding.project(np.stack([adjoint.real, adjoint.imag]))
                    input_gradient[place] = (
                        self._inputs.gradient(slopes[self._inputs.places])
                        + self._encoding.input_gradient(row[None], state, by_state)[0]
                    )
            return weight_gradient, input_gradient if wrt_inputs else None

        return self._run(weights, inputs), pullback


def _as_complex(register: Floats) -> Complexes:
    columns: Complexes = register[0] + 1j * register[1]
    return columns
