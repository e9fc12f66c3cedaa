"""What is reported of a job on a device."""

from typing import Literal

from pydantic import Field

from qfraud.core.options import Options

JobState = Literal[
    "waiting",  # to be sent
    "sending",
    "queued",
    "running",
    "done",
    "failed",
    "cancelled",
    "lost",  # paid for, but the result is gone
    "unsent",
    "over budget",
    "out of quota",
    "dry run",
]


class JobCost(Options):
    """Of the job's deepest circuit, in the device's own gates; and circuits times shots."""

    depth: int
    two_qubit_gates: int
    executions: int


class DeviceJob(Options):
    """A job of the IBM role. A gap is the distance of a readout from its noise-free value."""

    round: int
    purpose: Literal["check", "spsa"]
    device: str = Field(max_length=64)
    simulated: bool  # the device is a fake one
    real_rows: bool
    state: JobState
    cost: JobCost | None = None
    mean_gap: float | None = None
    largest_gap: float | None = None
    shot_gap: float | None = None  # the mean gap that shots alone would leave
    applied_in_round: int | None = None  # an SPSA step
