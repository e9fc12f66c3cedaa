"""A gate list as a Qiskit circuit. Wire k is qubit k, though Qiskit counts bits from the right."""

from collections.abc import Sequence
from typing import Any

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector, library

from qfraud.circuits.gates import Angle, Circuit, Gate

REGISTER = "outcome"

_GATES = {
    **{name: f"{name}Gate" for name in ("RX", "RY", "RZ", "CRX", "CRY", "CRZ", "CZ")},
    **{f"Ising{axis}{axis}": f"R{axis}{axis}Gate" for axis in "XYZ"},
    **{f"Pauli{axis}": f"{axis}Gate" for axis in "XYZ"},
    "Hadamard": "HGate",
    "CNOT": "CXGate",
    "SWAP": "SwapGate",
    "CSWAP": "CSwapGate",
    "Toffoli": "CCXGate",
}


def to_instruction(name: str, wires: int, angle: Any = None) -> Any:
    if name != "MultiRZ":
        return getattr(library, _GATES[name])(*([] if angle is None else [angle]))
    ladder = QuantumCircuit(wires)
    for wire in range(wires - 1):
        ladder.cx(wire, wire + 1)
    whole = ladder.copy()
    whole.rz(angle, wires - 1)
    return whole.compose(ladder.inverse()).to_gate()


def to_qiskit(circuit: Circuit, gates: Sequence[Gate]) -> tuple[Any, list[Angle]]:
    """A Qiskit circuit of `gates` and the measurements, and the angle behind each parameter.

    The register, read as a number, is an outcome of `Circuit.outcome_values`.
    """
    angles = [gate.angle for gate in gates if gate.angle and gate.angle.source != "fixed"]
    parameters = iter(ParameterVector("angle", len(angles)))
    measured = circuit.measured_wires
    built = QuantumCircuit(
        QuantumRegister(circuit.wires, "q"), ClassicalRegister(len(measured), REGISTER)
    )
    for gate in gates:
        angle = None
        if gate.angle is not None:
            angle = gate.angle.scale if gate.angle.source == "fixed" else next(parameters)
        built.append(to_instruction(gate.name, len(gate.wires), angle), gate.wires)
    built.measure(measured[::-1], range(len(measured)))
    return built, angles
