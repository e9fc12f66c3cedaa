"""The pictures of a run, as plotly figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qfraud.metrics import ScoreHistogram
from qfraud.training.coordinator import RoundReport

Figure = dict[str, Any]

_BLUE, _ORANGE, _GREY = "#1f6fb4", "#d9600b", "#777777"
_SCORE_BARS = 128


def loss_by_round(history: Sequence[RoundReport], best_round: int) -> Figure:
    trace = _line([r.number for r in history], [r.validation_loss for r in history])
    return _figure("Validation loss", "Round", "Loss", [trace], mark=(best_round, "kept"))


def precision_by_round(history: Sequence[RoundReport], best_round: int) -> Figure:
    trace = _line([r.number for r in history], [r.validation_average_precision for r in history])
    title = "Validation average precision"
    return _figure(title, "Round", "Average precision", [trace], mark=(best_round, "kept"))


def precision_recall(test: ScoreHistogram, threshold: float) -> Figure:
    false, true = test.alerts()
    recall, precision = true / max(true[0], 1), true / np.maximum(true + false, 1e-300)
    steps = test.counts[1] > 0
    curve = _line(recall[steps].tolist(), precision[steps].tolist(), "All thresholds", shape="hv")
    figures = test.figures(threshold)
    chosen = {
        "x": [figures["recall"]],
        "y": [figures["precision"]],
        "name": "Chosen threshold",
        "mode": "markers",
        "marker": {"color": _ORANGE, "size": 11},
    }
    figure = _figure(
        "Precision and recall on the test rows", "Recall", "Precision", [curve, chosen]
    )
    for axis in ("xaxis", "yaxis"):
        figure["layout"][axis]["range"] = [0, 1.03]
    return figure


def scores_by_class(test: ScoreHistogram, threshold: float) -> Figure:
    counts = test.counts.reshape(2, _SCORE_BARS, -1).sum(axis=2)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges = test.edges.reshape(_SCORE_BARS, -1)
    logits, mark = _logit(edges[:, edges.shape[1] // 2]), float(_logit(max(threshold, edges[0, 1])))
    used = np.flatnonzero(counts.any(axis=0))
    shown = slice(max(used.min(initial=_SCORE_BARS) - 1, 0), used.max(initial=0) + 2)
    traces = [
        _line(logits[shown].tolist(), own[shown].tolist(), name, colour, "hvh")
        | {"fill": "tozeroy"}
        for own, name, colour in zip(shares, ("Legitimate", "Fraud"), (_BLUE, _ORANGE), strict=True)
    ]
    figure = _figure("Test scores by class", "Score", "Share of the class", traces, (mark, "alert"))
    ticks = np.array([1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
    figure["layout"]["xaxis"] |= {
        "tickvals": _logit(ticks).tolist(),
        "ticktext": [f"{tick:g}" for tick in ticks],
    }
    return figure


def _logit(scores: Any) -> Any:
    return np.log(scores / (1 - scores))


def _line(
    x: Sequence[Any], y: Sequence[Any], name: str = "", colour: str = _BLUE, shape: str = "linear"
) -> dict[str, Any]:
    mode = "lines" if len(x) > 1 else "markers"
    return {"x": x, "y": y, "name": name, "mode": mode, "line": {"color": colour, "shape": shape}}


def _figure(
    title: str, x: str, y: str, traces: list[dict[str, Any]], mark: tuple[float, str] | None = None
) -> Figure:
    layout: dict[str, Any] = {
        "title": {"text": title, "x": 0.02, "font": {"size": 16}},
        "xaxis": {"title": {"text": x}, "zeroline": False, "automargin": True},
        "yaxis": {"title": {"text": y, "standoff": 10}, "zeroline": False, "automargin": True},
        "font": {"family": "system-ui, sans-serif"},
        "margin": {"l": 60, "r": 20, "t": 70, "b": 50},
        "showlegend": len(traces) > 1,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    }
    if mark is not None:
        at, text = mark
        line = {"color": _GREY, "dash": "dot", "width": 1}
        layout["shapes"] = [
            {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "line": line}
        ]
        layout["annotations"] = [
            {
                "x": at,
                "y": 0.5,
                "yref": "paper",
                "text": text,
                "showarrow": False,
                "xanchor": "right",
            }
        ]
    return {"data": traces, "layout": layout}
