"""The charts of a run, for the dashboard and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.metrics.histogram import ScoreHistogram, logit, sigmoid
from qfraud.report import style
from qfraud.report.style import BLUE, GREY, ORANGE, Figure, Trace

History = Sequence[Mapping[str, Any]]  # the fields of each round's RoundReport

_BY_ROUND = {
    "validation_average_precision": ("Validation average precision", "Higher is better"),
    "validation_loss": ("Validation loss", "Lower is better"),
}
_MOST_POINTS = 600
_SCORE_BARS = 96
_CALIBRATION_GROUPS = 24
_SCORE_TICKS = np.array([1e-6, 1e-4, 0.01, 0.5, 0.99, 0.9999])
_PERCENT_AXIS = {"range": [-0.02, 1.03], "tickformat": ".0%"}
_AXES = {"xaxis": _PERCENT_AXIS, "yaxis": _PERCENT_AXIS, "showlegend": False}


def by_round(history: History, kept: int | None) -> list[Figure]:
    """A chart for each metric that the rounds have."""
    charts = []
    for key, (title, sense) in _BY_ROUND.items():
        if (trace := _round_line(history, key, "", BLUE)) is not None:
            chart = style.figure(title, "Round", sense, [trace], xaxis=_round_axis(history))
            charts.append(style.marked(chart, "kept", x=kept) if kept else chart)
    return charts


def compared_by_round(histories: Mapping[str, History]) -> list[Figure]:
    charts = []
    for key, (title, sense) in _BY_ROUND.items():
        lines = [
            _round_line(history, key, name, colour_of(place))
            for place, (name, history) in enumerate(histories.items())
        ]
        if traces := list(filter(None, lines)):
            axis = _round_axis(max(histories.values(), key=len))
            # Different models' losses lie orders of magnitude apart.
            scale = {"type": "log"} if key == "validation_loss" else {}
            layout = {"xaxis": axis, "yaxis": scale, "showlegend": False}
            charts.append(style.figure(title, "Round", sense, traces, **layout))
    return charts


def colour_of(place: int) -> str:
    return style.COLOURS[place % len(style.COLOURS)]


def _round_line(history: History, key: str, name: str, colour: str) -> Trace | None:
    rounds = [report for report in history if report.get(key) is not None]
    shown = [rounds[place] for place in _thinned(np.arange(len(rounds)))]
    x, y = [report["number"] for report in shown], [report[key] for report in shown]
    return style.line(x, y, name, colour) if shown else None


def _round_axis(history: History) -> dict[str, Any]:
    return {"dtick": 1} if len(history) < 8 else {}


def _thinned(places: Integers) -> Integers:
    """At most `_MOST_POINTS` of the places, evenly spaced and with both ends."""
    count = min(len(places), _MOST_POINTS)
    return places.take(np.linspace(0, len(places) - 1, count).round().astype(np.int64))


def operating_points(scores: ScoreHistogram, threshold: float) -> dict[str, Any]:
    """Rising thresholds, `threshold` among them, and what each would do."""
    counts, false, true = scores.counts, *scores.alerts()
    chosen = min(int(np.searchsorted(scores.edges, threshold)), len(false) - 1)
    # Precision peaks at the bins that hold a fraud; the others fill the gaps between those.
    frauds, filled = np.flatnonzero(counts[1] > 0), np.flatnonzero(counts.any(axis=0))
    places = np.unique([*_thinned(frauds), *_thinned(filled)[::3], *filled[-1:], chosen])
    alerts = (false + true)[places]
    return {
        "threshold": scores.edges[places],
        "position": _positions(scores)[places],
        "alert_share": alerts / max(false[0] + true[0], 1e-300),
        "precision": true[places] / np.maximum(alerts, 1e-300),
        "recall": true[places] / max(true[0], 1e-300),
        "false_positive_rate": false[places] / max(false[0], 1e-300),
        "chosen": int(np.searchsorted(places, chosen)),
    }


def detection(scores: ScoreHistogram, threshold: float) -> list[Figure]:
    """Precision and recall, ROC, and the scores by class. The slider moves their marks."""
    points = operating_points(scores, threshold)
    at = slice(points["chosen"], points["chosen"] + 1)

    def mark(x: str, y: str) -> Trace:
        return style.points(points[x][at], points[y][at], "Threshold", ORANGE, size=12)

    curve = _precision_line(points, "", BLUE)
    roc = style.line(np.append(points["false_positive_rate"], 0), np.append(points["recall"], 0))
    chance = style.line([0, 1], [0, 1], "Chance", GREY, dash="dot", width=1)
    roc_traces = [roc, mark("false_positive_rate", "recall"), chance]
    return [
        _precision_chart([curve, mark("recall", "precision")]),
        style.figure("ROC curve", "Legitimate rows flagged", "Fraud caught", roc_traces, **_AXES),
        style.marked(_scores_by_class(scores), "threshold", x=float(points["position"][at][0])),
    ]


def compared_precision(runs: Sequence[tuple[str, ScoreHistogram | None]]) -> list[Figure]:
    traces = [
        _precision_line(operating_points(scores, 0), name, colour_of(place))
        for place, (name, scores) in enumerate(runs)
        if scores is not None
    ]
    return [_precision_chart(traces, "Precision and recall on the test rows")] if traces else []


def _precision_line(points: Mapping[str, Any], name: str, colour: str) -> Trace:
    some = points["alert_share"] > 0
    recall, precision = np.append(points["recall"][some], 0), points["precision"][some]
    return style.line(recall, np.append(precision, precision[-1:]), name, colour, shape="hv")


def _precision_chart(traces: list[Trace], title: str = "Precision and recall") -> Figure:
    return style.figure(title, "Fraud caught (recall)", "Alerts that are fraud", traces, **_AXES)


def _scores_by_class(scores: ScoreHistogram) -> Figure:
    starts = _groups(scores, _SCORE_BARS)
    counts = np.add.reduceat(scores.counts, starts, axis=1)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    positions = _positions(scores, with_end=True)
    end = np.flatnonzero(scores.counts.any(axis=0)).max(initial=0) + 1
    x = positions[[starts[0], *starts, end]]
    filled = {"fill": "tozeroy", "hoverinfo": "y+name"}
    traces = [
        style.line(x, np.pad(y, 1), name, colour, shape="hv", width=1.5) | filled
        for y, name, colour in zip(fractions, ("Legitimate", "Fraud"), (BLUE, ORANGE), strict=True)
    ]
    ticks = _SCORE_TICKS
    if x[-1] - x[0] < 14:  # too narrow to hold three of the usual ticks
        inner = sigmoid(np.linspace(x[0], x[-1], 6)[1:-1])
        ticks = np.array([float(f"{tick:.2g}" if tick < 0.9 else f"{tick:.8f}") for tick in inner])
    axis = {"tickvals": logit(ticks), "ticktext": [f"{tick:.4g}" for tick in ticks]}
    layout = {"xaxis": axis, "yaxis": {"tickformat": ".0%"}}
    return style.figure("Scores by class", "Score", "Fraction of the class", traces, **layout)


def calibration(scores: ScoreHistogram) -> Figure:
    """Fraud rate against mean score. A group without fraud joins the next, as the axes are log."""
    starts = _groups(scores, _CALIBRATION_GROUPS)
    has_fraud = np.add.reduceat(scores.counts[1], starts) > 0
    starts = starts[np.append(True, has_fraud[:-1] & (has_fraud[:0:-1].cumsum()[::-1] > 0))]
    positions = _positions(scores, with_end=True)
    middles = sigmoid((positions[1:] + positions[:-1]) / 2)
    weighted = scores.counts * scores.class_weights()[:, None]
    rows = np.maximum(np.add.reduceat(weighted.sum(axis=0), starts), 1e-300)
    predicted = np.add.reduceat(weighted.sum(axis=0) * middles, starts) / rows
    counted = np.add.reduceat(scores.counts, starts, axis=1)
    observed = counted[1] / rows
    # 95% intervals of the log-odds, with half a row added to each class.
    odds = (counted[1] + 0.5) / ((counted[0] + 0.5) * scores.class_weights()[0])
    reach = np.exp(1.96 * np.sqrt((1 / (counted + 0.5)).sum(axis=0)))
    low, high = 1 / (1 + reach / odds), 1 / (1 + 1 / (odds * reach))
    bars = style.errors((high - observed).clip(0), (observed - low).clip(0))
    least = min(rates[rates > 0].min(initial=0.01) for rates in (predicted, observed))
    traces = [
        style.points(predicted, observed, "Rows of like scores", BLUE) | bars,
        style.line([least, 1], [least, 1], "Perfect", GREY, dash="dot", width=1),
    ]
    axis = {"type": "log", "dtick": 1, "exponentformat": "none"}
    layout = {"xaxis": axis, "yaxis": axis}
    return style.figure("Calibration", "Mean score", "Fraction that is fraud", traces, **layout)


def _groups(scores: ScoreHistogram, count: int) -> Integers:
    """The first bins of up to `count` equal groups, from the lowest score to the highest."""
    filled = np.flatnonzero(scores.counts.any(axis=0))
    first, last = (filled[0], filled[-1]) if len(filled) else (0, 0)
    return np.arange(first, last + 1, (last - first) // count + 1)


def _positions(scores: ScoreHistogram, with_end: bool = False) -> Floats:
    """The bins' edges as log-odds. The outermost, 0 and 1, are one step beyond their neighbours."""
    inner = logit(scores.edges[1:])
    step = inner[1] - inner[0] if len(inner) > 1 else 1.0
    return np.concatenate([inner[:1] - step, inner, inner[-1:] + step if with_end else []])
