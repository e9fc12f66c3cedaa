"""The settings of a server, beside those of the training."""

from typing import Self

from pydantic import Field, model_validator

from qfraud.core.options import Options
from qfraud.federation.link import DEFAULT_MESSAGE_MEGABYTES, DEFAULT_PORT
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation import SMALLEST_GROUP
from qfraud_server.dashboard.settings import ServerDashboardSettings

MAX_CLIENTS = 1000
_WEEK = 7 * 86_400


class Attendance(Options):
    """Whom the server waits for, and how long."""

    clients: int | None = Field(
        None,
        ge=1,
        le=MAX_CLIENTS,
        description="how many clients to wait for (default: all that the kit allows)",
    )
    quorum: int | None = Field(
        None,
        ge=1,
        description="the fewest clients that make a round (default: two thirds, and at least 3)",
    )
    join_wait: float = Field(
        900, ge=0, le=_WEEK, description="seconds to wait for all clients before a quorum will do"
    )
    round_deadline: float = Field(
        600, gt=0, le=_WEEK, description="seconds after which a step closes, if it has a quorum"
    )
    patience: float = Field(
        3600, ge=0, le=_WEEK, description="seconds without a quorum before the server gives up"
    )
    handover_wait: float = Field(
        120, ge=0, le=_WEEK, description="seconds to wait for absent clients to take the model"
    )

    @model_validator(mode="after")
    def _quorum_can_be_met(self) -> Self:
        if self.clients is not None and (self.quorum or 0) > self.clients:
            raise ValueError(f"a quorum of {self.quorum} is more than the {self.clients} clients")
        return self

    def among(self, available: int) -> "Attendance":
        """With nothing left open, where `available` clients could come."""
        clients = self.clients or available
        quorum = self.quorum or max(-(-2 * clients // 3), min(clients, SMALLEST_GROUP))
        chosen = Attendance.pick(self).model_dump() | {"clients": clients, "quorum": quorum}
        return Attendance.parse(chosen)


class HubSettings(Options):
    listen: str = Field(f"127.0.0.1:{DEFAULT_PORT}", description="HOST:PORT for clients to dial")
    lost_after: float = Field(
        60, ge=1, le=_WEEK, description="seconds of silence after which a client counts as gone"
    )
    max_message_mb: int = Field(
        DEFAULT_MESSAGE_MEGABYTES, ge=1, le=1024, description="the largest reply to accept, in MiB"
    )


class RunSettings(Attendance, TrainingSettings):
    pass


class ServerSettings(HubSettings, ServerDashboardSettings, RunSettings):
    pass
