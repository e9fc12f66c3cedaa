"""The settings of a dashboard. Its token comes from the environment, where `ps` cannot see it."""

from pydantic import Field

from qfraud.core.options import Options
from qfraud.data.settings import Names

DEFAULT_PORT = 8050
TOKEN_VARIABLE = "QFRAUD_DASHBOARD_TOKEN"


class DashboardSettings(Options):
    """Where a dashboard listens, and the host names that it answers to."""

    dashboard_listen: str | None = Field(
        None,
        description=f"HOST:PORT of the dashboard; off loopback it demands a token "
        f"(default: 127.0.0.1:{DEFAULT_PORT}, or any port if that is taken)",
    )
    allow_host: Names = Field((), description="a host name by which browsers reach the dashboard")


class ServerDashboardSettings(DashboardSettings):
    """The same for a server, which may also go without a dashboard."""

    dashboard: bool = Field(True, description="show the run in a browser while it goes on")
