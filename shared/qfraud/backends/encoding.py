"""The start of a circuit, where rows become states.

Both encodings give real amplitudes times phases that do not depend on the row. The phases move
into the rest of the circuit, so all the work that grows with the batch is on real numbers.
States are (amplitudes, rows), so that the loops over rows use SIMD instructions.
"""

import math

import numpy as np

from qfraud.circuits import Circuit, Gate
from qfraud.core.arrays import Floats
from qfraud.core.jit import kernel


class Encoding:
    """Splits a circuit into its encoding and its `body`, the gates that follow.

    Amplitude i of an encoded row stands at index `places[i]` of the whole register, with the
    factor `phases[i]`.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._by_amplitude = circuit.amplitude_wires > 0
        rotations = [] if self._by_amplitude else _leading_input_rotations(circuit.gates)
        self.body = circuit.gates[len(rotations) :]
        self.wires = tuple(g.wires[0] for g in rotations) or tuple(range(circuit.amplitude_wires))
        self.size = 1 << len(self.wires)
        self._columns = np.array([gate.angle.index for gate in rotations if gate.angle], np.int64)
        self._scales = np.array([gate.angle.scale for gate in rotations if gate.angle], np.float64)

        bits = np.arange(self.size)[:, None] >> np.arange(len(self.wires))[::-1] & 1
        self.places = bits @ np.array([circuit.mask((wire,)) for wire in self.wires], np.int64)
        # RX(x)|0⟩ is RY(x)|0⟩ with a factor of -i on |1⟩.
        quarter_turns = bits[:, [gate.name == "RX" for gate in rotations] or slice(0)].sum(axis=1)
        self.phases = np.array([1, -1j, -1, 1j])[quarter_turns % 4]
        self._register_size = 1 << circuit.wires

    @property
    def body_is_data_free(self) -> bool:
        return not any(gate.reads_input for gate in self.body)

    def states(self, inputs: Floats) -> Floats:
        if self._by_amplitude:
            return _normalised(inputs, self.size)[0]
        return _product_states(inputs, self._columns, self._scales)

    def input_gradient(self, inputs: Floats, states: Floats, grad_states: Floats) -> Floats:
        """The gradient of the inputs, given the gradient of their encoded states."""
        if not self._by_amplitude:
            width = inputs.shape[1]
            return _rotation_gradient(states, grad_states, self._columns, self._scales, width)
        across = grad_states - states * (states * grad_states).sum(axis=0)
        gradient = np.zeros_like(inputs)
        gradient[:, : self.size] = (across * _normalised(inputs, self.size)[1]).T
        return gradient

    def embed(self, states: Floats) -> Floats:
        """The real and imaginary parts of the whole register: (2, 2**wires, rows)."""
        register = np.zeros((2, self._register_size, states.shape[1]))
        register[0, self.places] = self.phases.real[:, None] * states
        register[1, self.places] = self.phases.imag[:, None] * states
        return register

    def project(self, register: Floats) -> Floats:
        """The transpose of `embed`."""
        real, imaginary = register[:, self.places]
        return np.asarray(self.phases.real[:, None] * real + self.phases.imag[:, None] * imaginary)


def _leading_input_rotations(gates: tuple[Gate, ...]) -> list[Gate]:
    rotations: dict[int, Gate] = {}
    for gate in gates:
        if not gate.reads_input or gate.name not in ("RX", "RY") or gate.wires[0] in rotations:
            break
        rotations[gate.wires[0]] = gate
    return list(rotations.values())


@kernel
def _normalised(inputs: Floats, size: int) -> tuple[Floats, Floats]:
    """Unit vectors, and each row's 1/norm. NaN and infinity count as 0; all zeros give |0⟩."""
    rows = len(inputs)
    states = np.empty((size, rows))
    factors = np.zeros(rows)
    for i in range(0, size, 2):
        for row in range(rows):
            first, second = inputs[row, i], inputs[row, i + 1]
            states[i, row], states[i + 1, row] = first, second
            factors[row] += first * first + second * second
    shrinks = np.ones(rows)
    for row in range(rows):
        if not 1e-200 < factors[row] < 1e200:
            factors[row], shrinks[row] = _rescale(states, row)
    for row in range(rows):
        factors[row] = 1.0 / math.sqrt(factors[row])
        shrinks[row] *= factors[row]
    for i in range(size):
        for row in range(rows):
            states[i, row] *= factors[row]
    return states, shrinks


@kernel
def _rescale(states: Floats, row: int) -> tuple[float, float]:
    """Rescale a row whose squared norm is out of range. Returns the new one, and the factor."""
    largest = 0.0
    for i in range(len(states)):
        if not math.isfinite(states[i, row]):
            states[i, row] = 0.0
        largest = max(largest, abs(states[i, row]))
    if largest == 0.0:
        states[0, row] = 1.0
        return 1.0, 0.0
    square = 0.0
    for i in range(len(states)):
        states[i, row] /= largest
        square += states[i, row] * states[i, row]
    return square, min(1.0 / largest, 1e300)


# Taylor series, highest term first. On [-π/2, π/2] they are exact to the last bit or two.
_SINE = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1)])
_COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1)])
_PI_HEAD = float(np.float32(math.pi))
_PI_TAIL = (math.pi - _PI_HEAD) + math.sin(math.pi)


@kernel
def _product_states(inputs: Floats, columns: np.ndarray, scales: Floats) -> Floats:
    """RY(x)|0⟩ on each wire, up to a sign for each row, which no readout sees.

    The C library's sine takes one number at a time, and would be most of the cost of scoring.
    """
    rows = len(inputs)
    states = np.empty((1 << len(columns), rows))
    for row in range(rows):
        states[0, row] = 1.0
    cosines, sines = np.empty(rows), np.empty(rows)
    for done in range(len(columns)):
        wire = len(columns) - 1 - done
        column, half_scale = columns[wire], 0.5 * scales[wire]
        for row in range(rows):
            sines[row] = half_scale * inputs[row, column]
        for row in range(rows):
            half_turns = np.rint(sines[row] * (1.0 / math.pi))
            angle = sines[row] - half_turns * _PI_HEAD - half_turns * _PI_TAIL
            # Past 1e16 an angle has no digits left, but its state must still have length 1.
            angle = 0.0 if abs(angle) > 1.6 else angle
            square, sine, cosine = angle * angle, 0.0, 0.0
            for term in range(len(_SINE)):
                sine = sine * square + _SINE[term]
                cosine = cosine * square + _COSINE[term]
            sines[row], cosines[row] = sine * angle, cosine
        for low in range(1 << done):
            high = low + (1 << done)
            for row in range(rows):
                states[high, row] = states[low, row] * sines[row]
            for row in range(rows):
                states[low, row] *= cosines[row]
    return states


@kernel
def _rotation_gradient(
    states: Floats, grad_states: Floats, columns: np.ndarray, scales: Floats, width: int
) -> Floats:
    size, rows = states.shape
    gradient = np.zeros((rows, width))
    sums = np.empty(rows)
    for wire in range(len(columns)):
        bit = size >> (wire + 1)
        sums[:] = 0.0
        for i in range(size):
            factor = (0.5 if i & bit else -0.5) * scales[wire]
            for row in range(rows):
                sums[row] += factor * grad_states[i, row] * states[i ^ bit, row]
        for row in range(rows):
            gradient[row, columns[wire]] += sums[row]
    return gradient
