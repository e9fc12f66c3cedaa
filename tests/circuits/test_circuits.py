from collections import Counter

import numpy as np
import pennylane as qml
import pytest

from qfraud.backends import make_backend
from qfraud.circuits import qae_circuit, qae_swap_test_circuit, qfnn_circuit
from qfraud.circuits.qnode import to_qnode
from tests.support.random_circuits import random_arguments


def test_the_default_sizes_are_the_papers():
    qfnn, qae = qfnn_circuit(), qae_circuit()
    assert (qfnn.wires, qfnn.weight_count, qae.wires, qae.weight_count) == (4, 32, 4, 90)
    assert Counter(gate.name for gate in qfnn.gates) == {"RX": 4, "RY": 20, "RZ": 12, "CNOT": 16}
    pairs = [gate.wires for gate in qae.gates if gate.name == "CNOT"][1::3]
    assert pairs == [(0, 1), (1, 2), (2, 3), (0, 2), (1, 3), (0, 3)]
    assert qae_swap_test_circuit().wires == 6


@pytest.mark.parametrize(("qubits", "layers", "trash"), [(4, 1, 1), (3, 2, 2), (5, 1, 3)])
def test_the_swap_test_measures_the_fidelity(qubits, layers, trash):
    direct, swap = qae_circuit(qubits, layers, trash), qae_swap_test_circuit(qubits, layers, trash)
    weights, inputs, _ = random_arguments(direct, 6)
    values = [make_backend().compile(circuit).run(weights, inputs) for circuit in (direct, swap)]
    np.testing.assert_allclose(*values, atol=1e-12)


def test_a_qnode_can_be_drawn():
    circuit = qae_swap_test_circuit()
    weights, inputs, _ = random_arguments(circuit, 1)
    drawing = qml.draw(to_qnode(circuit), max_length=10_000)(inputs[0], weights)
    assert len(drawing.splitlines()) == 6
    assert "SWAP" in drawing
