"""QFNN's paper preset as a PennyLane user would run it on Aer under noise."""

import pennylane as qml
from pennylane import numpy as tracked
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qfraud.circuits.qnode import to_qnode


class PlainQiskitAer:
    def __init__(self, circuit, probability, shots):
        model, on_one_wire = NoiseModel(), depolarizing_error(4 * probability / 3, 1)
        model.add_all_qubit_quantum_error(on_one_wire.tensor(on_one_wire), "cx")
        # Without optimisation the transpiler is at its quickest, and keeps every noisy gate.
        device = qml.device(
            "qiskit.aer",
            wires=circuit.wires,
            method="density_matrix",
            noise_model=model,
            optimization_level=0,
            seed_simulator=0,
        )
        self._qnode = qml.set_shots(to_qnode(circuit, device, diff_method="parameter-shift"), shots)

    def scores(self, weights, rows):
        return 0.5 - 0.5 * self._qnode(rows, weights)[0]

    def gradient(self, weights, rows, labels):
        def loss(angles):
            return tracked.mean((self.scores(angles, rows) - labels) ** 2)

        return qml.grad(loss)(tracked.array(weights))
