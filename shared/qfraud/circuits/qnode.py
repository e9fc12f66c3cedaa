"""A gate list as PennyLane operations, and as a QNode."""

from functools import partial
from typing import Any

import pennylane as qml

from qfraud.circuits.gates import Circuit, Gate, Readout
from qfraud.circuits.noise import Noise

_CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "bit_flip": qml.BitFlip,
    "phase_flip": qml.PhaseFlip,
    "bit_phase_flip": partial(qml.PauliError, "Y"),
    "amplitude_damping": qml.AmplitudeDamping,
    "phase_damping": qml.PhaseDamping,
}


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


def to_qnode(
    circuit: Circuit, device: Any = "default.qubit", *, noise: Noise | None = None, **options: Any
) -> Any:
    """Export `circuit` as a QNode `f(inputs, weights)` that returns a list of readout values.

    `inputs` is one row or a batch. `device` is a PennyLane device or its name, and `options` go to
    `qml.QNode`. `noise` needs a device that supports channels, such as default.mixed.
    """

    def run(inputs: Any, weights: Any) -> list[Any]:
        if circuit.amplitude_wires:
            amplitudes = inputs[..., : 1 << circuit.amplitude_wires]
            qml.AmplitudeEmbedding(amplitudes, range(circuit.amplitude_wires), normalize=True)
        for gate in circuit.gates:
            to_operation(gate, weights, inputs)
            if noise and noise.channel and noise.follows(gate.wires):
                for wire in gate.wires:
                    _CHANNELS[noise.channel](noise.probability, wires=wire)
        if noise and noise.readout_error:
            for wire in circuit.measured_wires:
                qml.BitFlip(noise.readout_error, wires=wire)
        return [qml.expval(observable) for observable in observables]

    if isinstance(device, str):
        device = qml.device(device, wires=circuit.wires)
    observables = [to_observable(readout) for readout in circuit.readouts]
    if device.name == "default.mixed":
        # For other observables it takes roots of probabilities, whose gradient at 0 is NaN.
        observables = [qml.Hermitian(qml.matrix(op), op.wires) for op in observables]
    return qml.QNode(run, device, **options)
