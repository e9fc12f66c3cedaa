"""What a client says of itself. Only the gaps of a job on real rows depend on its rows."""

from pydantic import Field

from qfraud.backends.ibm.status import DeviceJob
from qfraud.core.options import Options


class ClientStatus(Options):
    name: str = Field(max_length=64)
    backend: str = Field(max_length=400)
    epsilon_spent: float | None = Field(None, ge=0)
    device_jobs: tuple[DeviceJob, ...] = Field((), max_length=1000)
