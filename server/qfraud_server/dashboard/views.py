"""What the page is sent. A part that is costly has a stamp, and is built only if that is new."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Any, Literal

from qfraud.privacy.statement import privacy_rows
from qfraud.report import backends, charts
from qfraud.report.circuit import circuit_of
from qfraud.report.labels import (
    HEADLINE_METRICS,
    METRIC_NAMES,
    NOISY_NOTE,
    describe_rows,
    describe_setting,
    rounded,
)
from qfraud_server.dashboard.clients import client_rows
from qfraud_server.dashboard.runs import Line, Run
from qfraud_server.dashboard.status import best_scores, model_title, status, tone_of, verdict

LogKind = Literal["all", "events", "warnings"]

LINES_SHOWN = 200
_JOBS_SHOWN = 200


def run_view(run: Run, seen: Collection[str]) -> dict[str, Any]:
    live = run.live
    clients = client_rows(live, run.state) if live else []
    kept = live.kept if live else 0
    parts = {
        "rounds": (run.stamp(len(run.history), kept), lambda: charts.by_round(run.history, kept)),
        "detection": (run.stamp(kept, run.plan is None), lambda: _detection(run)),
        "circuit": (run.stamp(run.plan is None), lambda: run.plan and circuit_of(run.plan)),
    }
    return {
        "status": status(run, clients),
        "clients": clients,
        "privacy": privacy_rows(live.privacy) if live else [],
        "is_private": live is not None and live.epsilon_spent is not None,
        "jobs": _jobs(run),
        "results": run.stamp() if run.results else None,
        "log": run.log_stamp if run.lines else None,
        "parts": _unseen(parts, seen),
    }


def _unseen(
    parts: Mapping[str, tuple[str, Callable[[], Any]]], seen: Collection[str]
) -> dict[str, Any]:
    stamped = ((name, f"{name}:{stamp}", build) for name, (stamp, build) in parts.items())
    return {n: {"stamp": s, "content": build()} for n, s, build in stamped if s not in seen}


def _detection(run: Run) -> dict[str, Any] | None:
    if (best := best_scores(run)) is None or not best[0].counts.any(axis=1).all():
        return None
    scores, threshold = best
    rows = describe_rows(scores.metrics(threshold))
    entity = run.plan.data_schema.entity if run.plan else "row"
    caution = " A threshold that is picked on them will do a little worse on new rows."
    if run.results and run.results.is_noisy:
        caution = f" {NOISY_NOTE}"
    which = "the test rows" if run.results else "the best round's validation rows"
    return {
        "note": f"On {which}: {rows}.{caution}",
        "unit": "transactions" if entity == "row" else f"{entity}s",
        "points": charts.operating_points(scores, threshold),
        "charts": charts.detection(scores, threshold),
    }


def _jobs(run: Run) -> dict[str, Any]:
    clients = sorted(run.live.clients.items()) if run.live else []
    jobs = [{"client": name, **job.model_dump()} for name, c in clients for job in c.jobs]
    shown = sorted(jobs, key=lambda job: job["round"])[-_JOBS_SHOWN:]
    notes = backends.job_notes(shown)
    if len(shown) < len(jobs):
        notes.append(f"These are the latest {len(shown)} of {len(jobs):,} jobs.")
    return {"header": backends.JOB_COLUMNS, "rows": backends.job_rows(shown), "notes": notes}


def log_view(run: Run, kind: LogKind, client: str, text: str) -> list[dict[str, Any]]:
    """The latest lines that pass the filters, newest first."""

    def passes(line: Line) -> bool:
        return (
            {"all": True, "events": not line.is_round, "warnings": line.level != "info"}[kind]
            and (not client or line.client == client or _mentions(line.message, client))
            and text.casefold() in line.message.casefold()
        )

    return [line._asdict() for line in islice(filter(passes, reversed(run.lines)), LINES_SHOWN)]


def _mentions(message: str, name: str) -> bool:
    """As a whole word: bank-1 is not in bank-12."""
    return any(f" {name}{end}" in f" {message} " for end in " ,;")


def comparison_view(runs: Sequence[Run], seen: Collection[str]) -> dict[str, Any]:
    def compared() -> list[Any]:
        tests = [(run.name, run.results.test if run.results else None) for run in runs]
        histories = {run.name: run.history for run in runs}
        return charts.compared_by_round(histories) + charts.compared_precision(tests)

    stamp = hash(tuple(run.stamp(run.name, len(run.history)) for run in runs))
    metrics = map(METRIC_NAMES.get, HEADLINE_METRICS)
    tested = {describe_rows(run.results.summary) for run in runs if run.results}
    return {
        "header": ["Run", "State", "Model", "Clients", "Rounds", *metrics],
        "runs": [_compared(run) | {"colour": charts.colour_of(n)} for n, run in enumerate(runs)],
        "note": "The metrics are for each finished run's test rows."
        + " Those rows differ between these runs, so compare with care." * (len(tested) > 1),
        "differences": _differences(runs),
        "parts": _unseen({"compared": (str(stamp), compared)}, seen),
    }


def _compared(run: Run) -> dict[str, Any]:
    cells = [""] * 3
    if live := run.live:
        rounds = f"{live.round:,} of {live.rounds:,}" if live.rounds else ""
        cells = [model_title(live), str(live.expected), rounds]
    cells += [rounded(run.results.summary[key]) if run.results else "" for key in HEADLINE_METRICS]
    state = "no better than chance" if verdict(run) else run.state
    return {"name": run.name, "state": state, "tone": tone_of(run), "cells": cells}


def _differences(runs: Sequence[Run]) -> dict[str, Any]:
    """The settings on which the finished runs do not all agree."""
    settings = {run.name: run.results.card.settings for run in runs if run.results}
    names = dict.fromkeys(name for recorded in settings.values() for name in recorded)
    rows = [[name, *(describe_setting(s.get(name)) for s in settings.values())] for name in names]
    return {"header": ["Setting", *settings], "rows": [r for r in rows if len(set(r[1:])) > 1]}
