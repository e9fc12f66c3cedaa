"""Show a model's history of transactions, add transactions or labels to it, or erase a card."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qfraud.core.errors import InputError
from qfraud.data.settings import ColumnSettings
from qfraud_cli import arguments, console

_COLUMNS = "id", "time", "label", "positive", "unlabelled", "label_time", "encoding"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", type=Path, metavar="MODEL", help="a model file or run folder")
    text = "transactions to add, with or without labels; or a file of ids and labels"
    arguments.add_optional_data(parser, text)
    parser.add_argument("--erase", metavar="ID", help="forget this card and its transactions")
    text = "the column that --erase goes by, if not the card's"
    parser.add_argument("--entity", dest="erase_by", metavar="COLUMN", help=text)
    arguments.add_history(parser, scores=False)
    arguments.add_json(parser)
    arguments.add_settings(parser, "columns", ColumnSettings, only=_COLUMNS)


def run(given: argparse.Namespace) -> None:
    columns = arguments.read_settings(given, ColumnSettings)
    if given.erase_by and given.erase is None:
        raise InputError("--entity needs --erase")

    from qfraud.data.sources import open_files
    from qfraud.inference.detector import load

    data = open_files(given.data, columns) if given.data else None
    history, done = load(given.model_path, history=given.history).history, dict[str, Any]()
    if data:
        done["added"] = added = history.add_from(data, columns)
        console.log.info(
            "Added {transactions:,} transactions and {labels:,} labels".format(**added)
        )
    if given.erase is not None:
        done["erased"] = erased = history.erase(given.erase, given.erase_by)
        if erased:
            console.log.info(f"Erased {erased:,} transactions")
        else:
            console.log.warning("The history had no transaction of %r", given.erase)
    found = history.describe()
    if given.json:
        console.print_json(found | done)
    elif found["transactions"]:
        _print(found)
    else:
        print(f"{history.path} is missing or empty; give DATA to fill it")


def _print(found: Mapping[str, Any]) -> None:
    counts = {name.capitalize(): found[name] for name in ("transactions", "labelled", "frauds")}
    counts |= {f"Values of {title}": count for title, count in found["entities"].items()}
    rows = [("From", found["first"]), ("To", found["last"])]
    rows += [(console.plain(name), f"{count:,}") for name, count in counts.items()]
    rows.append(("Label delay", found["label_delay"]))
    if found["signals_through"]:
        rows.append(("Other banks' signals, to", found["signals_through"]))
    console.print_table(rows)
