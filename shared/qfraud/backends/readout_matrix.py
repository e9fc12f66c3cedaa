"""The fast path: all gates after the encoding become one small matrix for each readout.

If no gate after the encoding reads the input, readout k of an encoded row x is xᵀ M_k x. A batch
then costs one matrix product, and its gradient depends on the rows only through the moments
G_k = Σ_b g_bk x_b x_bᵀ. So a backend goes through the gates once a step, whatever the batch size.
"""

from collections.abc import Callable

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Differentiated, Gradients, Program
from qfraud.backends.quadratic import add_moments, quadratic_forms
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats, chunks

# The real symmetric matrices M, (readouts, size, size), and a function that takes moments G of
# that shape to the gradient of Σ_k trace(G_k M_k) with respect to the weights.
ReadoutMatrices = tuple[Floats, Callable[[Floats], Floats]]
MatrixBuilder = Callable[[Floats], ReadoutMatrices]

_CHUNK_AMPLITUDES = 8192  # few enough to stay in the processor's cache


class ReadoutMatrixProgram(Program):
    """Evaluates the readout matrices that `build` computes from the weights."""

    def __init__(self, circuit: Circuit, encoding: Encoding, build: MatrixBuilder) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._build = build
        # With a power of two, all of a row's amplitudes would compete for one cache set.
        self._chunk_rows = max(_CHUNK_AMPLITUDES // encoding.size, 64) + 16

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        matrices, _ = self._build(weights)
        values = np.empty((len(inputs), len(matrices)))
        for rows in chunks(len(inputs), self._chunk_rows):
            quadratic_forms(matrices, self._encoding.states(inputs[rows]), values[rows])
        return values

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        encoding = self._encoding
        matrices, weight_gradient = self._build(weights)
        values = np.empty((len(inputs), len(matrices)))
        encoded = []
        for rows in chunks(len(inputs), self._chunk_rows):
            encoded.append((rows, states := encoding.states(inputs[rows])))
            quadratic_forms(matrices, states, values[rows])

        def pullback(grad_values: Floats) -> Gradients:
            grad_values = np.ascontiguousarray(grad_values).reshape(values.shape)
            moments = np.zeros(matrices.shape)
            grad_inputs = np.empty_like(inputs) if wrt_inputs else None
            for rows, states in encoded:
                add_moments(grad_values[rows], states, moments)
                if grad_inputs is not None:
                    factors = 2 * grad_values[rows].T.copy()
                    grad_states = np.einsum("kib,kb->ib", matrices @ states, factors)
                    grad_inputs[rows] = encoding.input_gradient(inputs[rows], states, grad_states)
            return weight_gradient(moments), grad_inputs

        return values, pullback


def readout_matrices(images: Floats, diagonals: Floats) -> tuple[Floats, Floats]:
    """M_k = Re(V† O_k V), and O_k V, from the body's image V of each encoded basis state.

    `images` holds V's real and imaginary parts: (2, 2**wires, size).
    """
    size = images.shape[2]
    measured = (diagonals[:, None, :, None] * images).reshape(len(diagonals), -1, size)
    return images.reshape(-1, size).T @ measured, measured
