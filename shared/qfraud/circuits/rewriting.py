"""Rewrites of a gate list: folding for zero-noise extrapolation, and pruning."""

import math
from dataclasses import replace

from qfraud.circuits.gates import Circuit, Gate
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError


def fold_gates(circuit: Circuit, scale: int, every_gate: bool = False) -> Circuit:
    """Replace G by G G† G…, `scale` gates in all. That multiplies the noise and nothing else.

    One-wire gates are folded only for `every_gate`, and never if they read the input.
    """
    if scale < 1 or scale % 2 == 0:
        raise InputError(f"gates fold by an odd scale, not by {scale}")
    gates: list[Gate] = []
    for gate in circuit.gates:
        folds = len(gate.wires) > 1 or (every_gate and not gate.reads_input)
        gates += [gate, *(gate.inverse(), gate) * (scale // 2 * folds)]
    return replace(circuit, gates=tuple(gates))


def prune(circuit: Circuit, weights: Floats, below: float) -> Circuit:
    """Drop trained rotations within `below` radians of doing nothing, then pairs that cancel.

    The weights keep their indices, but the new circuit may take fewer of them.
    """
    kept: list[Gate] = []
    for gate in circuit.gates:
        if _rotation_size(gate, weights) < below:
            continue
        touching = (i for i in reversed(range(len(kept))) if {*kept[i].wires} & {*gate.wires})
        last = next(touching, None)
        if gate.angle is None and last is not None and kept[last] == gate:
            del kept[last]
        else:
            kept.append(gate)
    return replace(circuit, gates=tuple(kept))


def _rotation_size(gate: Gate, weights: Floats) -> float:
    if gate.angle is None or gate.angle.source != "weight":
        return math.inf
    # A rotation by 2π only flips the sign, which matters only in a controlled gate.
    period = (4 if gate.name.startswith("CR") else 2) * math.pi
    return abs(math.remainder(gate.angle.scale * weights[gate.angle.index], period))
