"""Run the server of a deployment, or resume its run."""

import argparse
from pathlib import Path

from qfraud.core.process import stopping_on_sigterm
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli import arguments, console
from qfraud_server.dashboard.settings import ServerDashboardSettings
from qfraud_server.settings import Attendance, HubSettings, ServerSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kit", required=True, type=Path, metavar="DIR", help="the server's kit")
    text = "the folder for the run store, the model and the report"
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help=text)
    text = "replace a run in RUN that is finished, or has other settings"
    parser.add_argument("--overwrite", action="store_true", help=text)
    arguments.add_config(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "network", HubSettings)
    arguments.add_settings(parser, "dashboard", ServerDashboardSettings)
    arguments.add_settings(parser, "waiting", Attendance)
    arguments.add_settings(parser, "training", TrainingSettings)
    arguments.add_model_settings(parser)
    arguments.shorten_help(parser, "kit out config listen clients model rounds quorum epsilon json")


def run(given: argparse.Namespace) -> None:
    settings = arguments.read_settings(given, ServerSettings)
    given.console.timed = True
    with stopping_on_sigterm():
        from qfraud.report.run_folder import read_results
        from qfraud_server.serve import serve

        serve(given.kit, given.out, settings, given.events, given.overwrite)
        summary = read_results(given.out).summary
        if given.json:
            console.print_json(summary)
        else:
            console.print_metrics(summary, summary["test_rows"])
            print(f"\nThe model and the report are in {given.out}")
