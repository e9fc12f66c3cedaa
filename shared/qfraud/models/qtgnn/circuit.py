"""QTGNN's gate list for one subgraph: state preparation, convolution, and a change of basis.

The weights are an angle and a phase for each of `Shape.moves`, then each layer's θ for the edges,
φ for the qubits and ψ for the triangles. The inputs are 0 or π for each qubit of each layer but the
last, which pick a branch of the channel, then two angles for each qubit's measurement basis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, count, pairwise

from qfraud.circuits.gates import Circuit, Gate, Readout, feature, weight

Basis = tuple[int, ...]  # the qubits that are |1⟩


@dataclass(frozen=True)
class Shape:
    """A subgraph's structure, which decides its gates but not their angles."""

    qubits: int
    edges: tuple[tuple[int, int], ...]  # i < j, in ascending order
    triangles: tuple[tuple[int, int, int], ...]
    pairs: tuple[tuple[int, int], ...]  # those with an amplitude at the start

    def moves(self) -> list[tuple[Basis, Basis]]:
        """Amplitude flows from the vacuum down a ladder of qubits, and from each to its pairs.

        Later qubits go first, so that only one basis state at a time has the control qubit set.
        """
        ladder: list[Basis] = [(), *((qubit,) for qubit in range(self.qubits))]
        chains = [ladder]
        for qubit in reversed(range(self.qubits)):
            chains.append([(qubit,), *(pair for pair in self.pairs if pair[0] == qubit)])
        return [move for chain in chains for move in pairwise(chain)]


def qtgnn_circuit(shape: Shape, layers: int, *, branches: bool, measured: bool = True) -> Circuit:
    """Reads Z on each qubit and ZZ on each pair, after a change of basis if `measured`."""
    weights, inputs, qubits = count(), count(), range(shape.qubits)
    gates = [gate for move in shape.moves() for gate in _move(*move, next(weights), next(weights))]
    for layer in range(layers):
        for edge in shape.edges:
            angle = weight(next(weights), 2)
            gates += [Gate(f"Ising{axis}{axis}", edge, angle) for axis in "XYZ"]
        gates += [Gate("RZ", (qubit,), weight(next(weights), 2)) for qubit in qubits]
        gates += [Gate("MultiRZ", trio, weight(next(weights), 2)) for trio in shape.triangles]
        if branches and layer < layers - 1:
            gates += [Gate("RZ", (qubit,), feature(next(inputs))) for qubit in qubits]
    if measured:
        gates += [Gate(name, (q,), feature(next(inputs))) for q in qubits for name in ("RZ", "RY")]
    read = [*combinations(qubits, 1), *combinations(qubits, 2)]
    return Circuit(shape.qubits, tuple(gates), tuple(Readout("z", wires) for wires in read))


def _move(source: Basis, target: Basis, angle: int, phase: int) -> Iterator[Gate]:
    """|source⟩ → cos(angle / 2)|source⟩ + exp(i phase) sin(angle / 2)|target⟩."""
    new = target[-1]
    if len(target) == 2:  # on the ladder, the new qubit is still |0⟩ in every basis state
        yield Gate("RZ", (new,), weight(phase, -1))
    if not source:
        yield Gate("RY", (new,), weight(angle))
    elif len(source) == 1:
        yield Gate("CRY", (source[0], new), weight(angle))
        if len(target) == 1:
            yield Gate("CNOT", (new, source[0]))
    else:
        yield Gate("CNOT", (new, source[1]))
        for sign, control in zip((1, -1, 1, -1), source * 2, strict=True):
            yield Gate("RY", (new,), weight(angle, sign / 4))
            yield Gate("CNOT", (control, new))
        yield Gate("CNOT", (new, source[1]))
    yield Gate("RZ", (new,), weight(phase))
