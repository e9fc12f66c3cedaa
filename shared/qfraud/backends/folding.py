"""The fast path: a circuit's body, folded into one small matrix for each readout.

If no gate after the encoding reads the input, readout k of an encoded row x is xᵀ M_k x. A batch
then costs one matrix product, and its gradient depends on the rows only through the moments
G_k = Σ_b g_bk x_b x_bᵀ. So a backend goes through the gates once a step, whatever the batch size.
"""

from collections.abc import Callable

import numpy as np

from qfraud.arrays import Floats
from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Program, Pullback
from qfraud.circuits import Circuit
from qfraud.jit import kernel

# From the weights to the real symmetric matrices M, (readouts, size, size), and to a function
# that takes moments G of the same shape to the gradient of Σ_k trace(G_k M_k) by the weights.
Fold = Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]

# A tile's states and their products stay in the processor's cache. The row count is no power of
# two, or all of a row's amplitudes would compete for one cache set.
_TILE_ROWS = 504


class FoldedProgram(Program):
    def __init__(self, circuit: Circuit, encoding: Encoding, fold: Fold) -> None:
        super().__init__(circuit)
        self._encoding = encoding
        self._fold = fold

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        matrices, _ = self._fold(weights)
        stacked = matrices.reshape(-1, self._encoding.size)
        values = np.empty((len(inputs), len(matrices)))
        for tile in _tiles(len(inputs)):
            states = self._encoding.states(inputs[tile])
            _overlaps(states, stacked @ states, values[tile])
        return values

    def _differentiate(
        self, weights: Floats, inputs: Floats, by_inputs: bool
    ) -> tuple[Floats, Pullback]:
        encoding = self._encoding
        matrices, weight_gradient = self._fold(weights)
        stacked = matrices.reshape(-1, encoding.size)
        values = np.empty((len(inputs), len(matrices)))
        tiles = [(tile, encoding.states(inputs[tile])) for tile in _tiles(len(inputs))]
        for tile, states in tiles:
            _overlaps(states, stacked @ states, values[tile])

        def pullback(by_values: Floats) -> tuple[Floats, Floats | None]:
            by_values = np.ascontiguousarray(by_values).reshape(values.shape)
            moments = np.zeros(stacked.shape)
            input_gradient = np.empty_like(inputs) if by_inputs else None
            for tile, states in tiles:
                weighted = _weighted(states, by_values[tile])
                moments += weighted @ states.T
                if input_gradient is not None:
                    by_states = 2 * stacked.T @ weighted
                    input_gradient[tile] = encoding.input_gradient(inputs[tile], states, by_states)
            return weight_gradient(moments.reshape(matrices.shape)), input_gradient

        return values, pullback


def readout_matrices(images: Floats, diagonals: Floats) -> tuple[Floats, Floats]:
    """M_k = Re(V† O_k V), and O_k V, from the body's image V of each encoded basis state.

    `images` holds V's real and imaginary parts: (2, 2**wires, size).
    """
    size = images.shape[2]
    measured = (diagonals[:, None, :, None] * images).reshape(len(diagonals), -1, size)
    return images.reshape(-1, size).T @ measured, measured


def _tiles(rows: int) -> list[slice]:
    return [slice(start, start + _TILE_ROWS) for start in range(0, rows, _TILE_ROWS)]


@kernel
def _overlaps(states: Floats, products: Floats, values: Floats) -> None:
    size, rows = states.shape
    sums = np.empty(rows)
    for readout in range(values.shape[1]):
        sums[:] = 0.0
        for i in range(size):
            for row in range(rows):
                sums[row] += states[i, row] * products[readout * size + i, row]
        for row in range(rows):
            values[row, readout] = sums[row]


@kernel
def _weighted(states: Floats, by_values: Floats) -> Floats:
    """The states times each readout's factor for each row: (readouts * size, rows)."""
    size, rows = states.shape
    weighted = np.empty((by_values.shape[1] * size, rows))
    factors = np.empty(rows)
    for readout in range(by_values.shape[1]):
        for row in range(rows):
            factors[row] = by_values[row, readout]
        for i in range(size):
            for row in range(rows):
                weighted[readout * size + i, row] = states[i, row] * factors[row]
    return weighted
