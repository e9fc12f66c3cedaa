"""Results go to standard output; progress and logs go to standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from qfraud.federation.events import Event, Events, RefitRoundEnded, RoundEnded
from qfraud.report.backends import JOB_COLUMNS, backend_rows, job_notes, job_rows
from qfraud.report.gain_labels import gain_notes, gain_table, gain_tallies
from qfraud.report.labels import (
    describe_refit,
    describe_round,
    describe_rows,
    describe_whole_graph,
    line_for,
    metric_rows,
    rounded,
    why_no_metrics,
)

log = logging.getLogger("qfraud")


def plain(text: str) -> str:
    """Text from a user's file cannot move the cursor or start a new log line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class Console:
    """Prints events on standard error. A command that runs for long has its lines `timed`."""

    timed = has_bar = False

    def __call__(self, event: Event) -> None:
        is_round = isinstance(event, RoundEnded | RefitRoundEnded)
        if (line := line_for(event)) and not (self.has_bar and is_round):
            prefix = time.strftime("%H:%M:%S ") * self.timed + "warning: " * (line[0] != "info")
            # sys.stderr is looked up each time: a progress bar swaps it to keep lines above itself.
            print(prefix + plain(line[1]), file=sys.stderr, flush=True)

    @contextmanager
    def progress_bar(self, events: Events) -> Iterator[None]:
        """On a terminal, it takes the place of a line for each round."""
        if not sys.stderr.isatty():
            yield
            return
        from rich import console, progress

        def advance(event: Event) -> None:
            if isinstance(event, RoundEnded):
                report = event.progress.history[-1]
                text = describe_round(vars(report))
                bar.update(task, completed=report.number, total=report.rounds, description=text)
            elif isinstance(event, RefitRoundEnded):
                rounds = event.progress.plan.hyperparameters.refit_rounds
                bar.reset(task, completed=event.number, total=rounds, description="refitting")

        columns = (
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(compact=True),
            progress.TextColumn("{task.description}"),
        )
        bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
        task, self.has_bar = bar.add_task("agreeing on features", total=None), True
        with bar, events.heard_by(advance):
            yield


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is set to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print("  " + "  ".join([name.ljust(first), *padded]))


def print_metrics(metrics: Mapping[str, Any], which_rows: str) -> None:
    if metrics["rows"]:
        print(f"\nOn {plain(which_rows)}: {describe_rows(metrics)}\n")
        print_table(metric_rows(metrics))
        if refit := describe_refit(metrics):
            print(f"\n{refit}")
    else:
        threshold = rounded(metrics["threshold"])
        print(f"\n{why_no_metrics(metrics)} The alert threshold is {threshold}.")
    if whole_graph := describe_whole_graph(metrics):
        print(f"\n{whole_graph}")
    print_backends(metrics)
    print_verdict(metrics)


def print_gains(gains: Mapping[str, Mapping[str, Any]]) -> None:
    """Each bank's `bank_gain`, by its name."""
    if not gains:
        return
    header, *rows = gain_table(gains)
    if rows:
        print("\nAverage precision on a bank's test rows, and the federated model's gain\n")
        print_table([header, *([plain(cell) for cell in row] for row in rows)])
    print("", *map(plain, [*gain_notes(gains), *gain_tallies(gains)]), sep="\n")


def print_verdict(metrics: Mapping[str, Any]) -> None:
    if verdict := metrics.get("verdict"):
        print(f"\n{plain(verdict)}")


def print_backends(metrics: Mapping[str, Any]) -> None:
    """Says nothing if all ran on `exact`. Clients wrote this text, so it is made plain."""
    if metrics.get("backend", "exact") != "exact":
        print(f"\nBackend: {plain(metrics['backend'])}")
    if any(name != "exact" for name, _ in backend_rows(metrics)):
        print("\nBackends\n")
        print_table([(plain(name), count) for name, count in backend_rows(metrics)])
    if jobs := metrics.get("device_jobs"):
        print("\nJobs on a device\n")
        print_table([JOB_COLUMNS, *([plain(cell) for cell in row] for row in job_rows(jobs))])
        print("", *job_notes(jobs), sep="\n")
