"""Show what a client would make of a bank's files, before anyone is waiting."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qfraud.core.failures import CheckError
from qfraud.data.settings import ColumnSettings, HistorySettings
from qfraud.federation.check_settings import CheckSettings
from qfraud_cli import arguments, console
from qfraud_client.settings import ClientSettings, DataKind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="labelled transactions")
    arguments.add_test_files(parser, "test on this file instead of the latest 20%% of DATA")
    text = "compare DATA with the training rows of this model file or run folder"
    parser.add_argument("--against", type=Path, metavar="MODEL", help=text)
    arguments.add_config(parser)
    arguments.add_json(parser)
    arguments.add_settings(parser, "data", DataKind)
    arguments.add_settings(parser, "checks", CheckSettings)
    arguments.add_settings(parser, "columns", ColumnSettings)
    arguments.add_settings(parser, "history", HistorySettings)


def run(given: argparse.Namespace) -> None:
    settings = arguments.read_settings(given, ClientSettings)  # so that a client's --config fits

    from qfraud.model_api.model_file import model_path, read_model
    from qfraud_client.preview import preview

    model = read_model(model_path(given.against)) if given.against else None
    found = preview(given.data, given.test, settings, model)
    found["warnings"] = list(dict.fromkeys([*given.events.warnings, *(new := found["warnings"])]))
    if given.json:
        console.print_json(found)
    else:
        _print(found)
    for warning in new:
        console.log.warning("%s", warning)
    if found["problems"]:
        raise CheckError.of("the data", found["problems"])
    console.log.info("A client would accept this data")


def _print(found: Mapping[str, Any]) -> None:
    for title, side in (
        ("To learn from", "training"),
        (f"To test on ({found['test_rows']})", "test"),
    ):
        counts = found[side]
        unlabelled = f", {counts['unlabelled']:,} without a label" * bool(counts["unlabelled"])
        frauds = f"{counts['frauds']:,} frauds{unlabelled}"
        print(f"{console.plain(title)}: {counts['rows']:,} {found['entity']}s, {frauds}")
    uses = {
        name: column.get("type") or f"left out: {column['left_out']}"
        for name, column in found["columns"].items()
    }
    for heading, lines in (("Roles", found["roles"]), ("Columns", uses)):
        print(f"\n{heading}\n" if lines else f"\n{heading}: none")
        width = max(map(len, lines), default=0)
        for name, text in lines.items():
            print(console.plain(f"  {name:{width}}  {text}"))
