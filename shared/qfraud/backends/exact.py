"""The `exact` backend: this project's own simulator, in double precision."""

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.exact_noise import noisy_program
from qfraud.backends.program import Backend, Differentiated, Program
from qfraud.backends.readout_matrix import ReadoutMatrices, ReadoutMatrixProgram, readout_matrices
from qfraud.backends.statevector import StateVectorProgram
from qfraud.backends.sweep import Sweep
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats

_MAX_MATRIX_WIRES = 9  # encoded wires; past this, the matrices cost more than the gates
_MAX_MATRIX_AMPLITUDES = 1 << 20


class ExactBackend(Backend):
    """Simulates state vectors, or density matrices if there is noise."""

    def compile(self, circuit: Circuit) -> Program:
        if self.choice.is_noisy:
            return noisy_program(circuit, self.choice.channel_noise)
        encoding = Encoding(circuit)
        if (
            encoding.body_is_data_free
            and len(encoding.wires) <= _MAX_MATRIX_WIRES
            and encoding.size << circuit.wires <= _MAX_MATRIX_AMPLITUDES
        ):
            return _CheaperOfTwo(circuit, encoding)
        return StateVectorProgram(circuit, encoding)


class _CheaperOfTwo(Program):
    """The matrices cost one state for each encoded amplitude, so small batches run directly."""

    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        super().__init__(circuit)
        self._matrices = ReadoutMatrixProgram(circuit, encoding, _SweptMatrices(circuit, encoding))
        self._swept = StateVectorProgram(circuit, encoding)
        self._min_rows = encoding.size // 2 if encoding.size > 32 else 0

    def _choose(self, inputs: Floats) -> Program:
        return self._matrices if len(inputs) >= self._min_rows else self._swept

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return self._choose(inputs)._run(weights, inputs)

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        return self._choose(inputs)._differentiate(weights, inputs, wrt_inputs)


class _SweptMatrices:
    def __init__(self, circuit: Circuit, encoding: Encoding) -> None:
        self._sweep = Sweep(circuit, encoding.body)
        self._basis = encoding.embed(np.eye(encoding.size))
        self._diagonals = circuit.readout_diagonals()

    def __call__(self, weights: Floats) -> ReadoutMatrices:
        sources = weights[:, None].copy()
        images = self._basis.copy()
        self._sweep.apply(images, sources)
        matrices, measured = readout_matrices(images, self._diagonals)

        def gradient(moments: Floats) -> Floats:
            half_adjoint = (measured @ moments).sum(axis=0).reshape(images.shape)
            return 2 * self._sweep.rewind(images.copy(), half_adjoint, sources)[:, 0]

        return matrices, gradient
