"""How metrics are named and rounded, on the console and on the page."""

from collections.abc import Mapping
from typing import Any

from qfraud.federation.events import Event, Logged, RefitRoundEnded, RoundEnded

METRIC_NAMES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC-AUC",
    "precision_at_k": "Precision in the top {k}",
    "log_loss": "Log loss",
    "threshold": "Alert threshold",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "specificity": "Specificity",
    "false_positive_rate": "False-positive rate",
    "g_mean": "G-mean",
    "mcc": "MCC",
    "accuracy": "Accuracy",
}
HEADLINE_METRICS = ("average_precision", "roc_auc", "precision", "recall", "f1")
NOISY_NOTE = "These metrics come from a few counts with privacy noise in them, so they are rough."
RESAMPLED_NOTE = (
    "Each bank counted a secret resample of its rows, so the counts here are near the true ones "
    "and the intervals are a little too narrow. For exact figures, a bank can run "
    "qfraud evaluate --no-refit."
)


def rounded(value: float | None) -> str:
    """Three digits, counted from the first that is not a leading 0 or 9."""
    if value is None:
        return "undefined"
    distance = min(abs(value), abs(1 - value)) or 1
    return f"{value:.{3 + sum(distance < 10**-zeros for zeros in range(2, 7))}f}"


def metric_names(metrics: Mapping[str, Any]) -> dict[str, str]:
    by_card = {"card_precision": "Card precision in the top 100 a day"}
    return METRIC_NAMES | {key: name for key, name in by_card.items() if key in metrics}


def metric_rows(metrics: Mapping[str, Any]) -> list[tuple[str, str]]:
    names = metric_names(metrics).items()
    return [(name.format(**metrics), rounded(metrics[key])) for key, name in names]


def describe_rows(metrics: Mapping[str, Any]) -> str:
    rows, frauds, rate = metrics["rows"], metrics["frauds"], metrics["fraud_rate"]
    counted = f"{rows:,} rows, {frauds:,} of them fraud"
    if not rows:
        return counted
    if abs(rate - frauds / rows) > 1e-12:
        return f"{counted}, weighted to a fraud rate of {rate:.3%}"
    return f"{counted} ({rate:.3%})"


def why_no_metrics(metrics: Mapping[str, Any]) -> str:
    """For metrics of no rows at all."""
    if metrics.get("epsilon_spent") is not None:
        return "Privacy noise would drown the test metrics. Each bank can run qfraud evaluate."
    return "No test row has a label, so there are no detection metrics."


def describe_whole_graph(metrics: Mapping[str, Any]) -> str:
    """Empty unless a graph's test rows were also scored with every bank's transfers in sight."""
    if not (whole := metrics.get("whole_graph")) or not whole["rows"]:
        return ""
    shown = (f"{METRIC_NAMES[key]} {rounded(whole[key])}" for key in ("average_precision", "f1"))
    return f"The same rows, scored on the whole graph: {', '.join(shown)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, hours = round(seconds / 60), round(seconds / 3600)
    if minutes < 10:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    if minutes < 60:
        return f"{minutes} min"
    return "{} h {} min".format(*divmod(minutes, 60)) if hours < 48 else f"{hours / 24:.0f} days"


def describe_round(report: Mapping[str, Any]) -> str:
    """From the fields of a RoundReport."""
    if (loss := report["validation_loss"]) is None:
        return "not evaluated, to save privacy budget"
    precision = rounded(report["validation_average_precision"])
    return f"validation loss {loss:.4g}, average precision {precision}"


def describe_refit(summary: Mapping[str, Any]) -> str:
    """Which model the metrics are of. Empty for a run with no refit."""
    if not (rounds := summary.get("refit_rounds")):
        return ""
    kept, more = f"round {summary['best_round']}", counted(rounds, "more round")
    if summary["tested_before_refit"]:
        return (
            f"The metrics are those of {kept}. The saved model has then trained for {more} on all "
            "rows, these among them."
        )
    return f"The metrics are those of the saved model: {kept}, and {more} with the validation rows."


def describe_setting(value: object) -> str:
    if value in (None, []):
        return "default"
    if isinstance(value, list | tuple):
        return ", ".join(map(describe_setting, value))
    return f"{value:z.6g}" if isinstance(value, float) else str(value)


def line_for(event: Event) -> tuple[str, str] | None:
    """The level and the text of an event, if the console and the log have a line for it."""
    if isinstance(event, Logged):
        return event.level, event.message
    if isinstance(event, RoundEnded):
        report = event.progress.history[-1]
        cost = _cost(event)
        line = f"Round {report.number}/{report.rounds}: {describe_round(vars(report))} ({cost})"
        return "info", line
    if isinstance(event, RefitRoundEnded):
        hyper = event.progress.plan.hyperparameters
        name = hyper.round_name(hyper.rounds + event.number)
        return "info", f"{name} ({_cost(event)})"
    return None


def _cost(event: RoundEnded | RefitRoundEnded) -> str:
    return f"{counted(event.clients, 'client')}, {duration(event.seconds)}"
