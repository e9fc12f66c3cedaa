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
        parser, "out test model rounds epsilon clients bank backend label positive"
    )


def run(given: argparse.Namespace) -> None:
    settings = settings_for_files(given)

    from qfraud.report.run_folder import check_run_folder
    from qfraud_lab.recorded import recorded
    from qfraud_lab.simulation import load_banks, simulate

    check_run_folder(given.out, given.overwrite)
    banks = load_banks(given.data, given.test, settings)
    with recorded(given.out, settings, len(banks.shards), given.overwrite, given.events) as finish:
        with given.console.progress_bar(given.events):
            outcome = simulate(banks.shards, settings, given.events)
        summary = banks.summary(outcome, given.events)
        finish(outcome, summary)
    if given.json:
        console.print_json(summary)
    else:
        console.print_metrics(summary, banks.test_rows)
        print(f"\nWrote {given.out / 'model.qfraud'} and {given.out / 'report.html'}")
