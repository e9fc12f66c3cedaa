"""FiD-QAE's Figs. 16 and 17: F1 under five channels, from p = 0 to 1."""

from itertools import product

import numpy as np

from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.noise_sweep import PLACES, WHERE_NOISE_ACTS, probabilities
from qfraud_lab.studies.qae_protocol import (
    CHANNELS,
    MIXES,
    NOISY_FIGURES,
    THRESHOLDS,
    noisy_figures,
    protocol,
    trained,
)
from qfraud_lab.studies.study import Study


def run(study: Study) -> Findings:
    table = Measurements("Test rows under noise", "noise", "channel", "p")
    medians = Measurements("The median over p", "noise", "channel")
    for run in trained(study):
        validation, test = run.rows("validation"), run.rows("test")
        for place, channel in product(PLACES, CHANNELS):
            case, swept = (place, channel.replace("_", " ")), []
            for p in probabilities(study.options.points):
                noisy = (rows.histogram(f"{channel}:{p}", place) for rows in (validation, test))
                swept.append(noisy_figures(*noisy))
                table.add((*case, p), swept[-1])
            medians.add(case, {own: np.median([at[own] for at in swept]) for own in swept[0]})

    pictures = [
        charts.curves(
            f"{label(figure)}: noise {place}",
            table,
            "p",
            figure,
            "channel",
            {"noise": place},
            yaxis=charts.SHARE,
        )
        for figure, place in product(NOISY_FIGURES, PLACES)
    ]
    pictures += [_boxes(table, place) for place in PLACES]
    method = [protocol(study), WHERE_NOISE_ACTS, THRESHOLDS, MIXES]
    return Findings("FiD-QAE under noise", method, [medians, table], pictures)


def _boxes(table: Measurements, place: str) -> Figure:
    figure, traces = NOISY_FIGURES[1], []
    for channel in table.levels("channel"):
        means = [
            own.mean for own in table.series("p", figure, noise=place, channel=channel).values()
        ]
        traces.append({"type": "box", "name": channel, "y": means, "boxpoints": "all"})
    title = f"Over all p: noise {place}"
    return style.figure(title, "", label(figure), traces, showlegend=False, yaxis=charts.SHARE)
