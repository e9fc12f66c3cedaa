"""A real or fake device behind Qiskit Runtime. No other module handles the token."""

import zlib
from collections.abc import Sequence
from typing import Any

from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerV2
from qiskit_ibm_runtime.accounts import AccountManager
from qiskit_ibm_runtime.exceptions import (
    IBMAccountError,
    IBMInputValueError,
    IBMNotAuthorizedError,
    RuntimeJobNotFound,
)

from qfraud.backends.choice import LEAST_BUSY
from qfraud.backends.ibm.calibration import noise_model
from qfraud.backends.ibm.fakes import fake_backend
from qfraud.circuits.noise import is_fake_device
from qfraud.core.errors import InputError

_CHANNEL = "ibm_quantum_platform"


class Device:
    """A real device. The constructor looks up the token, and stays offline until `connect`."""

    simulated = False
    poll_seconds = 5.0

    def __init__(self, name: str) -> None:
        self.name = name
        self.target: Any = None  # the device's gates and calibration, once connected
        self._backend: Any = None
        self._service: Any = None
        self._secret = "" if self.simulated else _token(name)

    def connect(self) -> None:
        if self.target is not None:
            return
        try:
            self._service = service = QiskitRuntimeService(channel=_CHANNEL)
            backend = (
                service.least_busy() if self.name == LEAST_BUSY else service.backend(self.name)
            )
        except QiskitBackendNotFoundError:
            known = ", ".join(backend.name for backend in self._service.backends()) or "none"
            raise InputError(
                f"no IBM device {self.name} is online; your account has {known}"
            ) from None
        except (IBMAccountError, IBMInputValueError, IBMNotAuthorizedError) as error:
            # The library blames the token even if it was the network that failed.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise InputError(f"cannot sign in to IBM Quantum: {self.explain(error)}") from None
        self.name, self._backend, self.target = backend.name, backend, backend.target

    def explain(self, error: object) -> str:
        """The error's text with the token removed, since an error may quote a request."""
        text = str(error) or type(error).__name__
        return (text.replace(self._secret, "[token]") if self._secret else text)[:300]

    def has_quota(self) -> bool:
        # Past the limit, the service takes a job all the same, and holds it until next month.
        return not self._service.usage().get("usage_limit_reached")

    def send(self, pubs: Sequence[Any], tag: str, key: str) -> str:
        sampler = SamplerV2(mode=self._backend)
        sampler.options.environment.private = True
        sampler.options.environment.job_tags = [tag]
        return str(self._run(sampler, pubs, key).job_id())

    def _run(self, sampler: Any, pubs: Sequence[Any], key: str) -> Any:
        return sampler.run(pubs)

    def find(self, tag: str) -> str | None:
        """The id of the job that has this tag."""
        return next((job.job_id() for job in self._service.jobs(limit=1, job_tags=[tag])), None)

    def job(self, job_id: str) -> Any:
        """The job with this id, or None if the service does not know it."""
        try:
            return self._service.job(job_id)
        except RuntimeJobNotFound:
            return None


class FakeDevice(Device):
    """A simulated device. It keeps its jobs in memory, as Qiskit's local service cannot."""

    simulated = True
    poll_seconds = 0.1

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._backend = fake_backend(name)
        self.name, self.target = type(self._backend).__name__, self._backend.target
        # Otherwise the first job models the noise of the whole device.
        self._backend.sim = AerSimulator()
        self._jobs: dict[str, Any] = {}

    def has_quota(self) -> bool:
        return True

    def _run(self, sampler: Any, pubs: Sequence[Any], key: str) -> Any:
        simulator = sampler.options.simulator
        simulator.noise_model = noise_model(self.target, [pub[0] for pub in pubs])
        simulator.seed_simulator = 1 + zlib.crc32(key.encode())  # 0 would mean no seed
        job = sampler.run(pubs)
        self._jobs[job.job_id()] = job
        return job

    def find(self, tag: str) -> None:
        return None

    def job(self, job_id: str) -> Any:
        return self._jobs.get(job_id)


def make_device(name: str) -> Device:
    return FakeDevice(name) if is_fake_device(name) else Device(name)


def _token(device: str) -> str:
    try:
        return str(AccountManager.get(channel=_CHANNEL).token)
    except (IBMAccountError, OSError, ValueError):
        raise InputError(
            f"the device {device} needs an IBM Quantum token: set QISKIT_IBM_TOKEN or save an "
            "account. To simulate a device instead, name a fake one, such as --ibm-device FakeFez"
        ) from None
