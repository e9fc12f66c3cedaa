"""A dashboard on a port."""

import logging
import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.federation.events import CONSOLE_ONLY
from qfraud.federation.link import Address
from qfraud_server.dashboard.app import Visits, build_app
from qfraud_server.dashboard.guard import Guard, is_loopback
from qfraud_server.dashboard.runs import DEPTH, Runs
from qfraud_server.dashboard.settings import DEFAULT_PORT, TOKEN_VARIABLE, DashboardSettings
from qfraud_server.http_port import HttpPort

log = logging.getLogger(CONSOLE_ONLY)  # the address has the token, which belongs in no file

_LOOPBACK = "127.0.0.1"
_EVERY_ADDRESS = {"0.0.0.0": _LOOPBACK, "::": "::1"}
_FAREWELL_SECONDS = 4.0  # the page asks every two


class Dashboard:
    """Serves the runs in `folders`. It binds its port at once, so that a clash shows early."""

    def __init__(
        self,
        folders: Sequence[Path],
        settings: DashboardSettings,
        is_healthy: Callable[[], bool] = lambda: True,
        depth: int = DEPTH,
    ) -> None:
        given = settings.dashboard_listen
        address = Address.parse(given or _LOOPBACK, DEFAULT_PORT)
        # A host name means a proxy or a network in front, even if the port itself is on loopback.
        token = _token(needed=not is_loopback(address.host) or bool(settings.allow_host))
        self._visits = Visits()
        app = build_app(Runs(folders, depth), is_healthy, self._visits)
        guarded = Guard(app, token, [address.host, *settings.allow_host])
        try:
            self._port = HttpPort(guarded, address)
        except InputError:
            if given:
                raise
            self._port = HttpPort(guarded, Address(_LOOPBACK, 0))
        shown = Address(_EVERY_ADDRESS.get(address.host, address.host), self._port.address.port)
        self.url = f"http://{shown}/" + (f"?token={token}" if token else "")

    def start(self) -> None:
        self._port.start()
        self.announce()

    def announce(self) -> None:
        log.info("The dashboard is at %s", self.url)

    def seconds_unseen(self) -> float:
        last = self._visits.last_at
        return float("inf") if last is None else time.monotonic() - last

    def close(self) -> None:
        """Stop, after giving an open page a moment to learn how the run ended."""
        if self.seconds_unseen() < _FAREWELL_SECONDS:
            time.sleep(_FAREWELL_SECONDS)
        self._port.close()


def _token(needed: bool) -> str | None:
    if not (given := os.environ.get(TOKEN_VARIABLE)):
        return secrets.token_urlsafe(24) if needed else None
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", given):
        raise InputError(f"{TOKEN_VARIABLE} should be 16 to 256 letters, digits, - and _")
    return given


def show(folders: Sequence[Path], settings: DashboardSettings, linger: float | None) -> None:
    """Serve until stopped, or until `linger` seconds pass with no run and no open page."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"there is no folder {folder}")
    dashboard, watched = Dashboard(folders, settings), Runs(folders)
    try:
        dashboard.start()
        _stay(dashboard, watched, linger)
    finally:
        dashboard.close()


def _stay(dashboard: Dashboard, runs: Runs, linger: float | None) -> None:
    active_at, before = time.monotonic(), None
    while linger is None or min(time.monotonic() - active_at, dashboard.seconds_unseen()) < linger:
        time.sleep(1)
        if linger is not None:
            stages = [r.live.stage for r in runs.refreshed() if r.live and r.state == "running"]
            if stages:
                active_at = time.monotonic()
            # Among the lines of many containers, the address soon scrolls out of sight.
            if before and stages != before and stages in ([], ["training"]):
                dashboard.announce()
            before = stages
    log.info("No run is going on, and no page was open for %g s; the dashboard ends", linger)
