"""What a circuit is made of. Names and bit order are PennyLane's: wire 0 is the highest bit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from qfraud.core.errors import InputError

if TYPE_CHECKING:  # every command imports this package, and should start without numpy
    from qfraud.core.arrays import Floats

MAX_WIRES = 24


class GateKind(NamedTuple):
    """How many wires a gate acts on (None for any number), and whether it takes an angle."""

    wires: int | None
    rotation: bool


# Every gate that is not a rotation is its own inverse.
GATE_KINDS = {
    **dict.fromkeys(["RX", "RY", "RZ"], GateKind(1, True)),
    **dict.fromkeys(["CRX", "CRY", "CRZ", "IsingXX", "IsingYY", "IsingZZ"], GateKind(2, True)),
    "MultiRZ": GateKind(None, True),
    **dict.fromkeys(["Hadamard", "PauliX", "PauliY", "PauliZ"], GateKind(1, False)),
    **dict.fromkeys(["CNOT", "CZ", "SWAP"], GateKind(2, False)),
    **dict.fromkeys(["CSWAP", "Toffoli"], GateKind(3, False)),
}


@dataclass(frozen=True)
class Angle:
    """The angle of a rotation, in radians. Make one with `weight`, `feature` or `fixed`.

    It is `scale` times entry `index` of the weights or of the input row, as `source` says.
    A fixed angle is `scale` itself.
    """

    source: Literal["weight", "input", "fixed"]
    index: int
    scale: float


def weight(index: int, scale: float = 1.0) -> Angle:
    """A trained angle: `scale` times weight number `index`. Several gates may use one weight."""
    return Angle("weight", index, scale)


def feature(index: int, scale: float = 1.0) -> Angle:
    """An angle that encodes data: `scale` times column `index` of the input row."""
    return Angle("input", index, scale)


def fixed(radians: float) -> Angle:
    """A constant angle, which is neither trained nor read from the input."""
    return Angle("fixed", 0, radians)


@dataclass(frozen=True)
class Gate:
    """One gate of a circuit.

    `name` is PennyLane's, and a key of `GATE_KINDS`. `wires` lists any control wires first.
    A rotation needs an `angle`, and other gates take none.
    """

    name: str
    wires: tuple[int, ...]
    angle: Angle | None = None

    def __post_init__(self) -> None:
        kind = GATE_KINDS.get(self.name)
        if kind is None:
            raise InputError(f"unknown gate {self.name!r}; the gates are {', '.join(GATE_KINDS)}")
        needed = kind.wires or max(len(self.wires), 1)
        if len(self.wires) != needed or len(set(self.wires)) != needed:
            raise InputError(f"{self.name} needs {needed} different wires, not {self.wires}")
        if kind.rotation != (self.angle is not None):
            raise InputError(f"{self.name} takes {'an' if kind.rotation else 'no'} angle")
        if self.angle is not None and self.angle.index < 0:
            raise InputError(f"{self.name} reads {self.angle.source} {self.angle.index}")

    @property
    def reads_input(self) -> bool:
        return self.angle is not None and self.angle.source == "input"

    def inverse(self) -> "Gate":
        if self.angle is None:
            return self
        return replace(self, angle=replace(self.angle, scale=-self.angle.scale))


@dataclass(frozen=True)
class Readout:
    """One output of a circuit, measured on `wires`.

    The `kind` "z" is the expectation of Z⊗…⊗Z, and "zeros" the probability that all wires read 0.
    """

    kind: Literal["z", "zeros"]
    wires: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.kind not in ("z", "zeros"):
            raise InputError(f"unknown readout {self.kind!r}; the readouts are z, zeros")
        if not self.wires or len(set(self.wires)) != len(self.wires):
            raise InputError(f"a readout needs one or more different wires, not {self.wires}")


@dataclass(frozen=True)
class Circuit:
    """A gate list that maps weights and an input row to one number for each readout.

    `gates` act in order on `wires` qubits, which start in |0⟩. With `amplitude_wires` = n, the
    first n wires instead start with the row's first 2**n values, normalised, as their amplitudes.

    >>> gates = Gate("RY", (0,), feature(0)), Gate("CRX", (0, 1), weight(0))
    >>> circuit = Circuit(2, gates, (Readout("z", (1,)),))
    >>> circuit.input_count, circuit.weight_count
    (1, 1)
    """

    wires: int
    gates: tuple[Gate, ...]
    readouts: tuple[Readout, ...]
    amplitude_wires: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.wires <= MAX_WIRES:
            raise InputError(f"a circuit has 1 to {MAX_WIRES} wires, not {self.wires}")
        if not self.readouts:
            raise InputError("a circuit needs a readout")
        used = {wire for gate in self.gates for wire in gate.wires}
        used |= {wire for readout in self.readouts for wire in readout.wires}
        if outside := sorted(used.union(range(self.amplitude_wires)) - set(range(self.wires))):
            raise InputError(f"wire {outside[0]} is not one of the circuit's {self.wires} wires")

    @cached_property
    def weight_count(self) -> int:
        return self._count("weight")

    @cached_property
    def input_count(self) -> int:
        return max(self._count("input"), 1 << self.amplitude_wires if self.amplitude_wires else 0)

    @cached_property
    def measured_wires(self) -> tuple[int, ...]:
        return tuple(sorted({wire for readout in self.readouts for wire in readout.wires}))

    def _count(self, source: str) -> int:
        angles = (gate.angle for gate in self.gates if gate.angle is not None)
        return max((angle.index + 1 for angle in angles if angle.source == source), default=0)

    def mask(self, wires: tuple[int, ...]) -> int:
        """The bits of a basis state's index that belong to `wires`."""
        return sum(1 << (self.wires - 1 - wire) for wire in wires)

    def readout_diagonals(self) -> "Floats":
        """Each readout's value in each basis state: (readouts, 2**wires)."""
        import numpy as np

        states = np.arange(1 << self.wires)
        diagonals = np.empty((len(self.readouts), len(states)))
        for diagonal, readout in zip(diagonals, self.readouts, strict=True):
            ones = np.bitwise_count(states & self.mask(readout.wires))
            diagonal[:] = 1.0 - 2.0 * (ones % 2) if readout.kind == "z" else ones == 0
        return diagonals

    def outcome_values(self) -> "Floats":
        """Each readout's value for each outcome of `measured_wires`: (readouts, outcomes)."""
        place = self.measured_wires.index
        readouts = (Readout(r.kind, tuple(map(place, r.wires))) for r in self.readouts)
        return Circuit(len(self.measured_wires), (), tuple(readouts)).readout_diagonals()
