"""What stands in for a model's circuit, to show what the circuit adds."""

import numpy as np

from qfraud.arrays import Floats
from qfraud.backends import BackendChoice
from qfraud.backends.exact import ExactBackend
from qfraud.backends.program import Program
from qfraud.circuits import Circuit


class _Rewriting(ExactBackend):
    """Runs another circuit than it is given. That one takes the first of the same weights."""

    def __init__(self) -> None:
        super().__init__(BackendChoice())

    def rewritten(self, circuit: Circuit) -> Circuit:
        raise NotImplementedError

    def compile(self, circuit: Circuit) -> Program:
        return super().compile(self.rewritten(circuit))


def principal_components(inputs: Floats, legitimate: Floats, trash_qubits: int) -> Floats:
    """FiD-QAE's classical twin: each row's share outside the legitimate rows' main directions.

    No circuit can give those rows a higher mean fidelity.
    """
    states = _normalised(legitimate)
    directions = np.linalg.eigh(states.T @ states)[1]
    discarded = directions[:, : -(len(directions) >> trash_qubits)]
    scores: Floats = np.square(_normalised(inputs) @ discarded).sum(axis=1).clip(0, 1)
    return scores


def _normalised(rows: Floats) -> Floats:
    states: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return states
