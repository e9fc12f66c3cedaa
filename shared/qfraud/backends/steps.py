"""A noisy circuit as steps on a density matrix: rotations, which read an angle, and fixed maps.

A step's first wire is the highest bit of its matrix.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.circuits import Angle, Circuit
from qfraud.circuits.noise import Noise
from qfraud.core.arrays import Complexes


@dataclass(frozen=True, eq=False)
class Rotation:
    """exp(-iθP/2). The generator P has at most one entry in each row."""

    wires: tuple[int, ...]
    name: str
    generator: Complexes
    angle: Angle

    def terms(self) -> Complexes:
        """The unitary is these three matrices times 1, cos(θ/2) and sin(θ/2)."""
        square = self.generator @ self.generator
        return np.stack([np.eye(len(square)) - square, square, -1j * self.generator])


@dataclass(frozen=True, eq=False)
class Map:
    """A superoperator on the density matrix flattened by rows, so S → KSK† is K ⊗ K*."""

    wires: tuple[int, ...]
    matrix: Complexes


Step = Rotation | Map

# From a gate's name, its number of wires and its angle, to its matrix.
Unitaries = Callable[[str, int, float | None], Complexes]


@dataclass(frozen=True)
class NoisyBody:
    """The steps after a circuit's encoding. A device may add wires and move the measured ones."""

    wires: int
    steps: Sequence[Step]
    read_at: dict[int, int]  # the final position of each measured wire


def superoperator(kraus: Iterable[Complexes]) -> Complexes:
    return np.asarray(np.sum([np.kron(k, k.conj()) for k in kraus], axis=0, dtype=complex))


def generator_of(name: str, wires: int, unitaries: Unitaries) -> Complexes:
    return np.round(0.5j * (unitaries(name, wires, math.pi) - unitaries(name, wires, -math.pi)))


def misreading(wire: int, zero_as_one: float, one_as_zero: float) -> Map:
    """A readout error. It is the last step, so only its effect on the diagonal matters."""
    matrix = np.zeros((4, 4), complex)
    matrix[::3, ::3] = [[1 - zero_as_one, one_as_zero], [zero_as_one, 1 - one_as_zero]]
    return Map((wire,), matrix)


def with_readout_error(body: NoisyBody, p: float) -> NoisyBody:
    flips = [misreading(wire, p, p) for wire in body.read_at.values() if p]
    return replace(body, steps=[*body.steps, *flips])


def noisy_body(
    circuit: Circuit, noise: Noise, unitaries: Unitaries, channel: Complexes | None
) -> NoisyBody:
    """The circuit's gates with `channel`, a superoperator, wherever `noise` puts it."""
    encoding_gates = len(circuit.gates) - len(Encoding(circuit).body)

    def steps() -> Iterator[Step]:
        for place, gate in enumerate(circuit.gates):
            name, wires, angle = gate.name, gate.wires, gate.angle
            if angle is None or angle.source == "fixed":
                radians = None if angle is None else angle.scale
                yield Map(wires, superoperator([unitaries(name, len(wires), radians)]))
            elif place >= encoding_gates:
                yield Rotation(wires, name, generator_of(name, len(wires), unitaries), angle)
            if channel is not None and noise.follows(wires):
                yield from (Map((wire,), channel) for wire in wires)

    body = NoisyBody(circuit.wires, list(steps()), {w: w for w in circuit.measured_wires})
    return with_readout_error(body, noise.readout_error)


def widen(matrix: Complexes, places: Sequence[int], bits: int) -> Complexes:
    """Extend a matrix on the bits at `places` to all `bits`, as the identity on the others."""
    order = np.argsort([*places, *(bit for bit in range(bits) if bit not in places)])
    whole = np.kron(matrix, np.eye(1 << bits - len(places))).reshape((2,) * 2 * bits)
    return np.asarray(whole.transpose([*order, *(bits + order)]), complex).reshape(1 << bits, -1)


def fuse(steps: Iterable[Step]) -> list[Step]:
    """Merge each map into the map before it, if that one covers its wires."""
    merged: list[Step] = []
    last: dict[int, int] = {}
    for step in steps:
        place = max(last.get(wire, -1) for wire in step.wires)
        before = merged[place] if place >= 0 else None
        if isinstance(step, Map) and isinstance(before, Map) and {*step.wires} <= {*before.wires}:
            rows, count = [before.wires.index(wire) for wire in step.wires], len(before.wires)
            later = widen(step.matrix, [*rows, *(count + row for row in rows)], 2 * count)
            merged[place] = Map(before.wires, later @ before.matrix)
        else:
            last |= dict.fromkeys(step.wires, len(merged))
            merged.append(step)
    return merged


def split_tail(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Split into the head, which is every step up to a rotation on its wires, and the tail."""
    head: list[Step] = []
    tail: list[Step] = []
    leading: set[int] = set()
    for step in reversed(steps):
        if isinstance(step, Rotation) or leading.intersection(step.wires):
            leading.update(step.wires)
            head.append(step)
        else:
            tail.append(step)
    return head[::-1], tail[::-1]


def layered(steps: Iterable[Step]) -> list[list[Step]]:
    """Schedule each step early. A layer is maps, then rotations on distinct wires."""
    layers: list[list[Step]] = []
    free: dict[int, int] = {}
    for step in steps:
        level = max(free.get(wire, 0) for wire in step.wires)
        if level == len(layers):
            layers.append([])
        layers[level].append(step)
        free |= dict.fromkeys(step.wires, level + isinstance(step, Rotation))
    return [sorted(layer, key=lambda step: isinstance(step, Rotation)) for layer in layers]
