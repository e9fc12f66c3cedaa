"""Noise on the `exact` backend: the channels' Kraus operators, and a kernel that applies steps."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from qfraud.backends.density import DensityProgram, check_width
from qfraud.backends.steps import Map, Step, noisy_body, superoperator
from qfraud.backends.sweep import Sweep
from qfraud.circuits import Circuit, Gate, Readout, fixed
from qfraud.circuits.noise import Noise
from qfraud.core.arrays import Complexes, Floats, Integers
from qfraud.core.jit import kernel

_X, _Y, _Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_FLIPS = {
    "depolarizing": (_X, _Y, _Z),
    "bit_flip": (_X,),
    "phase_flip": (_Z,),
    "bit_phase_flip": (_Y,),
}
_JUMPS = {"amplitude_damping": [[0, 1], [0, 0]], "phase_damping": [[0, 0], [0, 1]]}
_NO_ANGLE, _KEEP = -1, -2


def noisy_program(circuit: Circuit, noise: Noise) -> DensityProgram:
    check_width(circuit.wires)
    channel = superoperator(_kraus(noise.channel, noise.probability)) if noise.channel else None
    return DensityProgram(circuit, noisy_body(circuit, noise, _unitary, channel), _KernelPass)


def _kraus(channel: str, p: float) -> list[Complexes]:
    if channel in _JUMPS:
        jump = math.sqrt(p) * np.array(_JUMPS[channel], complex)
        return [np.diag([1 + 0j, math.sqrt(1 - p)]), jump]
    flips = [math.sqrt(p / len(_FLIPS[channel])) * flip for flip in _FLIPS[channel]]
    return [np.diag([math.sqrt(1 - p) + 0j] * 2), *flips]


@lru_cache(maxsize=256)
def _unitary(name: str, wires: int, angle: float | None) -> Complexes:
    gate = Gate(name, tuple(range(wires)), None if angle is None else fixed(angle))
    columns = np.stack([np.eye(1 << wires), np.zeros((1 << wires, 1 << wires))])
    Sweep(Circuit(wires, (), (Readout("z", (0,)),)), [gate]).apply(columns, np.empty((0, 1)))
    # Rounding keeps the zeros of a gate, which the kernel skips.
    return np.asarray(np.where(abs(columns) < 1e-15, 0, columns).T.dot([1, 1j]).T)


class _KernelPass:
    """Treats a density matrix as a vector on twice the wires, and a step as a sparse matrix."""

    def __init__(self, wires: int, steps: Sequence[Step | None]) -> None:
        table, places, values = [], [np.empty((0, 2), np.int64)], [np.empty((0, 3), complex)]
        start = 0
        for bits, terms, angle in _products(wires, steps):
            shifts = 2 * wires - 1 - np.array(bits, np.int64)
            local = np.arange(1 << len(bits))[:, None] >> np.arange(len(bits))[::-1] & 1
            offsets = local @ (1 << shifts)
            rows, columns = np.nonzero(terms.any(axis=0))
            table.append([start, start + len(rows), offsets[-1], angle])
            places.append(np.stack([offsets[rows], offsets[columns]], axis=1))
            values.append(terms[:, rows, columns].T)
            start += len(rows)
        self._table = np.array(table, np.int64).reshape(-1, 4)
        self._places, self._values = np.vstack(places), np.ascontiguousarray(np.vstack(values))
        self._kept = sum(step is None for step in steps)

    def __call__(self, matrices: Complexes, angles: Floats) -> Complexes:
        kept = np.empty((len(matrices), self._kept, matrices[0].size), complex)
        vectors = np.ascontiguousarray(matrices).reshape(len(matrices), -1)
        angles = np.ascontiguousarray(angles)
        _evolve(vectors, angles, self._table, self._places, self._values, kept)
        return kept.reshape(*kept.shape[:2], *matrices.shape[1:])


def _products(
    wires: int, steps: Sequence[Step | None]
) -> Iterator[tuple[list[int], Complexes, int]]:
    """Yield each matrix product's bits, its terms in 1, cosine and sine, and its angle's index."""
    rotations = 0
    for step in steps:
        if step is None:
            yield [], np.zeros((3, 1, 1), complex), _KEEP
            continue
        left, right = list(step.wires), [wires + wire for wire in step.wires]
        if isinstance(step, Map):
            yield left + right, np.multiply.outer([1, 0, 0], step.matrix), _NO_ANGLE
        else:
            yield left, step.terms(), rotations
            yield right, step.terms().conj(), rotations
            rotations += 1


@kernel
def _evolve(
    vectors: Complexes,
    angles: Floats,
    table: Integers,
    places: Integers,
    values: Complexes,
    kept: Complexes,
) -> None:
    size = vectors.shape[1]
    for run in range(len(vectors)):
        now, then, count = vectors[run].copy(), np.empty_like(vectors[run]), 0
        for step in range(len(table)):
            start, stop, mask, angle = table[step]
            if angle == _KEEP:
                kept[run, count] = now
                count += 1
                continue
            half = 0.5 * angles[run, angle] if angle >= 0 else 0.0
            cosine, sine = math.cos(half), math.sin(half)
            then[:] = 0
            for entry in range(start, stop):
                value = values[entry, 0] + cosine * values[entry, 1] + sine * values[entry, 2]
                target, source, rest = places[entry, 0], places[entry, 1], 0
                while rest < size:
                    then[np.uint64(rest + target)] += value * now[np.uint64(rest + source)]
                    rest = ((rest | mask) + 1) & ~mask
            now, then = then, now
