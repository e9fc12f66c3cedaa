"""Charts of measurements, in the report's style."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from qfraud.report import style
from qfraud.report.style import Figure, Trace
from qfraud_lab.studies.findings import Estimate, Measurements, label

Series = Mapping[Any, Estimate]
Metrics = str | Sequence[str]
UNIT_AXIS = {"range": [-0.03, 1.03]}  # for a metric from 0 to 1
_DASHES = ("solid", "9px,5px", "3px,4px")  # so that lines which coincide all show


def curves(
    title: str, table: Measurements, along: str, metrics: Metrics, by: str = "", **layout: Any
) -> Figure:
    """A line with its interval for each level of `by`, or else for each of `metrics`."""
    traces, found = [], _series(table, along, metrics, by)
    for (name, series), colour, dash in zip(found.items(), cycle(style.COLOURS), cycle(_DASHES)):
        traces += _banded(series, name, colour, dash) if series else []
    layout = {"legend": {"tracegroupgap": 0}} | layout
    y = label(metrics) if isinstance(metrics, str) else ""
    return style.figure(title, label(along), y, traces, showlegend=len(found) > 1, **layout)


def columns(
    title: str, table: Measurements, along: str, metric: str, by: str = "", **layout: Any
) -> Figure:
    """As `curves`, with horizontal bars so that long names fit."""
    traces = [
        style.bars(means(series), [*map(str, series)], name)
        | {"orientation": "h", "error_x": _intervals(series)["error_y"]}
        for name, series in _series(table, along, metric, by).items()
    ]
    names = {"type": "category", "autorange": "reversed", "dtick": 1}
    return style.figure(title, label(metric), "", traces, yaxis=names, **layout)


def profiles(title: str, table: Measurements, metrics: Sequence[str], by: str) -> Figure:
    """For each of `metrics`, which run from 0 to 1, a bar for each level of `by`."""
    traces = []
    for level, case in zip(table.levels(by), table.cases(), strict=True):
        estimates = table.estimates(case)
        series = {label(metric): estimates[metric] for metric in metrics if metric in estimates}
        traces.append(style.bars(list(series), means(series), str(level)) | _intervals(series))
    return style.figure(title, "", "", traces, showlegend=True, yaxis=UNIT_AXIS)


def means(series: Series) -> list[float]:
    return [estimate.mean for estimate in series.values()]


def _intervals(series: Series) -> Trace:
    return style.errors([estimate.margin for estimate in series.values()])


def _banded(series: Series, name: str, colour: str, dash: str) -> list[Trace]:
    x, estimates = list(series), list(series.values())
    edge = [estimate.mean + estimate.margin for estimate in estimates]
    edge += [estimate.mean - estimate.margin for estimate in reversed(estimates)]
    band = style.line(x + x[::-1], edge, name, colour, width=0)
    band |= {"fill": "toself", "fillcolor": colour, "opacity": 0.12}
    band |= {"hoverinfo": "skip", "showlegend": False}
    mean = style.line(x, means(series), name, colour, dash=dash)
    return [trace | {"legendgroup": name} for trace in (band, mean)]


def _series(table: Measurements, along: str, metrics: Metrics, by: str) -> dict[str, Series]:
    names = [metrics] if isinstance(metrics, str) else metrics
    if not by:
        return {label(name): table.series(along, name) for name in names}
    return {str(level): group.series(along, names[0]) for level, group in table.groups(by).items()}
