"""Split a table among clients, train across them, and report."""

import argparse
from pathlib import Path

from qfraud.backends import BackendChoice
from qfraud.data.settings import ColumnSettings
from qfraud.federation.check_settings import CheckSettings
from qfraud.model_api.settings import TrainingSettings
from qfraud_cli import arguments, console
from qfraud_cli.data_files import settings_for_files
from qfraud_lab.settings import GroupSettings, ShardingSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="labelled transactions")
    arguments.add_run_folder(parser, required=True)
    arguments.add_test_files(parser, "evaluate on this file instead of a held-out 20%% of DATA")
    text = "also compare, at each bank, with the same model and boosting trained on its rows alone"
    parser.add_argument("--baselines", action="store_true", help=text)
    arguments.add_config(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "training", TrainingSettings)
    arguments.add_settings(parser, "clients", ShardingSettings)
    arguments.add_settings(parser, "checks, with --bank", CheckSettings)
    arguments.add_settings(parser, "backend", BackendChoice)
    arguments.add_settings(parser, "mixed backends", GroupSettings)
    arguments.add_settings(parser, "columns", ColumnSettings)
    arguments.add_model_settings(parser)
    arguments.shorten_help(
        parser,
        "out test model rounds epsilon clients bank backend label positive entity shared baselines",
    )


def run(given: argparse.Namespace) -> None:
    settings = settings_for_files(given)

    from qfraud.report.run_folder import check_run_folder
    from qfraud_lab.simulation import load_banks
    from qfraud_lab.whole_run import whole_run

    check_run_folder(given.out, given.overwrite)
    banks = load_banks(given.data, given.test, settings)
    where = given.out, given.overwrite, given.events
    progress = given.console.progress_bar(given.events)
    summary = whole_run(banks, settings, *where, progress=progress, gains=given.baselines)
    if given.json:
        console.print_json(summary)
    else:
        console.print_metrics(summary, banks.test_rows)
        console.print_gains(summary.get("bank_gains", {}))
        print(f"\nWrote {given.out / 'model.qfraud'} and {given.out / 'report.html'}")
