"""The noise that a user can name, and where in a circuit it acts."""

from dataclasses import dataclass

CHANNELS = (
    "depolarizing",
    "bit_flip",
    "phase_flip",
    "bit_phase_flip",
    "amplitude_damping",
    "phase_damping",
)


@dataclass(frozen=True)
class Noise:
    """After a gate, `channel` acts on each of its wires. `probability` is as in PennyLane."""

    channel: str | None = None
    probability: float = 0.0
    every_gate: bool = False  # otherwise only gates on two or more wires are noisy
    readout_error: float = 0.0  # the chance that a measured bit flips

    def follows(self, wires: tuple[int, ...]) -> bool:
        """Whether the channel acts after a gate on these wires."""
        return self.channel is not None and (self.every_gate or len(wires) > 1)


def is_fake_device(name: str) -> bool:
    return name.lower().startswith("fake")


def parse_channel(text: str) -> tuple[str, float]:
    """Split text such as "depolarizing:0.02" into the channel and its probability."""
    name, _, number = text.partition(":")
    channel = name.strip().lower().replace("-", "_")
    if channel not in CHANNELS:
        raise ValueError(
            f"{name!r} is no channel ({', '.join(CHANNELS)}) and no fake device, such as FakeFez"
        )
    try:
        probability = float(number)
    except ValueError:
        raise ValueError(f"it needs a probability, as in {channel}:0.02") from None
    if not 0 <= probability <= 1:
        raise ValueError("its probability should be from 0 to 1")
    return channel, probability
