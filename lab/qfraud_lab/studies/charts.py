"""Pictures of measurements, in the report's style."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from qfraud.report import style
from qfraud.report.style import Figure, Trace
from qfraud_lab.studies.findings import label
from qfraud_lab.studies.measurements import Estimate, Measurements

Series = Mapping[Any, Estimate]
SHARE = {"range": [-0.03, 1.03]}  # an axis
_DASHES = ("solid", "9px,5px", "3px,4px")  # so that lines which coincide all show


def curves(
    title: str,
    table: Measurements,
    along: str,
    figures: str | Sequence[str],
    by: str | None = None,
    where: Mapping[str, str | float] | None = None,
    **layout: Any,
) -> Figure:
    """A line in its interval for each level of `by`, or else for each of `figures`."""
    traces = []
    found = _series(table, along, figures, by, where or {})
    for (name, own), colour, dash in zip(found.items(), cycle(style.COLOURS), cycle(_DASHES)):
        traces += banded(own, name, colour, dash=dash) if own else []
    layout = {"legend": {"tracegroupgap": 0}} | layout
    y = label(figures) if isinstance(figures, str) else ""
    return style.figure(title, label(along), y, traces, showlegend=len(found) > 1, **layout)


def log_curves(
    title: str,
    table: Measurements,
    along: str,
    figure: str,
    by: str,
    where: Mapping[str, str | float] | None = None,
) -> Figure:
    """On a log scale, where an interval is cut off at a tenth of its mean."""
    traces = []
    for name, series in _series(table, along, figure, by, where or {}).items():
        means, margins = zip(*((own.mean, own.margin) for own in series.values()), strict=True)
        below = [min(margin, 0.9 * mean) for mean, margin in zip(means, margins, strict=True)]
        traces.append(style.line(list(series), means, name) | style.errors(margins, below))
    axis = {"type": "log", "exponentformat": "power", "dtick": 1}
    return style.figure(title, label(along), label(figure), traces, yaxis=axis)


def log_marked(chart: Figure, text: str, y: float) -> Figure:
    """plotly places a line on a log axis by its value, but a label by its logarithm."""
    chart = style.marked(chart, text, y=y)
    chart["layout"]["annotations"][-1]["y"] = math.log10(y)
    return chart


def columns(
    title: str,
    table: Measurements,
    along: str,
    figures: str | Sequence[str],
    by: str | None = None,
    where: Mapping[str, str | float] | None = None,
    **layout: Any,
) -> Figure:
    """As `curves`, with bars that lie on their side so that long names fit."""
    traces = [
        style.bars([own.mean for own in series.values()], [*map(str, series)], name)
        | {"orientation": "h", "error_x": intervals(series)["error_y"]}
        for name, series in _series(table, along, figures, by, where or {}).items()
    ]
    x = label(figures) if isinstance(figures, str) else ""
    names = {"type": "category", "autorange": "reversed", "dtick": 1}
    return style.figure(title, x, "", traces, yaxis=names, **layout)


def profiles(
    title: str,
    table: Measurements,
    figures: Sequence[str],
    by: str,
    where: Mapping[str, str | float] | None = None,
) -> Figure:
    """For each of `figures`, which are shares, a bar for each level of `by`."""
    traces = []
    for case in table.cases(**where or {}):
        estimates = table.estimates(case)
        series = {label(own): estimates[own] for own in figures if own in estimates}
        name, means = str(case[table.varied.index(by)]), [own.mean for own in series.values()]
        traces.append(style.bars(list(series), means, name) | intervals(series))
    return style.figure(title, "", "", traces, showlegend=True, yaxis=SHARE)


def banded(series: Series, name: str, colour: str, **line: Any) -> list[Trace]:
    x, estimates = list(series), list(series.values())
    edge = [own.mean + own.margin for own in estimates]
    edge += [own.mean - own.margin for own in reversed(estimates)]
    band = style.line(x + x[::-1], edge, name, colour, width=0) | {
        "fill": "toself",
        "fillcolor": colour,
        "opacity": 0.12,
        "hoverinfo": "skip",
        "showlegend": False,
    }
    mean = style.line(x, [own.mean for own in estimates], name, colour, **line)
    return [trace | {"legendgroup": name} for trace in (band, mean)]


def intervals(series: Series) -> Trace:
    return style.errors([own.margin for own in series.values()])


def _series(
    table: Measurements,
    along: str,
    figures: str | Sequence[str],
    by: str | None,
    where: Mapping[str, str | float],
) -> dict[str, Series]:
    names = [figures] if isinstance(figures, str) else figures
    if by is None:
        return {label(name): table.series(along, name, **where) for name in names}
    levels = table.levels(by, **where)
    return {str(own): table.series(along, names[0], **where, **{by: own}) for own in levels}
