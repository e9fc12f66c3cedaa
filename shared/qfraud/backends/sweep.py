"""Gates applied to many state vectors at once, forwards and in the adjoint method's reverse.

A register is (2, 2**wires, columns): real and imaginary parts, with one state in each column.
Every gate is lowered to steps of one form, ψ → cos·ψ + sin·Qψ on the amplitudes whose control
bits are set, where Q is -i times a Pauli string for a rotation and the string itself otherwise.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from qfraud.arrays import Floats, Integers
from qfraud.circuits import Circuit, Gate, fixed
from qfraud.jit import kernel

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
        """Undo the gates on the states and on the loss's gradient by them, both in place.

        Returns the loss's gradient by `sources`.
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
    turn = np.empty((2, register.shape[2]))
    for step in range(len(table)):
        _set_turn(turn, table[step, _SOURCE], scales[step], sources)
        _step(register, table, step, turn)


@kernel
def _rewind(
    register: Floats, adjoint: Floats, table: Integers, scales: Floats, sources: Floats
) -> Floats:
    columns = register.shape[2]
    gradient = np.zeros(sources.shape)
    turn, slopes = np.empty((2, columns)), np.empty(columns)
    for step in range(len(table) - 1, -1, -1):
        source = table[step, _SOURCE]
        if source >= 0:
            _slopes(register, adjoint, table, step, slopes)
            for column in range(columns):
                place = column if sources.shape[1] > 1 else 0
                gradient[source, place] += 0.5 * scales[step] * slopes[column]
        _set_turn(turn, source, -scales[step], sources)
        _step(register, table, step, turn)
        _step(adjoint, table, step, turn)
    return gradient


@kernel
def _set_turn(turn: Floats, source: int, scale: float, sources: Floats) -> None:
    """Fill in each column's cosine and sine of half the angle."""
    cosine, sine = 0.0, 1.0
    for column in range(turn.shape[1]):
        if source != _NO_ANGLE and (column == 0 or sources.shape[1] > 1):
            half = 0.5 * scale * (sources[source, column] if source >= 0 else 1.0)
            cosine, sine = math.cos(half), math.sin(half)
        turn[0, column], turn[1, column] = cosine, sine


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
def _step(register: Floats, table: Integers, step: int, turn: Floats) -> None:
    controls, flips = table[step, _CONTROLS], table[step, _FLIPS]
    for i in range(register.shape[1]):
        j = i ^ flips
        if j < i or i & controls != controls:
            continue
        to_i_real, to_i_imag = _entry(table, step, j)
        if i == j:
            for column in range(register.shape[2]):
                real = turn[0, column] + turn[1, column] * to_i_real
                imag = turn[1, column] * to_i_imag
                a, b = register[0, i, column], register[1, i, column]
                register[0, i, column] = real * a - imag * b
                register[1, i, column] = real * b + imag * a
            continue
        to_j_real, to_j_imag = _entry(table, step, i)
        for column in range(register.shape[2]):
            cosine, sine = turn[0, column], turn[1, column]
            a, b = register[0, i, column], register[1, i, column]
            c, d = register[0, j, column], register[1, j, column]
            register[0, i, column] = cosine * a + sine * (to_i_real * c - to_i_imag * d)
            register[1, i, column] = cosine * b + sine * (to_i_real * d + to_i_imag * c)
            register[0, j, column] = cosine * c + sine * (to_j_real * a - to_j_imag * b)
            register[1, j, column] = cosine * d + sine * (to_j_real * b + to_j_imag * a)


@kernel
def _slopes(register: Floats, adjoint: Floats, table: Integers, step: int, slopes: Floats) -> None:
    """Re ⟨adjoint|Q|state⟩ for each column."""
    controls, flips = table[step, _CONTROLS], table[step, _FLIPS]
    slopes[:] = 0.0
    for i in range(register.shape[1]):
        if i & controls != controls:
            continue
        j = i ^ flips
        real, imag = _entry(table, step, j)
        for column in range(register.shape[2]):
            c, d = register[0, j, column], register[1, j, column]
            slopes[column] += adjoint[0, i, column] * (real * c - imag * d)
            slopes[column] += adjoint[1, i, column] * (real * d + imag * c)
