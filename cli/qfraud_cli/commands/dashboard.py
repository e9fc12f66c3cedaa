"""Show runs in a browser, finished or running, and compare them."""

import argparse
from pathlib import Path

from pydantic import Field

from qfraud.core.process import stopping_on_sigterm
from qfraud_cli import arguments
from qfraud_server.dashboard.settings import DashboardSettings


class _Settings(DashboardSettings):
    linger: float | None = Field(
        None, ge=5, description="exit once no run is going on and no page is open for X seconds"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a run's folder, or a folder of runs"
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help=text)
    text = "the same as --dashboard-listen"
    parser.add_argument(
        "--listen",
        dest="dashboard_listen",
        default=argparse.SUPPRESS,
        metavar="HOST:PORT",
        help=text,
    )
    arguments.add_settings(parser, "dashboard", _Settings)


def run(given: argparse.Namespace) -> None:
    settings = arguments.read_settings(given, _Settings)
    given.console.timed = True
    with stopping_on_sigterm():
        from qfraud_server.dashboard.hosting import show

        show(given.folders, settings, settings.linger)
