from contextlib import ExitStack

import pytest

from benchmarks.deployment.processes import LOOPBACK
from qfraud_cli.main import main
from qfraud_server.dashboard.hosting import Dashboard
from qfraud_server.dashboard.settings import TOKEN_VARIABLE, DashboardSettings
from tests.support.tables import transactions


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A folder with data.csv, and with the runs `runs/first` and `runs/second`."""
    root = tmp_path_factory.mktemp("finished")
    transactions().to_csv(root / "data.csv", index=False)
    for name, rounds in (("first", 4), ("second", 2)):
        command = "simulate", root / "data.csv", "--out", root / "runs" / name, "--clients", 3
        assert main([*map(str, command), "--rounds", str(rounds)]) == 0
    return root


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
