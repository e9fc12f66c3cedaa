"""One job's work: rows become the Sampler's inputs, and its bits become values."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qfraud.backends.encoding import Encoding
from qfraud.backends.ibm.status import JobCost
from qfraud.backends.ibm.transpiling import transpile
from qfraud.circuits import Circuit
from qfraud.circuits.angles import AngleTable
from qfraud.circuits.loading import loading_angles, with_loading_gates
from qfraud.circuits.qiskit_circuit import REGISTER
from qfraud.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class JobRequest:
    """A circuit to run on `inputs`. The result is (scales, sets of weights, rows, readouts)."""

    circuit: Circuit
    weights: Floats  # (sets, weights)
    inputs: Floats
    shots: int
    scales: tuple[int, ...] = (1,)  # the ZNE scales to fold the gates by
    decoupling: bool = False
    purpose: str = ""  # tells apart requests that are otherwise the same
    notes: dict[str, Any] = field(default_factory=dict)  # stored in the ledger, never sent

    @property
    def executions(self) -> int:
        return len(self.scales) * len(self.weights) * len(self.inputs) * self.shots

    @cached_property
    def key(self) -> str:
        """A hash that is the same in every process that asks for the same work."""
        facts = self.circuit, self.shots, self.scales, self.decoupling, self.purpose
        digest = hashlib.sha256(repr(facts).encode())
        for array in (self.weights, self.inputs):
            # Single precision hides the last digits, which differ from machine to machine.
            digest.update(array.astype(np.float32).tobytes())
        return digest.hexdigest()

    def build(self, target: Any) -> tuple[list[Any], JobCost]:
        """For each scale, one parameterised circuit with the angles of every row."""
        circuit, inputs = with_loading_gates(self.circuit), self.inputs
        if self.circuit.amplitude_wires:
            inputs = np.hstack([inputs, loading_angles(Encoding(self.circuit).states(inputs).T)])
        natives = [
            transpile(circuit, circuit.gates, target, s, self.decoupling) for s in self.scales
        ]
        pubs = []
        for native in natives:
            table = AngleTable(circuit, native.angles)
            angles = np.stack([table.values(weights, inputs) for weights in self.weights])
            pubs.append((native.circuit, angles, self.shots))
        deepest = natives[-1]
        return pubs, JobCost(
            depth=deepest.depth, two_qubit_gates=deepest.two_qubit_gates, executions=self.executions
        )


def read_values(result: Any, outcome_values: Floats) -> Floats:
    """Each readout's mean over the shots, from a Sampler's result."""
    values = []
    for pub in result:
        packed = pub.data[REGISTER].array  # (sets, rows, shots, bytes), the highest byte first
        outcomes = packed @ (1 << 8 * np.arange(packed.shape[-1])[::-1])
        values.append(np.stack([row[outcomes].mean(axis=-1) for row in outcome_values], axis=-1))
    return np.array(values)
