"""The top of the page: what a run is doing and how well, in a few words and numbers."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any, get_args

from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.registry import installed_models
from qfraud.report.labels import counted, duration, rounded
from qfraud_server.dashboard.clients import MISSING, ClientRow
from qfraud_server.dashboard.runs import Run
from qfraud_server.record.live import Live, Stage

TONES = {
    "running": "live",
    "finished": "good",
    "failed": "bad",
    "unreadable": "bad",
    "silent": "bad",
    "stopped": "warn",
    "empty": "plain",
}
_STEPS = [stage for stage in get_args(Stage) if stage != "refitting"]  # that the page shows
_TIMED_ROUNDS = 20
_NAMES_SHOWN = 4
_NOT_YET = "–"  # noqa: RUF001


def verdict(run: Run) -> str | None:
    """The sentence that warns of a finished run's model, if there is one."""
    return run.results.summary.get("verdict") if run.results else None


def tone_of(run: Run) -> str:
    return "bad" if verdict(run) else TONES[run.state]


def model_title(live: Live) -> str:
    """A run may be of a model that is not installed beside the dashboard."""
    title = getattr(installed_models().get(live.model), "title", live.model)
    return title + " (paper preset)" * (live.preset == "paper")


def round_seconds(run: Run) -> float | None:
    """The mean of the latest rounds."""
    last = run.live.round if run.live else 0
    # The first round also compiles and prepares, so it counts only while it is alone.
    numbers = range(max(last - _TIMED_ROUNDS + 1, min(last, 2)), last + 1)
    times = [run.rounds[number]["seconds"] for number in numbers if number in run.rounds]
    return fmean(times) if times else None


def seconds_left(run: Run) -> float | None:
    live, each_round = run.live, round_seconds(run)
    if live is None or live.rounds is None or each_round is None or run.state != "running":
        return None
    return each_round * (live.rounds - live.round)


def best_scores(run: Run) -> tuple[ScoreHistogram, float] | None:
    """With their threshold: the test rows at the end, and the validation rows until then."""
    if run.results:
        return run.results.test, run.results.card.threshold
    if run.live is None or run.live.kept_scores is None or run.plan is None:
        return None
    scores, fraction = run.live.kept_scores.histogram(), run.plan.hyperparameters.alert_share
    return scores, scores.best_threshold() if fraction is None else scores.threshold_for(fraction)


def status(run: Run, clients: Sequence[ClientRow]) -> dict[str, Any]:
    live, state = run.live, run.state
    common = {"state": state, "tone": tone_of(run), "troubles": []}
    if live is None:
        hint = "This page fills in by itself once qfraud simulate or qfraud server writes to "
        title = "This run cannot be read" if run.problem else "No run here yet"
        return common | {"headline": title, "detail": run.problem or f"{hint}{run.folder}."}
    headline, detail = _words(run, live, clients)
    troubles = _troubles(clients) if live.stage != "waiting" else []
    if warnings := sum(line.level != "info" for line in run.lines):
        troubles.append(("warn", f"{counted(warnings, 'warning')} in the log below"))
    return common | {
        "headline": headline,
        "detail": detail,
        "stage": _STEPS.index("testing" if live.stage == "refitting" else live.stage),
        "progress": live.round / (live.rounds or 1),
        "round": live.round,
        "tiles": [*_quality(run, live), _attendance(live, clients), _clock(run, live)],
        "troubles": troubles,
    }


def _words(run: Run, live: Live, clients: Sequence[ClientRow]) -> tuple[str, str]:
    model, here = model_title(live), _here(clients)
    across = f"{model} across {counted(here, 'client')}"
    reached = f"after round {live.round:,} of {live.rounds:,}" if live.round else "before round 1"
    match run.state, live.stage:
        case "finished", _:
            kept = f"Round {live.kept:,} of {live.round:,} was kept"
            summary = run.results.summary if run.results else {}
            tested = f" and tested on {summary['test_rows']}" if summary.get("rows") else ""
            if warning := verdict(run):
                headline, reason = warning.split(": ", 1)
                return headline, f"{reason[0].upper()}{reason[1:]} {across}. {kept}{tested}."
            return "The model is ready", f"{across}. {kept}{tested}."
        case "failed", _:
            return f"The run broke off {reached}", f"The cause: {live.error}"
        case "stopped", _:
            how = f"{across}. A server resumes with the same command."
            return f"The run was halted {reached}", how
        case "silent", _:
            quiet = duration(time.time() - live.updated_at)
            return f"No sign of life {reached}", f"Nothing was written for {quiet}; it may be dead."
        case _, "waiting":
            rule = f"{model} begins once they are here; later, {live.quorum} make a quorum."
            return f"Waiting for clients: {here} of {live.expected} are here", rule
        case _ if here < live.quorum and len(clients) >= live.quorum:
            return f"Waiting for a quorum {reached}", f"{here} are here; it takes {live.quorum}."
        case _, "surveying":
            return "Agreeing on features", f"{across}, from their summed statistics."
        case _, "testing":
            return "Testing the best round", f"{across}. Round {live.kept:,} is kept."
        case _, "refitting":
            return "Refitting on all rows", f"{across}, from round {live.kept:,}."
        case _:
            number = min(live.round + 1, live.rounds or 1)
            return f"Training round {number:,} of {live.rounds:,}", f"{across}."


def _here(clients: Sequence[ClientRow]) -> int:
    return sum(client.state not in MISSING for client in clients)


def _quality(run: Run, live: Live) -> list[tuple[str, str, str]]:
    labels = "Average precision", "Fraud caught", "Alerts that are fraud"
    if (best := best_scores(run)) is None:
        if (spent := live.epsilon_spent) is None:
            return [(label, _NOT_YET, "not evaluated yet") for label in labels]
        budget = "Privacy spent", f"ε = {spent:.3g}", "the most by any client"
        return [budget, *((label, _NOT_YET, "evaluated only at the end") for label in labels[:2])]
    if not best[0].counts[1].any():
        noisy = run.results and run.results.is_noisy
        why = "hidden by privacy noise" if noisy else "no fraud to evaluate on"
        return [(label, _NOT_YET, why) for label in labels]
    metrics = run.results.summary if run.results else best[0].metrics(best[1])
    rows = "test rows" if run.results else f"validation, round {live.kept:,}"
    if run.results and run.results.is_noisy:
        rows += ", with privacy noise"
    return [
        (labels[0], rounded(metrics["average_precision"]), rows),
        (labels[1], f"{metrics['recall']:.0%}", f"of {counted(metrics['frauds'], 'fraud')}"),
        (labels[2], f"{metrics['precision']:.0%}", f"at the threshold {rounded(best[1])}"),
    ]


def _attendance(live: Live, clients: Sequence[ClientRow]) -> tuple[str, str, str]:
    here, known = _here(clients), max(live.expected, _here(clients))
    note = "all are taking part" if here == known else f"{live.quorum} make a quorum"
    note = "in the last round" if live.stage == "finished" else note
    return "Clients", f"{here} of {known}", note


def _clock(run: Run, live: Live) -> tuple[str, str, str]:
    each_round, left = round_seconds(run), seconds_left(run)
    note = "" if each_round is None else f"{duration(each_round)} a round"
    if run.state == "running":
        return "Time left", _NOT_YET if left is None else duration(max(left, 1)), note
    took = (live.ended_at or live.updated_at) - live.started_at
    return "Time taken", duration(took) if took else _NOT_YET, note


def _troubles(clients: Sequence[ClientRow]) -> list[tuple[str, str]]:
    """A tone and a phrase for each state that needs attention."""
    groups: dict[tuple[str, str], list[str]] = {}
    for client in clients:
        if client.tone in ("bad", "warn"):
            groups.setdefault((client.tone, client.state), []).append(client.name)
    phrases = []
    for (tone, state), names in groups.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        phrases.append((tone, f"{state.capitalize()}: {', '.join(names[:_NAMES_SHOWN])}{more}"))
    return phrases
