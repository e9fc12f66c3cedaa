"""Write a score and an alert for each transaction."""

import argparse
from pathlib import Path

from qfraud.backends import BackendChoice
from qfraud.errors import InputError
from qfraud.settings import ColumnSettings
from qfraud_cli import arguments, console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the CSV to write")
    arguments.add_json(parser)
    arguments.add_settings(parser, "backend", BackendChoice)
    arguments.add_settings(parser, "columns", ColumnSettings, only=["id"])


def run(given: argparse.Namespace) -> None:
    backend = arguments.read_settings(given, BackendChoice)
    columns = arguments.read_settings(given, ColumnSettings)

    from qfraud.data.dataset import Dataset
    from qfraud.detector import load
    from qfraud.model_file import model_path
    from qfraud.scoring import score_files

    detector, data = load(given.model_path, backend), Dataset(given.data, columns.id)
    inputs = [model_path(given.model_path), *given.data]
    if given.out.exists() and any(map(given.out.samefile, inputs)):
        raise InputError(f"--out {given.out} is one of the inputs; choose another file")
    rows, alerts = score_files(detector, data, given.out, columns.id)
    if given.json:
        console.print_json({"rows": rows, "alerts": alerts, "threshold": detector.threshold})
    else:
        console.log.info(f"Wrote {rows:,} scores to {given.out}; {alerts:,} are alerts")
