"""Picks the engine for a backend, and checks its limit on qubits."""

from qfraud.backends.choice import BackendChoice
from qfraud.backends.density import MAX_NOISY_WIRES
from qfraud.backends.program import Backend
from qfraud.core.errors import InputError
from qfraud.models.qtgnn.engine import Engine
from qfraud.models.qtgnn.gate_engine import MeasuringEngine
from qfraud.models.qtgnn.subspace_engine import SubspaceEngine

MAX_MEASURED_QUBITS = 12  # each of the readouts takes a number for every basis state


def make_engine(backend: Backend, qubits: int) -> Engine:
    choice = backend.choice
    if choice.is_noisy and choice.backend != "aer":
        raise InputError(
            "noise takes qtgnn's states out of the subspace that the exact engine works in; "
            "add --backend aer"
        )
    if choice.has_ibm_role:
        _check_qubits(qubits, MAX_MEASURED_QUBITS, "a device")
    if not (choice.shots or choice.without_ibm_role().prune):
        if choice.backend == "exact":
            return SubspaceEngine()
        if choice.backend == "lightning.qubit":
            from qfraud.models.qtgnn.lightning_engine import LightningEngine

            return LightningEngine(backend)
    most = MAX_NOISY_WIRES if choice.backend == "aer" else MAX_MEASURED_QUBITS
    _check_qubits(qubits, most, choice)
    return MeasuringEngine(backend)


def _check_qubits(qubits: int, most: int, where: BackendChoice | str) -> None:
    if qubits > most:
        raise InputError(f"qtgnn takes up to {most} qubits on {where}, not {qubits}")
