"""Write a score and an alert for each transaction, or for each account of a graph."""

import argparse
from pathlib import Path

from pydantic import Field

from qfraud.backends import BackendChoice
from qfraud.core.files import protect_inputs
from qfraud.core.options import Options
from qfraud.data.settings import ColumnSettings
from qfraud_cli import arguments, console, device


class _Reasons(Options):
    reasons: int = Field(0, ge=0, le=20, description="add each alert's N strongest reasons")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the CSV to write")
    arguments.add_allow_drift(parser)
    text = "add DATA to the model's history, once it is scored"
    parser.add_argument("--update", action="store_true", help=text)
    arguments.add_history(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "explaining", _Reasons)
    device.add_scoring_backend(parser)
    arguments.add_scoring_columns(parser)


def run(given: argparse.Namespace) -> None:
    backend = arguments.read_settings(given, BackendChoice)
    columns = arguments.read_settings(given, ColumnSettings)
    reasons = arguments.read_settings(given, _Reasons).reasons

    from qfraud.data.sources import open_files
    from qfraud.inference.detector import load
    from qfraud.inference.score_file import check_score_path, write_scores
    from qfraud.model_api.model_file import model_path

    data = open_files(given.data, columns)
    detector = load(given.model_path, backend, history=given.history, allow_gap=given.allow_gap)
    protect_inputs(
        [given.out], [model_path(given.model_path), *arguments.input_paths(given, columns)]
    )
    check_score_path(given.out, detector)
    history = detector.history if given.update else None

    def rehearse() -> None:
        for _, batch in detector.read_checked(data, columns, given.allow_drift, with_ids=True):
            detector.score_rows(batch)

    if not device.send_jobs(detector.backend, rehearse, given.json):
        return
    device.warn_of_other_noise(detector)
    rows, alerts = write_scores(detector, data, columns, given.out, reasons, given.allow_drift)
    if history:
        added = history.add_from(data, columns, corrects=False)["transactions"]
        console.log.info(f"Added {added:,} transactions to {history.path}")
    if given.json:
        result = {"rows": rows, "alerts": alerts, "threshold": detector.threshold}
        console.print_json(result | device.backend_facts(detector.backend))
    else:
        console.log.info(f"Wrote {rows:,} scores to {given.out}; {alerts:,} are alerts")
