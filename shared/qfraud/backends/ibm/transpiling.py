"""Transpiling a gate list to a device's native gates and qubits, with explicit idle times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qiskit.circuit.library import XGate
from qiskit.transpiler import PassManager, TranspilerError, generate_preset_pass_manager, passes

from qfraud.circuits import Angle, Circuit, Gate
from qfraud.circuits.qiskit_circuit import to_qiskit
from qfraud.core.errors import InputError


@dataclass(frozen=True)
class Native:
    """A transpiled circuit, and how it relates to the gate list."""

    circuit: Any  # a QuantumCircuit as wide as the device
    angles: list[Angle]  # one for each of its parameters, in their order
    starts: list[int]  # the qubit on which each wire starts

    @property
    def depth(self) -> int:
        return int(self.circuit.depth(lambda step: step.name not in ("delay", "barrier")))

    @property
    def two_qubit_gates(self) -> int:
        return sum(map(_entangles, self.circuit.data))


def check_fits(circuit: Circuit, target: Any) -> None:
    if circuit.wires > target.num_qubits:
        raise InputError(
            f"the circuit needs {circuit.wires} qubits, and the device has {target.num_qubits}"
        )


def transpile(
    circuit: Circuit, gates: Sequence[Gate], target: Any, scale: int = 1, decoupling: bool = False
) -> Native:
    """Transpile `gates` and the circuit's measurements. Each two-qubit gate runs `scale` times."""
    check_fits(circuit, target)
    logical, angles = to_qiskit(circuit, gates)
    try:
        routed = generate_preset_pass_manager(
            2, target=target, seed_transpiler=0, qubits_initially_zero=False
        ).run(logical)
    except TranspilerError as error:
        raise InputError(f"the circuit does not fit the device: {error.message}") from None

    # Fold after transpiling, which would cancel the copies. This also folds the routing gates.
    # Each device's two-qubit gate (CZ, ECR or CX) is its own inverse.
    folded = routed.copy_empty_like()
    for step in routed.data:
        for _ in range(scale if _entangles(step) else 1):
            folded.append(step)

    # The pulses go into the circuit because fake backends ignore the Sampler's own option.
    padding = passes.PadDelay(target=target)
    if decoupling:
        padding = passes.PadDynamicalDecoupling(target=target, dd_sequence=[XGate(), XGate()])
    timed = PassManager([passes.ALAPScheduleAnalysis(target=target), padding]).run(folded)
    native = _without_outer_delays(timed)
    starts = routed.layout.initial_index_layout(True) if routed.layout else range(circuit.wires)
    return Native(native, [angles[parameter.index] for parameter in native.parameters], [*starts])


def qubits_of(circuit: Any, step: Any) -> tuple[int, ...]:
    return tuple(circuit.find_bit(qubit).index for qubit in step.qubits)


def _entangles(step: Any) -> bool:
    return len(step.qubits) == 2 and step.name != "barrier"


def _without_outer_delays(timed: Any) -> Any:
    """Drop delays outside a qubit's gates, or a simulator must hold every qubit of the device."""
    busy: dict[Any, list[int]] = {}
    for place, step in enumerate(timed.data):
        for qubit in step.qubits if step.name != "delay" else ():
            busy.setdefault(qubit, []).append(place)
    trimmed = timed.copy_empty_like()
    for place, step in enumerate(timed.data):
        places = busy.get(step.qubits[0])
        if places and places[0] <= place <= places[-1]:
            trimmed.append(step)
    return trimmed
