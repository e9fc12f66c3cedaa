"""Circuits without readout matrices: those that re-upload their data, and wide ones."""

from itertools import groupby

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Differentiated, Gradients, Program
from qfraud.backends.sweep import Sweep
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats, chunks

_CHUNK_AMPLITUDES = 1 << 14  # small enough for the processor's cache
_MAX_BLOCK_WIRES = 6


class _UnitaryBlock:
    """A `Sweep` at fixed weights, as one real matrix on stacked real and imaginary parts."""

    def __init__(self, sweep: Sweep, size: int, sources: Floats) -> None:
        self._sweep = sweep
        self._unitary = np.stack([np.eye(size), np.zeros((size, size))])
        sweep.apply(self._unitary, sources)
        real, imag = self._unitary
        self._matrix = np.block([[real, -imag], [imag, real]])

    def apply(self, register: Floats, sources: Floats) -> None:
        stacked = register.reshape(len(self._matrix), -1)
        stacked[:] = self._matrix @ stacked

    def rewind(self, register: Floats, adjoint: Floats, sources: Floats) -> Floats:
        size = register.shape[1]
        states, adjoints = register.reshape(2 * size, -1), adjoint.reshape(2 * size, -1)
        states[:] = self._matrix.T @ states
        outer = (adjoints @ states.T).reshape(2, size, 2, size)
        adjoints[:] = self._matrix.T @ adjoints
        grad_unitary = np.stack([outer[0, :, 0] + outer[1, :, 1], outer[1, :, 0] - outer[0, :, 1]])
        return self._sweep.rewind(self._unitary.copy(), grad_unitary, sources)


_Stages = list[tuple[bool, Sweep | _UnitaryBlock]]  # True if the stage reads the input


class StateVectorProgram(Program):
    """Applies the gates to each row's state vector.

    Where it is faster, a run of gates that reads no input is first multiplied into one unitary.
    """

    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._diagonals = circuit.readout_diagonals()
        runs = groupby(encoding.body, key=lambda gate: gate.reads_input)
        self._sweeps = [(reads_input, Sweep(circuit, list(run))) for reads_input, run in runs]
        self._chunk_rows = max(_CHUNK_AMPLITUDES >> circuit.wires, 16 if circuit.wires <= 16 else 1)

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        stages = self._stages(weights, len(inputs))
        values = np.empty((len(inputs), len(self._diagonals)))
        for chunk in chunks(len(inputs), self._chunk_rows):
            _, register = self._evolve(stages, weights, inputs[chunk])
            values[chunk] = (self._diagonals @ (register**2).sum(axis=0)).T
        return values

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        weights = weights.copy()

        # The states are recomputed, because those of a wide batch would not fit in memory.
        def pullback(grad_values: Floats) -> Gradients:
            stages = self._stages(weights, len(inputs))
            grad_weights, grad_inputs = np.zeros_like(weights), np.zeros_like(inputs)
            for chunk in chunks(len(inputs), self._chunk_rows):
                rows = inputs[chunk]
                states, register = self._evolve(stages, weights, rows)
                adjoint = 2 * register * (self._diagonals.T @ grad_values[chunk].T)
                for reads_input, stage in reversed(stages):
                    if reads_input:
                        grad_inputs[chunk] += stage.rewind(register, adjoint, rows.T.copy()).T
                    else:
                        grad_weights += stage.rewind(register, adjoint, weights[:, None])[:, 0]
                grad_states = self._encoding.project(adjoint)
                grad_inputs[chunk] += self._encoding.input_gradient(rows, states, grad_states)
            return grad_weights, grad_inputs if wrt_inputs else None

        return self._run(weights, inputs), pullback

    def _stages(self, weights: Floats, rows: int) -> _Stages:
        size = 1 << self.circuit.wires
        use_blocks = self.circuit.wires <= _MAX_BLOCK_WIRES and rows >= 4 * size
        return [
            (False, _UnitaryBlock(sweep, size, weights[:, None]))
            if use_blocks and not reads_input and 2 * len(sweep) > size
            else (reads_input, sweep)
            for reads_input, sweep in self._sweeps
        ]

    def _evolve(self, stages: _Stages, weights: Floats, rows: Floats) -> tuple[Floats, Floats]:
        states = self._encoding.states(rows)
        register = self._encoding.embed(states)
        for reads_input, stage in stages:
            stage.apply(register, rows.T.copy() if reads_input else weights[:, None])
        return states, register
