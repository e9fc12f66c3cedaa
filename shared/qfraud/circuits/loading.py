"""Amplitude encoding as gates, for devices that cannot simply be given a state.

Wire k is rotated by an angle that depends on the wires before it, as in "Transformation of quantum
states using uniformly controlled rotations". Only the angles depend on the row, so one
parameterised circuit loads every row.
"""

from dataclasses import replace

import numpy as np

from qfraud.circuits.gates import Circuit, Gate, feature
from qfraud.core.arrays import Floats


def with_loading_gates(circuit: Circuit) -> Circuit:
    """The same circuit, started from |0…0⟩. Its input is the old row, then `loading_angles`."""
    gates: list[Gate] = []
    for wire in range(circuit.amplitude_wires):
        count = 1 << wire
        for step in range(count):
            gates.append(Gate("RY", (wire,), feature(circuit.input_count + count - 1 + step)))
            if wire:
                changed_bit = _gray(step) ^ _gray((step + 1) % count)
                gates.append(Gate("CNOT", (wire - changed_bit.bit_length(), wire)))
    return replace(circuit, gates=(*gates, *circuit.gates), amplitude_wires=0)


def loading_angles(states: Floats) -> Floats:
    """The (rows, amplitudes - 1) angles that load real unit vectors, (rows, amplitudes)."""
    levels: list[Floats] = []
    while states.shape[1] > 1:
        zero, one = states[:, 0::2], states[:, 1::2]
        patterns = np.arange(zero.shape[1])
        # Each CNOT reverses the later rotations for some patterns of the controls.
        signs = (-1.0) ** np.bitwise_count(patterns[:, None] & (patterns ^ patterns >> 1))
        levels.insert(0, 2 * np.arctan2(one, zero) @ signs / len(patterns))
        states = np.hypot(zero, one)
    return np.hstack(levels)


def _gray(number: int) -> int:
    return number ^ number >> 1
