"""The look of every chart. A `Figure` is plotly's JSON as plain dicts, so plotly is not imported.

Fonts, grids and backgrounds follow the reader's light or dark theme, in `assets/charts.js`.
"""

import html
from typing import Any

from numpy.typing import ArrayLike

Figure = dict[str, Any]
Trace = dict[str, Any]

# Each is readable on white and on near-black, and the first two differ for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE = "#3b82e6", "#e8702a", "#1fa184", "#9669e0"
PINK, GOLD, CYAN, GREY, RED = "#d9589b", "#c99a12", "#22a7c7", "#858d9b", "#e0474c"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, PINK, GOLD, CYAN, GREY)


def literal(text: str) -> str:
    """Escape a user's text for a chart, since plotly reads tags and `%{...}` in its labels."""
    return html.escape(text, quote=False).replace("%{", "&#37;{")


def line(
    x: ArrayLike, y: ArrayLike, name: str = "", colour: str | None = None, **style: Any
) -> Trace:
    """A line, or a dot if there is one point. `style` is plotly's: `dash`, `shape`, `width`."""
    mode = "lines" if len(x) > 1 else "markers"  # type: ignore[arg-type]
    drawn = {"color": colour, "width": 2} | style
    return {"x": x, "y": y, "name": literal(name), "mode": mode, "line": drawn}


def points(
    x: ArrayLike, y: ArrayLike, name: str = "", colour: str | None = None, **style: Any
) -> Trace:
    """A scatter trace. `style` is that of plotly's marker: `size`, `symbol`."""
    marker = {"color": colour, "size": 8} | style
    return {"x": x, "y": y, "name": literal(name), "mode": "markers", "marker": marker}


def bars(x: ArrayLike, y: ArrayLike, name: str = "", colour: Any = None) -> Trace:
    return {"type": "bar", "x": x, "y": y, "name": literal(name), "marker": {"color": colour}}


def errors(above: ArrayLike, below: ArrayLike | None = None) -> Trace:
    """Error bars, to join to a trace with `|`. They are distances from its y."""
    lower = above if below is None else below
    return {"error_y": {"array": above, "arrayminus": lower, "thickness": 1.2, "width": 3}}


def heatmap(z: ArrayLike) -> Trace:
    bar = {"thickness": 10, "outlinewidth": 0}
    return {"type": "heatmap", "z": z, "colorscale": "Viridis", "colorbar": bar}


def figure(title: str, x: str, y: str, traces: list[Trace], **layout: Any) -> Figure:
    """A chart with axis titles `x` and `y`. The rest of plotly's `layout` is merged in."""
    axes = {
        axis: {"title": {"text": text}} | layout.pop(axis, {})
        for axis, text in (("xaxis", x), ("yaxis", y))
    }
    base = {"title": {"text": title}, "colorway": COLOURS, "showlegend": len(traces) > 1}
    return {"data": traces, "layout": base | axes | layout}


def marked(chart: Figure, text: str, *, x: float | None = None, y: float | None = None) -> Figure:
    """A copy of the chart with a dotted, labelled line across it at `x`, or else at `y`."""
    at, along, across = (y, "y", "x") if x is None else (x, "x", "y")
    on_paper = {f"{across}ref": "paper"}
    ends = {f"{along}0": at, f"{along}1": at, f"{across}0": 0, f"{across}1": 1, **on_paper}
    rule = {"type": "line", **ends, "line": {"color": GREY, "dash": "dot", "width": 1.5}}
    anchors = {"xanchor": "right" if x is None else "center", "yanchor": "bottom"}
    label = {along: at, across: 1, **on_paper, "text": literal(text), "showarrow": False, **anchors}
    layout = chart["layout"]
    shapes, labels = [*layout.get("shapes", ()), rule], [*layout.get("annotations", ()), label]
    return chart | {"layout": layout | {"shapes": shapes, "annotations": labels}}
