"""Write a finished run's report, as one HTML file."""

import argparse
from pathlib import Path

from qfraud_cli import arguments, console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's folder")
    text = "the page to write (default: DIR/report.html)"
    parser.add_argument("--out", type=Path, metavar="FILE.html", help=text)


def run(given: argparse.Namespace) -> None:
    from qfraud.core.files import write_atomically
    from qfraud.report.page import report_page
    from qfraud.report.run_folder import REPORT_FILE_NAME, read_results

    out = arguments.page_path(given.out or given.folder / REPORT_FILE_NAME)
    write_atomically(out, report_page(read_results(given.folder)))
    console.log.info("Wrote %s", out)
