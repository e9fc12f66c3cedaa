"""Show the columns, or the accounts and transfers, that drove one score."""

import argparse
from pathlib import Path

from qfraud.data.settings import ColumnSettings
from qfraud_cli import arguments, console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_and_data(parser)
    text = "the id that qfraud score writes: without an id column, the row's number from 1"
    parser.add_argument("--row", required=True, metavar="ID", help=text)
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="also draw it, in this page")
    arguments.add_history(parser)
    arguments.add_json(parser)
    arguments.add_scoring_columns(parser)


def run(given: argparse.Namespace) -> None:
    columns = arguments.read_settings(given, ColumnSettings)
    out = given.out and arguments.page_path(given.out)

    from qfraud.data.sources import open_files
    from qfraud.inference.detector import load

    data = open_files(given.data, columns)
    detector = load(given.model_path, history=given.history, allow_gap=given.allow_gap)
    found = detector.explain_in(data, columns, given.row)
    if out:
        found.save(out)
    if given.json:
        console.print_json(found.to_dict())
        return
    print(f"{console.plain(found.row)}: {found.verdict}")
    for table in found.tables().values():
        if table.rows:
            print()
            cells = ([console.plain(str(cell)) for cell in row] for row in table.rows)
            console.print_table([table.header, *cells])
    print(f"\nA positive effect speaks for fraud. {found.method}")
    print(f"Wrote {out}" if out else "--out FILE.html draws it.")
