"""The settings that choose a backend. Each client has its own."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from qfraud.circuits.noise import CHANNELS, Noise, is_fake_device, parse_channel
from qfraud.core.options import Options

BACKENDS = {
    "exact": "qfraud.backends.exact:ExactBackend",
    "lightning.qubit": "qfraud.backends.lightning:LightningBackend",
    "aer": "qfraud.backends.aer:AerBackend",
    "ibm": "qfraud.backends.ibm.backend:IbmBackend",
}
LEAST_BUSY = "least-busy"
MAX_JOB_EXECUTIONS = 10_000_000  # IBM's limit
ZNE_SCALES = (1, 3, 5)
CANNOT_TRAIN = (
    "the backend ibm only scores; to train on a simulator and run samples on a device, "
    "give --ibm-device alone"
)


class BackendChoice(Options):
    backend: str = Field(
        "exact",
        max_length=64,
        description=f"what runs the circuits: {', '.join(BACKENDS)}, or a PennyLane device",
    )
    noise: str | None = Field(
        None,
        max_length=64,
        description=f"CHANNEL:P, with one of {', '.join(CHANNELS)}; or a device, such as FakeFez",
    )
    noise_after: Literal["entangling", "every"] = Field(
        "entangling", description="the gates that the channel follows"
    )
    readout_error: float = Field(0, ge=0, le=1, description="the chance that a measured bit flips")
    shots: int | None = Field(
        None, ge=1, le=MAX_JOB_EXECUTIONS, description="shots for each row, if not exact values"
    )
    shot_seed: int = Field(0, ge=0, lt=2**63, description="another value draws other shots")
    noise_in: Literal["all", "training"] = Field(
        "all", description="where noise and shots apply; validation and test may go without"
    )
    subgraphs: int = Field(
        8,
        ge=2,
        le=65_536,
        description="subgraphs that a graph model trains on in a round, gate by gate",
    )

    zne: bool = Field(False, description="extrapolate to zero noise from folded gates")
    decoupling: bool = Field(False, description="dynamical decoupling of a device's idle qubits")
    prune: float = Field(
        0, ge=0, le=3, description="score without the trained rotations below this, in radians"
    )

    ibm_device: str | None = Field(
        None,
        max_length=64,
        description=f"an IBM device to run samples on: a name, {LEAST_BUSY}, or a fake (FakeFez)",
    )
    ibm_round: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        (), max_length=500, description="a round that uses the device, if not first, middle, last"
    )
    ibm_rows: int = Field(8, ge=2, le=4096, description="rows in a round's sample")
    ibm_shots: int = Field(1024, ge=1, le=100_000, description="shots for each row on the device")
    ibm_real_rows: bool = Field(False, description="let real rows, not only probes, go to IBM")
    ibm_spsa: bool = Field(False, description="also take an SPSA step on the device")
    ibm_spsa_wait: float = Field(
        0, ge=0, le=3600, description="seconds that a round may wait for its SPSA step"
    )
    ibm_max_jobs: int = Field(10, ge=0, description="the budget in jobs, over the whole ledger")
    ibm_max_shots: int = Field(250_000, ge=0, description="the budget in shots, likewise")
    ibm_wait: float = Field(
        120, ge=0, le=86_400, description="seconds to wait for open jobs, once all else is done"
    )
    ibm_ledger: str | None = Field(None, min_length=1, description="the folder of the job ledger")
    ibm_dry_run: bool = Field(False, description="show what the jobs would cost, and send none")

    @field_validator("backend")
    @classmethod
    def _known_backend(cls, name: str) -> str:
        if name not in BACKENDS and "." not in name:
            raise ValueError(
                f"it should be one of {', '.join(BACKENDS)}, or a PennyLane device such as "
                "default.mixed"
            )
        return name

    @field_validator("noise")
    @classmethod
    def _known_noise(cls, text: str | None) -> str | None:
        if text is not None and not is_fake_device(text):
            parse_channel(text)
        return text

    @field_validator("ibm_device")
    @classmethod
    def _device_like(cls, name: str | None) -> str | None:
        if name and (name == LEAST_BUSY or is_fake_device(name) or re.fullmatch(r"ibm_\w+", name)):
            return name
        if name is None:
            return None
        raise ValueError(f"it should be a name like ibm_fez, {LEAST_BUSY}, or a fake like FakeFez")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if problems := [*self._noise_problems(), *self._device_problems()]:
            raise ValueError("; ".join(problems))
        return self

    def _noise_problems(self) -> list[str]:
        rules = {
            "a device's noise needs the backend aer": self.noise_device and self.backend != "aer",
            f"{self.backend} simulates no noise; use the backend exact or aer": (
                self.is_noisy and self.backend in ("lightning.qubit", "ibm")
            ),
            "noise_after needs a noise channel": (
                self.noise_after == "every" and self.channel_noise.channel is None
            ),
            "zne needs noise or a device": self.zne and not (self.noise or self.device),
            "decoupling needs a device, or a device's noise": (
                self.decoupling and not (self.noise_device or self.device)
            ),
        }
        return [problem for problem, broken in rules.items() if broken]

    def _device_problems(self) -> list[str]:
        if self.device is None:
            fields = BackendChoice.model_fields.items()
            changed = [name for name, field in fields if getattr(self, name) != field.default]
            return [f"{name} needs ibm_device" for name in changed if name.startswith("ibm_")]
        job = self.ibm_rows * self.ibm_shots * len(self.noise_scales) * (1 + self.ibm_spsa)
        rules = {
            "ibm_spsa trains on real rows, so it needs ibm_real_rows": (
                self.ibm_spsa and not self.ibm_real_rows
            ),
            "ibm_spsa_wait needs ibm_spsa": self.ibm_spsa_wait and not self.ibm_spsa,
            f"a job of {job:,} shots is over IBM's limit of {MAX_JOB_EXECUTIONS:,}": (
                self.has_ibm_role and job > MAX_JOB_EXECUTIONS
            ),
            f"the budget (ibm_max_jobs, ibm_max_shots) does not cover one job of {job:,} shots": (
                self.has_ibm_role
                and not self.ibm_dry_run
                and (self.ibm_max_jobs < 1 or self.ibm_max_shots < job)
            ),
        }
        return [problem for problem, broken in rules.items() if broken]

    @property
    def noise_device(self) -> str | None:
        """The fake device whose calibration is the noise."""
        return self.noise if self.noise and is_fake_device(self.noise) else None

    @property
    def channel_noise(self) -> Noise:
        if self.noise is None or self.noise_device:
            return Noise(readout_error=self.readout_error)
        return Noise(*parse_channel(self.noise), self.noise_after == "every", self.readout_error)

    @property
    def is_noisy(self) -> bool:
        return self.noise is not None or self.readout_error > 0

    @property
    def uses_pennylane(self) -> bool:
        return "." in self.backend

    @property
    def noise_scales(self) -> tuple[int, ...]:
        return ZNE_SCALES if self.zne else (1,)

    @property
    def device(self) -> str | None:
        """Where jobs go, if any do."""
        return self.ibm_device or (LEAST_BUSY if self.backend == "ibm" else None)

    @property
    def has_ibm_role(self) -> bool:
        """Whether a simulator does the work, and a device runs samples of it."""
        return self.ibm_device is not None and self.backend != "ibm"

    def without_ibm_role(self) -> "BackendChoice":
        """The simulator alone, without what only the device would use."""
        if not self.has_ibm_role:
            return self
        kept = {name: value for name, value in self if not name.startswith("ibm_")}
        kept["zne"] = self.zne and self.noise is not None
        kept["decoupling"] = self.decoupling and self.noise_device is not None
        return BackendChoice.parse(kept)

    def __str__(self) -> str:
        every = " after every gate" if self.noise_after == "every" else ""
        fake = " (simulated)" if is_fake_device(self.device or "") else ""
        parts = [
            self.backend,
            self.noise and f"noise {self.noise}{every}",
            self.readout_error and f"readout error {self.readout_error:g}",
            self.shots and f"{self.shots} shots",
            self.noise_in == "training" and "evaluated without noise",
            self.zne and "ZNE",
            self.decoupling and "decoupling",
            self.prune and f"pruned at {self.prune:g}",
            self.device and f"device {self.device}{fake}",
        ]
        return ", ".join(str(part) for part in parts if part)
