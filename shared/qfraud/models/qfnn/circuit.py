"""The circuit of "QFNN-FFD: Quantum Federated Neural Network for Financial Fraud Detection"."""

from itertools import count

from qfraud.circuits.gates import Circuit, Gate, Readout, feature, weight

LAYER = "RY ring RY cross RY RY ring RZ cross RZ RY ring RZ"


def qfnn_circuit(qubits: int = 4, layers: int = 1, measured: int | None = None) -> Circuit:
    """RX(x) on each qubit, `layers` times LAYER, and ⟨Z⟩ of the first `measured` qubits (or all).

    In LAYER, RY and RZ are a trained rotation on each qubit, `ring` is a CNOT from each qubit to
    the next, and `cross` is a CNOT each way between qubit 0 and the middle one. Four qubits and
    one layer make the paper's circuit: 32 weights and 16 CNOTs.
    """
    middle = qubits // 2
    cnots = {
        "ring": [(wire, (wire + 1) % qubits) for wire in range(qubits)],
        "cross": [(0, middle), (middle, 0)],
    }
    index = count()
    gates = [Gate("RX", (wire,), feature(wire)) for wire in range(qubits)]
    for step in LAYER.split() * layers:
        if step in cnots:
            gates += [Gate("CNOT", pair) for pair in cnots[step]]
        else:
            gates += [Gate(step, (wire,), weight(next(index))) for wire in range(qubits)]
    readouts = tuple(Readout("z", (wire,)) for wire in range(measured or qubits))
    return Circuit(qubits, tuple(gates), readouts)
