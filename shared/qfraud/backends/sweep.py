"""Gates applied to many state vectors at once, forwards and in the adjoint method's reverse.

A register is (2, 2**wires, columns): real and imaginary parts, with one state in each column.
Every gate is lowered to steps of one form, ψ → cos·ψ + sin·Qψ on the amplitudes whose control
bits are set, where Q is -i times a Pauli string for a rotation and the string itself otherwise.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from qfraud.circuits import Circuit, Gate, fixed
from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel, summing_kernel

# Each gate's letters, a wire each: "c" is a control.
_LETTERS = {
    **{f"{prefix}{axis}": axis for prefix in ("R", "Pauli") for axis in "XYZ"},
    **{f"CR{axis}": f"c{axis}" for axis in "XYZ"},
    **{f"Ising{axis}{axis}": axis * 2 for axis in "XYZ"},
    "CNOT": "cX",
    "CZ": "cZ",
    "Toffoli": "ccX",
}
_CONTROLS, _FLIPS, _SIGNS, _QUARTER_TURNS, _SOURCE = range(5)
_NO_ANGLE, _FIXED_ANGLE = -2, -1
_LONGEST_RUN = 128


class Sweep:
    """A run of gates whose angles all come from the weights, or all from the inputs.

    `sources` is then (weights, 1), or (inputs, columns) with an input row for each state.
    """

    def __init__(self, circuit: Circuit, gates: Sequence[Gate]) -> None:
        steps = [step for gate in gates for step in _lowered(gate)]
        self._table = np.array([_row(circuit, step) for step in steps], np.int64).reshape(-1, 5)
        self._scales = np.array([step.angle.scale if step.angle else 0.0 for step in steps], float)

    def __len__(self) -> int:
        return len(self._table)

    def apply(self, register: Floats, sources: Floats) -> None:
        _apply(register, self._table, self._scales, sources)

    def rewind(self, register: Floats, adjoint: Floats, sources: Floats) -> Floats:
        """Undo the gates, in place, on the states and on their gradient `adjoint`.

        Returns the gradient of `sources`.
        """
        return _rewind(register, adjoint, self._table, self._scales, sources)


def _lowered(gate: Gate) -> Iterator[Gate]:
    if gate.name == "Hadamard":
        yield Gate("PauliZ", gate.wires)
        yield Gate("RY", gate.wires, fixed(math.pi / 2))
    elif gate.name in ("SWAP", "CSWAP"):
        back = Gate("CNOT", (gate.wires[-1], gate.wires[-2]))
        yield from (back, Gate("CNOT" if gate.name == "SWAP" else "Toffoli", gate.wires), back)
    else:
        yield gate


def _row(circuit: Circuit, gate: Gate) -> list[int]:
    letters = "Z" * len(gate.wires) if gate.name == "MultiRZ" else _LETTERS[gate.name]

    def mask(wanted: str) -> int:
        pairs = zip(gate.wires, letters, strict=True)
        return circuit.mask(tuple(wire for wire, letter in pairs if letter in wanted))

    if gate.angle is None:
        quarter_turns, source = letters.count("Y"), _NO_ANGLE
    else:
        quarter_turns = letters.count("Y") + 3
        source = _FIXED_ANGLE if gate.angle.source == "fixed" else gate.angle.index
    return [mask("c"), mask("XY"), mask("YZ"), quarter_turns % 4, source]


@kernel
def _apply(register: Floats, table: Integers, scales: Floats, sources: Floats) -> None:
    amplitudes, columns = register.reshape(-1), register.shape[2]
    trig = np.empty((2, max(columns, _LONGEST_RUN)))
    for step in range(len(table)):
        span = _span(table, step, columns, sources)
        _set_cos_sin(trig, span * columns, table[step, _SOURCE], scales[step], sources)
        _step(amplitudes, columns, span, table, step, trig)


@kernel
def _rewind(
    register: Floats, adjoint: Floats, table: Integers, scales: Floats, sources: Floats
) -> Floats:
    amplitudes, adjoints, columns = register.reshape(-1), adjoint.reshape(-1), register.shape[2]
    gradient = np.zeros(sources.shape)
    trig = np.empty((2, max(columns, _LONGEST_RUN)))
    for step in range(len(table) - 1, -1, -1):
        source, span = table[step, _SOURCE], _span(table, step, columns, sources)
        if source >= 0:
            run = 1 if sources.shape[1] > 1 else span * columns
            for column in range(sources.shape[1]):
                overlap = _overlap(amplitudes, adjoints, columns, table, step, column, run)
                gradient[source, column] += 0.5 * scales[step] * overlap
        _set_cos_sin(trig, span * columns, source, -scales[step], sources)
        _step(amplitudes, columns, span, table, step, trig)
        _step(adjoints, columns, span, table, step, trig)
    return gradient


@kernel
def _span(table: Integers, step: int, columns: int, sources: Floats) -> int:
    """How many neighbouring amplitudes the step treats alike, so that one loop takes them all."""
    touched = table[step, _CONTROLS] | table[step, _FLIPS] | table[step, _SIGNS]
    span = 1
    while sources.shape[1] == 1 and not touched & span and 2 * span * columns <= _LONGEST_RUN:
        span *= 2
    return span


@kernel
def _set_cos_sin(trig: Floats, run: int, source: int, scale: float, sources: Floats) -> None:
    """Fill in the cosine and sine of half the angle, for each place in a run."""
    if source >= 0 and sources.shape[1] > 1:
        for place in range(run):
            half = 0.5 * scale * sources[source, place]
            trig[0, place], trig[1, place] = math.cos(half), math.sin(half)
        return
    half = 0.5 * scale * (sources[source, 0] if source >= 0 else 1.0)
    cosine, sine = (0.0, 1.0) if source == _NO_ANGLE else (math.cos(half), math.sin(half))
    for place in range(run):
        trig[0, place], trig[1, place] = cosine, sine


@kernel
def _entry(table: Integers, step: int, index: int) -> tuple[float, float]:
    """The one entry of Q in the column `index`: 1, i, -1 or -i."""
    bits = index & table[step, _SIGNS]
    for shift in (16, 8, 4, 2, 1):
        bits ^= bits >> shift
    quarter_turns = table[step, _QUARTER_TURNS] + 2 * (bits & 1)
    sign = 1.0 - (quarter_turns & 2)
    return (0.0, sign) if quarter_turns & 1 else (sign, 0.0)


@kernel
def _step(flat: Floats, columns: int, span: int, table: Integers, step: int, trig: Floats) -> None:
    """Q's entries are all real or all imaginary, so a step mixes real numbers two at a time."""
    controls, flips = table[step, _CONTROLS], table[step, _FLIPS]
    imaginary, run = len(flat) // 2, span * columns
    for i in range(0, imaginary // columns, span):
        j = i ^ flips
        if i & controls != controls:
            continue
        at_i, at_j = i * columns, j * columns
        to_i_real, to_i_imag = _entry(table, step, j)
        to_j_real, to_j_imag = _entry(table, step, i)
        if to_i_imag:
            _mix(flat, at_i, imaginary + at_j, -to_i_imag, to_j_imag, run, trig)
        elif i <= j:
            _mix(flat, at_i, at_j, to_i_real, to_j_real, run, trig)
            _mix(flat, imaginary + at_i, imaginary + at_j, to_i_real, to_j_real, run, trig)


@kernel
def _mix(flat: Floats, x: int, y: int, to_x: float, to_y: float, run: int, trig: Floats) -> None:
    # Unsigned indices spare the loop a test for negative ones, which would keep it scalar.
    at_x, at_y = np.uint64(x), np.uint64(y)
    for n in range(np.uint64(run)):
        cosine, sine, a, b = trig[0, n], trig[1, n], flat[at_x + n], flat[at_y + n]
        flat[at_x + n], flat[at_y + n] = cosine * a + sine * to_x * b, cosine * b + sine * to_y * a


@summing_kernel
def _overlap(
    flat: Floats, adjoint: Floats, columns: int, table: Integers, step: int, first: int, run: int
) -> float:
    """Re ⟨adjoint|Q|state⟩, summed over the `run` places that start at the column `first`."""
    controls, flips = table[step, _CONTROLS], table[step, _FLIPS]
    imaginary, total = len(flat) // 2, 0.0
    for i in range(0, imaginary // columns, max(run // columns, 1)):
        if i & controls != controls:
            continue
        real, imag = _entry(table, step, i ^ flips)
        at_i, at_j = i * columns + first, (i ^ flips) * columns + first
        i_real, i_imag = np.uint64(at_i), np.uint64(imaginary + at_i)
        j_real, j_imag = np.uint64(at_j), np.uint64(imaginary + at_j)
        for n in range(np.uint64(run)):
            c, d = flat[j_real + n], flat[j_imag + n]
            total += adjoint[i_real + n] * (real * c - imag * d)
            total += adjoint[i_imag + n] * (real * d + imag * c)
    return total
