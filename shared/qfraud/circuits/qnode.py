"""A gate list as PennyLane operations, and as a QNode."""

from typing import Any

import pennylane as qml

from qfraud.circuits.gates import Circuit, Gate, Readout


def to_operation(gate: Gate, weights: Any, inputs: Any) -> Any:
    """The PennyLane operation for `gate`. `inputs` is one row or a batch."""
    make = getattr(qml, gate.name)
    angle = gate.angle
    if angle is None:
        return make(wires=gate.wires)
    if angle.source == "fixed":
        return make(angle.scale, wires=gate.wires)
    value = weights[angle.index] if angle.source == "weight" else inputs[..., angle.index]
    return make(value if angle.scale == 1 else angle.scale * value, wires=gate.wires)


def to_observable(readout: Readout) -> Any:
    if readout.kind == "zeros":
        return qml.Projector([0] * len(readout.wires), wires=readout.wires)
    return qml.prod(*(qml.Z(wire) for wire in readout.wires))


def to_qnode(circuit: Circuit, device: Any = "default.qubit", **options: Any) -> Any:
    """A QNode `f(inputs, weights)` that returns a list with the value of each readout.

    `device` is a PennyLane device or its name; `options` go to `qml.QNode`.
    """

    def run(inputs: Any, weights: Any) -> list[Any]:
        if circuit.amplitude_wires:
            amplitudes = inputs[..., : 1 << circuit.amplitude_wires]
            qml.AmplitudeEmbedding(amplitudes, range(circuit.amplitude_wires), normalize=True)
        for gate in circuit.gates:
            to_operation(gate, weights, inputs)
        return [qml.expval(to_observable(readout)) for readout in circuit.readouts]

    if isinstance(device, str):
        device = qml.device(device, wires=circuit.wires)
    return qml.QNode(run, device, **options)
