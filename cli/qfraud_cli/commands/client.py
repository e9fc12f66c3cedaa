"""Take part in a deployment with this bank's own transactions."""

import argparse
from pathlib import Path

from qfraud.backends import BackendChoice
from qfraud.core.process import stopping_on_sigterm
from qfraud.data.settings import ColumnSettings, HistorySettings
from qfraud.federation.check_settings import CheckSettings
from qfraud_cli import arguments
from qfraud_client.settings import (
    ClientSettings,
    Consent,
    DataKind,
    Ending,
    Limits,
    NodeSettings,
    Pins,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="labelled transactions")
    arguments.add_test_files(parser, "test on this file instead of the latest 20%% of DATA")
    parser.add_argument("--kit", required=True, type=Path, metavar="DIR", help="this bank's kit")
    text = "the folder for the checkpoint and the final model"
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help=text)
    text = "join although DIR holds a model; when the new one comes, that is previous-model.qfraud"
    parser.add_argument("--overwrite", action="store_true", help=text)
    arguments.add_config(parser)
    arguments.add_settings(parser, "network", NodeSettings)
    arguments.add_settings(parser, "backend", BackendChoice)
    arguments.add_settings(parser, "data", DataKind)
    arguments.add_settings(parser, "checks", CheckSettings)
    arguments.add_settings(parser, "columns", ColumnSettings)
    arguments.add_settings(parser, "history", HistorySettings)
    arguments.add_settings(parser, "at the end", Ending)
    arguments.add_settings(parser, "privacy", Consent)
    arguments.add_settings(parser, "peers", Pins)
    arguments.add_settings(parser, "what the server may ask", Limits)
    arguments.shorten_help(
        parser,
        "kit out server config label positive test accounts backend max_epsilon allow_shared",
    )


def run(given: argparse.Namespace) -> None:
    settings = arguments.read_settings(given, ClientSettings)
    given.console.timed = True
    with stopping_on_sigterm():
        from qfraud_client.take_part import take_part

        model = take_part(given.data, given.test, given.kit, given.out, settings, given.overwrite)
        print(f"The final model is {model}")
