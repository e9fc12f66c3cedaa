"""A device's calibrated noise, as Aer models it, for the few qubits that a circuit uses.

A model of all 156 qubits takes a gigabyte, and many seconds for each job.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from qiskit.quantum_info import Operator, SuperOp
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from qfraud.backends.encoding import Encoding
from qfraud.backends.ibm.transpiling import Native, qubits_of, transpile
from qfraud.backends.steps import Map, NoisyBody, Rotation, Step, misreading, superoperator
from qfraud.circuits import Circuit
from qfraud.core.arrays import Complexes

_Z = np.diag([1 + 0j, -1])


def noise_model(target: Any, circuits: Collection[Any]) -> Any:
    """The gate, idle and readout errors of the qubits that these transpiled circuits use."""
    used = {qubit for c in circuits for step in c.data for qubit in qubits_of(c, step)}
    return NoiseModel.from_backend(AerSimulator(target=_narrowed(target, used)))


def device_body(circuit: Circuit, target: Any, scale: int, decoupling: bool) -> NoisyBody:
    """The circuit after its encoding, transpiled, with the same errors as `noise_model`."""
    native = transpile(circuit, Encoding(circuit).body, target, scale, decoupling)
    program = [
        (s, qubits_of(native.circuit, s)) for s in native.circuit.data if s.name != "barrier"
    ]
    used = list(dict.fromkeys([*native.starts, *(q for _, qubits in program for q in qubits)]))
    target = _narrowed(target, used)
    errors = {
        (name, tuple(on)): error for name, on, error in basic_device_gate_errors(target=target)
    }
    misread = {q: error.probabilities for (q,), error in basic_device_readout_errors(target=target)}

    @cache
    def gate_error(name: str, qubits: tuple[int, ...]) -> Complexes:
        return np.asarray(SuperOp(errors[name, qubits]).data.conj())

    @cache
    def decay(qubit: int, ticks: int) -> Complexes:
        t1, t2 = target.qubit_properties[qubit].t1, target.qubit_properties[qubit].t2
        t1 = t1 or np.inf
        error = thermal_relaxation_error(t1, min(t2 or np.inf, 2 * t1), ticks * target.dt)
        return np.asarray(SuperOp(error).data.conj())

    steps: list[Step] = []
    read_at = {}
    for step, qubits in program:
        wires = tuple(used.index(qubit) for qubit in reversed(qubits))  # highest bit first
        if step.name == "measure":
            bit = native.circuit.find_bit(step.clbits[0]).index
            read_at[circuit.measured_wires[-1 - bit]] = wires[0]
            if (chances := misread.get(qubits[0])) is not None:
                steps.append(misreading(wires[0], chances[0][1], chances[1][0]))
        elif step.name == "delay":
            steps.append(Map(wires, decay(qubits[0], step.operation.duration)))
        else:
            steps += _gate_steps(native, step.operation, wires)
            if (step.name, qubits) in errors:
                steps.append(Map(wires, gate_error(step.name, qubits)))
    return NoisyBody(len(used), steps, read_at)


def _gate_steps(native: Native, gate: Any, wires: tuple[int, ...]) -> Iterator[Step]:
    """The only native gate with an angle is RZ, and that angle is linear in the circuit's."""
    if gate.is_parameterized():
        (expression,), order = gate.params, native.circuit.parameters
        for parameter in sorted(expression.parameters, key=order.data.index):
            angle = native.angles[order.data.index(parameter)]
            scale = angle.scale * complex(expression.gradient(parameter)).real
            yield Rotation(wires, "RZ", _Z, replace(angle, scale=scale))
        gate = type(gate)(float(expression.bind(dict.fromkeys(expression.parameters, 0))))
    yield Map(wires, superoperator([Operator(gate).data]))


def _narrowed(target: Any, qubits: Collection[int]) -> Any:
    narrow = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, places in target.items():
        kept = {on: facts for on, facts in places.items() if on and all(q in qubits for q in on)}
        if kept and name != "reset":
            narrow.add_instruction(target.operation_from_name(name), kept, name=name)
    return narrow
