"""Results go to standard output; progress and logs go to standard error."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from qfraud.federation.events import log_round
from qfraud.report.backends import JOB_COLUMNS, backend_rows, job_notes, job_rows
from qfraud.report.labels import (
    describe_round,
    describe_rows,
    describe_whole_graph,
    metric_rows,
    rounded,
    why_no_metrics,
)

if TYPE_CHECKING:
    from qfraud.federation.coordinator import RoundReport

log = logging.getLogger("qfraud")


def plain(text: str) -> str:
    """Text from a user's file cannot move the cursor or start a new log line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _Handler(logging.Handler):
    def __init__(self, timed: bool) -> None:
        super().__init__()
        self._timed = timed

    def emit(self, record: logging.LogRecord) -> None:
        prefix = time.strftime("%H:%M:%S ", time.localtime(record.created)) if self._timed else ""
        prefix += "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time: a progress bar swaps it to keep lines above itself.
        print(prefix + plain(record.getMessage()), file=sys.stderr, flush=True)


def start_logging(timed: bool = False) -> None:
    """A command that runs for long has its lines `timed`."""
    for package in ("qfraud", "qfraud_client", "qfraud_lab", "qfraud_server"):
        logger = logging.getLogger(package)
        logger.handlers = [_Handler(timed)]
        logger.setLevel(logging.INFO)


@contextmanager
def round_progress() -> Iterator[Callable[["RoundReport"], None]]:
    """A progress bar on a terminal, and a line for each round anywhere else."""
    if not sys.stderr.isatty():
        yield log_round
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.description}"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("agreeing on features", total=None)
        yield lambda report: bar.update(
            task,
            completed=report.number,
            total=report.rounds,
            description=describe_round(vars(report)),
        )


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is set to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print("  " + "  ".join([name.ljust(first), *padded]))


def print_metrics(figures: Mapping[str, Any], which_rows: str) -> None:
    if figures["rows"]:
        print(f"\nOn {plain(which_rows)}: {describe_rows(figures)}\n")
        print_table(metric_rows(figures))
    else:
        threshold = rounded(figures["threshold"])
        print(f"\n{why_no_metrics(figures)} The alert threshold is {threshold}.")
    if whole_graph := describe_whole_graph(figures):
        print(f"\n{whole_graph}")
    print_backends(figures)


def print_backends(figures: Mapping[str, Any]) -> None:
    """Says nothing if all ran on `exact`. Clients wrote this text, so it is made plain."""
    if figures.get("backend", "exact") != "exact":
        print(f"\nBackend: {plain(figures['backend'])}")
    if any(name != "exact" for name, _ in backend_rows(figures)):
        print("\nBackends\n")
        print_table([(plain(name), count) for name, count in backend_rows(figures)])
    if jobs := figures.get("device_jobs"):
        print("\nJobs on a device\n")
        print_table([JOB_COLUMNS, *([plain(cell) for cell in row] for row in job_rows(jobs))])
        print("", *job_notes(jobs), sep="\n")
