"""Noisy circuits, on any simulator that can apply steps to a density matrix.

An observable O, pulled back through the adjoint of each step, gives the M of `readout_matrix`. For
the gradient, the batch's weighted sum of states S runs forwards. Where the two meet at a rotation
with generator P, its derivative is Im tr(OPS). So a training step takes two passes for each
readout, whatever the number of rows and weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.program import Differentiated, Gradients, Program
from qfraud.backends.readout_matrix import ReadoutMatrices, ReadoutMatrixProgram
from qfraud.backends.steps import Map, NoisyBody, Rotation, Step, fuse, layered, split_tail, widen
from qfraud.circuits import Circuit, Readout
from qfraud.circuits.angles import AngleTable
from qfraud.core.arrays import Complexes, Floats, Integers, chunks
from qfraud.core.errors import InputError
from qfraud.core.jit import kernel

MAX_NOISY_WIRES = 10
_BATCH_BYTES = 1 << 26  # of matrices in one call to the simulator
_MAX_PASS_BYTES = 1 << 30

# Takes matrices, (n, d, d), and their angles, (n, rotations), to snapshots, (n, kept, d, d).
Pass = Callable[[Complexes, Floats], Complexes]
# Makes a pass from a number of wires and a list of steps, where None means "take a snapshot".
Simulator = Callable[[int, Sequence[Step | None]], Pass]


def check_width(wires: int) -> None:
    if wires > MAX_NOISY_WIRES:
        raise InputError(f"density matrices take up to {MAX_NOISY_WIRES} wires, not {wires}")


class DensityProgram(Program):
    """Runs the noisy `body` on `simulator`, by readout matrices where those are cheaper."""

    def __init__(self, circuit: Circuit, body: NoisyBody, simulator: Simulator) -> None:
        super().__init__(circuit)
        check_width(body.wires)
        self._encoding = encoding = Encoding(circuit)
        head, tail = split_tail(fuse(body.steps))

        # The tail, such as a SWAP test, depends on no angle, so it is simulated once. Wires that
        # only the tail uses are |0⟩ until then, so the passes leave them out.
        readouts = [
            Readout(r.kind, tuple(map(body.read_at.__getitem__, r.wires))) for r in circuit.readouts
        ]
        whole = Circuit(body.wires, (), tuple(readouts))
        live = sorted({*encoding.wires, *(wire for step in head for wire in step.wires)}) or [0]
        indices = np.flatnonzero(np.arange(1 << body.wires) & ~whole.mask(tuple(live)) == 0)
        through_tail = simulator(body.wires, [*_adjoint(tail), None])
        starts = (np.diag(diagonal + 0j)[None] for diagonal in whole.readout_diagonals())
        ends = (through_tail(start, np.empty((1, 0)))[0, 0] for start in starts)
        self._observables = np.array([end[np.ix_(indices, indices)] for end in ends])
        self._basis = np.zeros((len(indices), encoding.size), complex)
        places = np.searchsorted(indices, encoding.places << body.wires - circuit.wires)
        self._basis[places, np.arange(encoding.size)] = encoding.phases

        narrow = (replace(step, wires=tuple(map(live.index, step.wires))) for step in head)
        self._passes = _Passes(circuit, len(live), layered(narrow), simulator)
        self._scoring = ReadoutMatrixProgram(circuit, encoding, partial(self._matrices, keep=False))
        fits = len(readouts) * self._passes.kept_bytes <= _BATCH_BYTES
        self._training = ReadoutMatrixProgram(circuit, encoding, partial(self._matrices, keep=fits))

    def _uses_matrices(self, inputs: Floats) -> bool:
        return self._encoding.body_is_data_free and len(inputs) >= len(self._observables)

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        if self._uses_matrices(inputs):
            return self._scoring._run(weights, inputs)
        values = np.empty((len(inputs), len(self._observables)))
        for rows in _batches(len(inputs), self._passes.matrix_bytes):
            angles = self._passes.angles.values(weights, inputs[rows])
            ends = self._passes.forward(self._densities(inputs[rows]), angles)[:, 0]
            values[rows] = np.einsum("kji,bij->bk", self._observables, ends).real
        return values

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        passes, encoding, weights = self._passes, self._encoding, weights.copy()
        if passes.kept_bytes > _MAX_PASS_BYTES:
            raise InputError(
                f"this circuit's gradient under noise needs {2 * passes.kept_bytes >> 30} GB or "
                "more; use fewer qubits or layers"
            )
        if self._uses_matrices(inputs):
            return self._training._differentiate(weights, inputs, wrt_inputs)

        def pullback(grad_values: Floats) -> Gradients:
            grad_weights, grad_inputs = np.zeros_like(weights), np.zeros_like(inputs)
            for rows in _batches(len(inputs), passes.kept_bytes):
                angles = passes.angles.values(weights, inputs[rows])
                pulled = passes.pull(np.tensordot(grad_values[rows], self._observables, 1), angles)
                grad_angles = passes.grad_angles(self._densities(inputs[rows]), pulled, angles)
                grad_chunk, grad_direct = passes.angles.gradients(grad_angles)
                states = encoding.states(inputs[rows])
                grad_states = 2 * np.einsum("bij,jb->ib", self._encoded(pulled[:, -1]), states)
                grad_weights += grad_chunk
                grad_states = np.ascontiguousarray(grad_states)
                grad_encoded = encoding.input_gradient(inputs[rows], states, grad_states)
                grad_inputs[rows] = grad_direct + grad_encoded
            return grad_weights, grad_inputs if wrt_inputs else None

        return self._run(weights, inputs), pullback

    def _matrices(self, weights: Floats, keep: bool) -> ReadoutMatrices:
        passes, observables = self._passes, self._observables
        angles = passes.angles.values(weights).repeat(len(observables), axis=0)
        kept = passes.pull(observables, angles, keep)

        def gradient(moments: Floats) -> Floats:
            mixtures = np.asarray(self._basis @ moments @ self._basis.conj().T, complex)
            total = np.zeros((1, angles.shape[1]))
            for chunk in _batches(len(moments), passes.kept_bytes):
                pulled = kept[chunk] if keep else passes.pull(observables[chunk], angles[chunk])
                total += passes.grad_angles(mixtures[chunk], pulled, angles[chunk]).sum(axis=0)
            return passes.angles.gradients(total)[0]

        return self._encoded(kept[:, -1]), gradient

    def _densities(self, inputs: Floats) -> Complexes:
        vectors = np.asarray(self._basis @ self._encoding.states(inputs), complex).T
        return np.asarray(vectors[:, :, None] * vectors[:, None, :].conj())

    def _encoded(self, observables: Complexes) -> Floats:
        return np.ascontiguousarray((self._basis.conj().T @ observables @ self._basis).real)


class _Passes:
    """Forward and backward passes. A layer's rotations commute, so one snapshot serves them."""

    def __init__(
        self, circuit: Circuit, wires: int, layers: list[list[Step]], simulator: Simulator
    ) -> None:
        steps = [step for layer in layers for step in layer]
        marked = [step for layer in layers for step in (*layer, None)]
        self.forward = simulator(wires, [*steps, None])
        self._forward_keeping = simulator(wires, marked)
        self._backward = simulator(wires, [*_adjoint(steps), None])
        self._backward_keeping = simulator(wires, [*_adjoint(marked), None])
        self.matrix_bytes = 16 << 2 * wires
        self.kept_bytes = self.matrix_bytes * (len(layers) + 1)

        rotations = [(n, s) for n, row in enumerate(layers) for s in row if isinstance(s, Rotation)]
        self.angles = AngleTable(circuit, [gate.angle for _, gate in rotations])
        self._layers = np.array([number for number, _ in rotations], np.int64)
        self._columns = np.empty((len(rotations), 1 << wires), np.int64)
        self._entries = np.empty(self._columns.shape, complex)
        for place, (_, gate) in enumerate(rotations):
            generator = widen(gate.generator, gate.wires, wires)
            self._columns[place], self._entries[place] = abs(generator).argmax(1), generator.sum(1)

    def pull(self, observables: Complexes, angles: Floats, keep: bool = True) -> Complexes:
        """Pull the observables back to the start. With `keep`, take a snapshot at each layer."""
        backward = self._backward_keeping if keep else self._backward
        return backward(observables, -angles[:, ::-1])

    def grad_angles(self, starts: Complexes, pulled: Complexes, angles: Floats) -> Floats:
        """The derivative of each observable's expectation with respect to each angle."""
        if not len(self._layers):
            return np.zeros(angles.shape)
        states = self._forward_keeping(starts, angles)
        return _grad_angles(states, pulled, self._layers, self._columns, self._entries)


def _adjoint(steps: Sequence[Step | None]) -> list[Step | None]:
    """The steps reversed, with each map conjugate-transposed. The caller negates the angles."""
    return [Map(s.wires, s.matrix.conj().T) if isinstance(s, Map) else s for s in reversed(steps)]


def _batches(count: int, bytes_each: int) -> list[slice]:
    return chunks(count, min(max(_BATCH_BYTES // bytes_each, 1), 256))


@kernel
def _grad_angles(
    states: Complexes, pulled: Complexes, layers: Integers, columns: Integers, entries: Complexes
) -> Floats:
    grad_angles = np.empty((len(states), len(layers)))
    for run in range(len(states)):
        for gate in range(len(layers)):
            state = states[run, layers[gate]]
            observable = pulled[run, states.shape[1] - 1 - layers[gate]]
            total = 0j
            for i in range(len(state)):
                row = 0j
                for j in range(len(state)):
                    row += observable[i, j].conjugate() * state[columns[gate, i], j]
                total += entries[gate, i] * row
            grad_angles[run, gate] = total.imag
    return grad_angles
