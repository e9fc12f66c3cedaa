from contextlib import ExitStack

import pytest

from benchmarks.deployment.processes import LOOPBACK
from qfraud_server.dashboard.hosting import Dashboard
from qfraud_server.dashboard.settings import TOKEN_VARIABLE, DashboardSettings


@pytest.fixture
def serve_folders(monkeypatch):
    """Starts a dashboard on a free port, and gives its printed address."""
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    monkeypatch.setattr("qfraud_server.dashboard.hosting._FAREWELL_SECONDS", 0)
    with ExitStack() as stack:

        def serve(*folders, healthy=True, **settings):
            chosen = DashboardSettings(**{"dashboard_listen": f"{LOOPBACK}:0"} | settings)
            dashboard = Dashboard(folders, chosen, lambda: healthy)
            stack.callback(dashboard.close)
            dashboard.start()
            return dashboard.url

        yield serve
