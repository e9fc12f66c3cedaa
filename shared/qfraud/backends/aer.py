"""The `aer` backend: Qiskit Aer's density-matrix simulator applies every gate and every channel.

Jobs go straight to Aer's controller. `AerSimulator.run` would spend ten times as long converting
circuits, and would refuse to start from a matrix that is not a state, such as an observable.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.quantum_info import Operator, SuperOp
from qiskit_aer import noise as aer_noise
from qiskit_aer.backends.controller_wrappers import AerCircuit, AerConfig, aer_controller_execute

from qfraud.backends.choice import BackendChoice
from qfraud.backends.density import DensityProgram, check_width
from qfraud.backends.program import Backend, Program
from qfraud.backends.steps import Map, Step, noisy_body, with_readout_error
from qfraud.circuits import Circuit
from qfraud.circuits.qiskit_circuit import to_instruction
from qfraud.core.arrays import Complexes, Floats
from qfraud.core.errors import QFraudError


def _flip(pauli: str) -> Callable[[float], Any]:
    return lambda p: aer_noise.pauli_error([(pauli, p), ("I", 1 - p)])


AER_ERRORS: dict[str, Callable[[float], Any]] = {
    # Aer's parameter is the probability of a random Pauli, which may be the identity.
    "depolarizing": lambda p: aer_noise.depolarizing_error(4 * p / 3, 1),
    "bit_flip": _flip("X"),
    "phase_flip": _flip("Z"),
    "bit_phase_flip": _flip("Y"),
    "amplitude_damping": aer_noise.amplitude_damping_error,
    "phase_damping": aer_noise.phase_damping_error,
}
_UNCONDITIONAL = (-1, None)


class AerBackend(Backend):
    """Simulates a noise channel, or a fake device's calibrated noise, on density matrices."""

    ideal = False

    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        self._target = None
        if choice.noise_device:
            from qfraud.backends.ibm.fakes import fake_backend

            self._target = fake_backend(choice.noise_device).target

    def compile(self, circuit: Circuit) -> Program:
        return self.compile_folded(circuit, 1)

    def compile_folded(self, circuit: Circuit, scale: int) -> Program:
        check_width(circuit.wires)
        noise = self.choice.channel_noise
        if self._target is not None:
            from qfraud.backends.ibm.calibration import device_body

            body = device_body(circuit, self._target, scale, self.choice.decoupling)
            body = with_readout_error(body, noise.readout_error)
        elif scale != 1:
            return super().compile_folded(circuit, scale)
        else:
            error = AER_ERRORS[noise.channel](noise.probability) if noise.channel else None
            channel = None if error is None else SuperOp(error).data.conj()
            body = noisy_body(circuit, noise, _unitary, channel)
        return DensityProgram(circuit, body, _AerPass)


@lru_cache(maxsize=256)
def _unitary(name: str, wires: int, angle: float | None) -> Complexes:
    return np.asarray(Operator(to_instruction(name, wires, angle)).reverse_qargs().data)


class _AerPass:
    """One job, with an experiment for each matrix. Wire 0 becomes Aer's last, highest qubit."""

    def __init__(self, wires: int, steps: Sequence[Step | None]) -> None:
        self._qubits = list(range(wires))
        self._labels: list[str] = []
        self._instructions: list[tuple[str, list[int], Any]] = []
        for step in steps:
            if step is None:
                self._labels.append(str(len(self._labels)))
                self._instructions.append(("save", self._qubits, self._labels[-1]))
                continue
            qubits = [wires - 1 - wire for wire in reversed(step.wires)]
            if isinstance(step, Map):
                # Aer stacks a matrix's columns where a Map stacks rows.
                matrix = np.asfortranarray(step.matrix.conj())
                self._instructions.append(("superop", qubits, matrix))
            elif step.name in ("RX", "RY", "RZ"):
                self._instructions.append(("gate", qubits, step.name.lower()))
            else:
                self._instructions.append(("unitary", qubits, step.terms()))
        self._config = config = AerConfig()
        config.method, config.shots, config.n_qubits = "density_matrix", 1, wires
        config.memory_slots, config.max_parallel_threads = 0, 1
        config.fusion_enable = config.enable_truncation = False

    def __call__(self, matrices: Complexes, angles: Floats) -> Complexes:
        experiments = list(map(self._experiment, matrices, angles.tolist()))
        job = aer_controller_execute().execute(experiments, {}, self._config)
        if not job["success"]:
            raise QFraudError(f"Aer failed: {job['status']}")
        return np.array([[run["data"][key] for key in self._labels] for run in job["results"]])

    def _experiment(self, start: Complexes, angles: list[float]) -> Any:
        circuit, remaining = AerCircuit(), iter(angles)
        circuit.num_qubits, circuit.num_memory, circuit.circ_id = len(self._qubits), 0, 0
        circuit.set_density_matrix(self._qubits, [np.asfortranarray(start)])
        for kind, qubits, detail in self._instructions:
            if kind == "gate":
                circuit.gate(detail, qubits, [next(remaining)], [], *_UNCONDITIONAL, detail)
            elif kind == "superop":
                circuit.superop(qubits, detail, *_UNCONDITIONAL)
            elif kind == "save":
                circuit.save_state(qubits, "save_state", "single", detail)
            else:
                half = next(remaining) / 2
                unitary = detail[0] + math.cos(half) * detail[1] + math.sin(half) * detail[2]
                circuit.unitary(qubits, np.asfortranarray(unitary), *_UNCONDITIONAL, kind)
        return circuit
