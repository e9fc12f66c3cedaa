"""The fast path: a circuit's body, folded into one small matrix for each readout.

If no gate after the encoding reads the input, readout k of an encoded row x is xᵀ M_k x. A batch
then costs one matrix product, and its gradient depends on the rows only through the moments
G_k = Σ_b g_bk x_b x_bᵀ. So a backend goes through the gates once a step, whatever the batch size.
"""

from collections.abc import Callable

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Program, Pullback
from qfraud.backends.quadratic import add_moments, quadratic_forms
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats, chunks

# From the weights to the real symmetric matrices M, (readouts, size, size), and to a function
# that takes moments G of the same shape to the gradient of Σ_k trace(G_k M_k) by the weights.
Fold = Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]

_TILE_AMPLITUDES = 8192  # few enough to stay in the processor's cache


class FoldedProgram(Program):
    def __init__(self, circuit: Circuit, encoding: Encoding, fold: Fold) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._fold = fold
        # No power of two, or all of a row's amplitudes would compete for one cache set.
        self._tile_rows = max(_TILE_AMPLITUDES // encoding.size, 64) + 16

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        matrices, _ = self._fold(weights)
        values = np.empty((len(inputs), len(matrices)))
        for tile in chunks(len(inputs), self._tile_rows):
            quadratic_forms(matrices, self._encoding.states(inputs[tile]), values[tile])
        return values

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        encoding = self._encoding
        matrices, weight_gradient = self._fold(weights)
        values = np.empty((len(inputs), len(matrices)))
        encoded = []
        for tile in chunks(len(inputs), self._tile_rows):
            encoded.append((tile, states := encoding.states(inputs[tile])))
            quadratic_forms(matrices, states, values[tile])

        def pullback(grad_values: Floats) -> tuple[Floats, Floats | None]:
            grad_values = np.ascontiguousarray(grad_values).reshape(values.shape)
            moments = np.zeros(matrices.shape)
            input_gradient = np.empty_like(inputs) if wrt_inputs else None
            for tile, states in encoded:
                add_moments(grad_values[tile], states, moments)
                if input_gradient is not None:
                    by_states = np.einsum(
                        "kib,kb->ib", matrices @ states, 2 * grad_values[tile].T.copy()
                    )
                    input_gradient[tile] = encoding.input_gradient(inputs[tile], states, by_states)
            return weight_gradient(moments), input_gradient

        return values, pullback


def readout_matrices(images: Floats, diagonals: Floats) -> tuple[Floats, Floats]:
    """M_k = Re(V† O_k V), and O_k V, from the body's image V of each encoded basis state.

    `images` holds V's real and imaginary parts: (2, 2**wires, size).
    """
    size = images.shape[2]
    measured = (diagonals[:, None, :, None] * images).reshape(len(diagonals), -1, size)
    return images.reshape(-1, size).T @ measured, measured
