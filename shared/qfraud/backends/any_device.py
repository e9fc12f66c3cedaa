"""Any other PennyLane device, through a plain QNode. This is slow: it has no readout matrices."""

import warnings
from importlib.metadata import entry_points
from typing import Any

import numpy as np
import pennylane as qml
from autograd import make_vjp  # type: ignore[import-untyped]
from pennylane import numpy as tracked

from qfraud.backends.choice import BACKENDS, BackendChoice
from qfraud.backends.program import Backend, Differentiated, Gradients, Program
from qfraud.circuits import Circuit, Gate, Readout, feature
from qfraud.circuits.qnode import to_qnode
from qfraud.core.arrays import Floats, chunks
from qfraud.core.errors import InputError

# Left alone, this device samples 1,024 shots even when asked for exact values.
_DEVICE_OPTIONS = {"qiskit.aer": {"backend": "aer_simulator_statevector", "shots": None}}
_BATCH_AMPLITUDES = 1 << 18


class AnyDeviceBackend(Backend):
    """Runs the PennyLane device that `choice.backend` names, after a trial circuit on it."""

    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        name = choice.backend
        if name == "qiskit.remote":
            raise InputError(
                "qiskit.remote would send a job for each row, with no budget; use --backend ibm"
            )
        installed = entry_points(group="pennylane.plugins").names - {"qiskit.remote"}
        if name not in installed:
            known = ", ".join(dict.fromkeys([*BACKENDS, *sorted(installed)]))
            raise InputError(f"unknown backend {name!r}; choose from {known}")
        gates = Gate("RY", (0,), feature(0)), Gate("CNOT", (0, 1))
        try:
            with warnings.catch_warnings(action="ignore"):
                self.compile(Circuit(2, gates, (Readout("z", (1,)),))).run([], [[1.0]])
        except Exception as error:  # each plugin has errors of its own
            noisy = "noisy circuits; use exact, aer or default.mixed"
            what = noisy if choice.is_noisy else "circuits"
            raise InputError(f"the device {name} cannot run these {what} ({error})") from None

    def compile(self, circuit: Circuit) -> Program:
        name = self.choice.backend
        device = qml.device(name, wires=circuit.wires, **_DEVICE_OPTIONS.get(name, {}))
        return _OnQNode(circuit, to_qnode(circuit, device, noise=self.choice.channel_noise))


class _OnQNode(Program):
    def __init__(self, circuit: Circuit, qnode: Any) -> None:
        super().__init__(circuit)
        self._qnode = qnode
        # The parameter-shift rule cannot differentiate a batch with respect to its inputs.
        self._broadcasts = qnode.device.name in ("default.qubit", "default.mixed")
        self._batch_rows = max(_BATCH_AMPLITUDES >> 2 * circuit.wires, 1)

    def _values(self, weights: Any, inputs: Any) -> Any:
        width = len(self.circuit.readouts)
        pieces = chunks(len(inputs), self._batch_rows) if self._broadcasts else range(len(inputs))
        values = [np.empty((0, width))]
        for piece in pieces:
            rows = inputs[piece]
            # A readout that no input reaches has one value for the whole batch.
            ones = np.ones(len(rows) if self._broadcasts else 1)
            values.append(tracked.stack([mean * ones for mean in self._qnode(rows, weights)], -1))
        return tracked.concatenate(values)

    def _encodable(self, inputs: Floats) -> Floats:
        """As on the other backends, a non-finite amplitude is 0, and a row of zeros is |0⟩."""
        inputs = inputs.copy()
        if self.circuit.amplitude_wires:
            amplitudes = inputs[:, : 1 << self.circuit.amplitude_wires]
            amplitudes[~np.isfinite(amplitudes)] = 0
            amplitudes[~amplitudes.any(axis=1), 0] = 1
        return inputs

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return np.asarray(self._values(weights, self._encodable(inputs)), np.float64)

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        angles = tracked.array(weights)
        rows = tracked.array(self._encodable(inputs), requires_grad=wrt_inputs)
        wrt = (0, 1) if wrt_inputs else (0,)
        gradients, values = make_vjp(self._values, wrt)(angles, rows)

        def pullback(grad_values: Floats) -> Gradients:
            found = [np.asarray(gradient, np.float64) for gradient in gradients(grad_values)]
            return found[0], found[1] if wrt_inputs else None

        return np.asarray(values, np.float64), pullback
