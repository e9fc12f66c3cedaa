"""The circuits of FiD-QAE, the fidelity-driven quantum autoencoder."""

from collections.abc import Iterator
from itertools import count

from qfraud.circuits.gates import Circuit, Gate, Readout, weight


def qae_circuit(qubits: int = 4, layers: int = 1, trash_qubits: int = 1) -> Circuit:
    """Amplitude encoding, the encoder, and the fidelity F of the last qubits with |0…0⟩.

    A layer is a general two-qubit gate, 15 weights, on every pair of qubits, neighbours first.
    Four qubits and one layer make the paper's 90 weights.
    """
    pairs = [(a, a + gap) for gap in range(1, qubits) for a in range(qubits - gap)]
    index = count()
    gates = tuple(gate for a, b in pairs * layers for gate in _two_qubit_block(a, b, index))
    trash = tuple(range(qubits - trash_qubits, qubits))
    return Circuit(qubits, gates, (Readout("zeros", trash),), amplitude_wires=qubits)


def qae_swap_test_circuit(qubits: int = 4, layers: int = 1, trash_qubits: int = 1) -> Circuit:
    """The same F, measured as the paper does: by a SWAP test against fresh reference wires.

    The last wire is the control. It reads 0 with probability (1 + F)/2, so its ⟨Z⟩ is F.
    """
    encoder = qae_circuit(qubits, layers, trash_qubits)
    control = qubits + trash_qubits
    swaps = [
        Gate("CSWAP", (control, trash, trash + trash_qubits)) for trash in encoder.readouts[0].wires
    ]
    hadamard = Gate("Hadamard", (control,))
    gates = (*encoder.gates, hadamard, *swaps, hadamard)
    return Circuit(control + 1, gates, (Readout("z", (control,)),), amplitude_wires=qubits)


def _two_qubit_block(a: int, b: int, index: Iterator[int]) -> list[Gate]:
    def turn(name: str, wire: int) -> Gate:
        return Gate(name, (wire,), weight(next(index)))

    def turn_both_freely() -> list[Gate]:
        return [turn(name, wire) for wire in (a, b) for name in ("RZ", "RY", "RZ")]

    return [
        *turn_both_freely(),
        Gate("CNOT", (b, a)),
        turn("RZ", a),
        turn("RY", b),
        Gate("CNOT", (a, b)),
        turn("RY", b),
        Gate("CNOT", (b, a)),
        *turn_both_freely(),
    ]
