"""What stands in for a tabular model's circuit, to show what the circuit adds."""

from dataclasses import replace

import numpy as np

from qfraud.backends import BackendChoice
from qfraud.backends.exact import ExactBackend
from qfraud.backends.program import Backend, Program, Pullback
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats


class UnentangledBackend(ExactBackend):
    """Runs a circuit without its gates on two or more wires."""

    def __init__(self) -> None:
        super().__init__(BackendChoice())

    def compile(self, circuit: Circuit) -> Program:
        gates = tuple(gate for gate in circuit.gates if len(gate.wires) == 1)
        return super().compile(replace(circuit, gates=gates))


class TanhBackend(Backend):
    """QFNN-FFD's classical twin: each angle goes through tanh, and not through the circuit."""

    def __init__(self) -> None:
        super().__init__(BackendChoice())

    def compile(self, circuit: Circuit) -> Program:
        return _Tanh(circuit)


class _Tanh(Program):
    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return np.tanh(inputs)

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        values = np.tanh(inputs)
        return values, lambda grad_values: (np.zeros_like(weights), grad_values * (1 - values**2))


def principal_components(
    inputs: Floats, legitimate: Floats, trash_qubits: int, pull: float = 0.0
) -> Floats:
    """FiD-QAE's classical twin: each row's share outside the legitimate rows' main directions.

    With no `pull`, no circuit can give those rows a higher mean fidelity. A pull favours the
    amplitudes that an untrained circuit keeps, as stopping its training early does.
    """
    states = _normalised(legitimate)
    kept = np.arange(states.shape[1]) % (1 << trash_qubits) == 0
    directions = np.linalg.eigh(states.T @ states / len(states) + pull * np.diag(kept))[1]
    discarded = directions[:, : -(len(directions) >> trash_qubits)]
    scores: Floats = np.square(_normalised(inputs) @ discarded).sum(axis=1).clip(0, 1)
    return scores


def _normalised(rows: Floats) -> Floats:
    states: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return states
