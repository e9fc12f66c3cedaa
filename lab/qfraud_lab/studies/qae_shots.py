"""FiD-QAE's Fig. 18: F1 against the number of shots, at p = 0.5."""

from itertools import product

import numpy as np

from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.noise_sweep import PLACES, WHERE_NOISE_ACTS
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

_P, _FEWEST, _MOST = 0.5, 8, 8192
_METHOD = f"Each row's F is estimated from that many shots of the SWAP test, and p is {_P}."


def run(study: Study) -> Findings:
    table = Measurements("Test rows, by shots", "noise", "channel", "shots")
    clean = Measurements("Without noise", "shots")
    counts = np.unique(np.geomspace(_FEWEST, _MOST, study.options.points or 11).round()).tolist()
    for run in trained(study):
        parts = run.rows("validation"), run.rows("test")
        for place, channel, shots in product(PLACES, (*CHANNELS, None), map(int, counts)):
            noise = channel and f"{channel}:{_P}"
            figures = noisy_figures(*(rows.histogram(noise, place, shots) for rows in parts))
            table.add((place, (channel or "no noise").replace("_", " "), shots), figures)
            if channel is None and place == PLACES[-1]:
                clean.add((shots,), figures)

    layout = {"xaxis": {"type": "log", "dtick": 1}, "yaxis": charts.SHARE}
    pictures = [
        charts.curves(
            f"{label(own)}: noise {place}",
            table,
            "shots",
            own,
            "channel",
            {"noise": place},
            **layout,
        )
        for own, place in product(NOISY_FIGURES[:3], PLACES)
    ]
    method = [protocol(study), _METHOD, WHERE_NOISE_ACTS, THRESHOLDS, MIXES]
    return Findings("FiD-QAE: shots", method, [clean, table], pictures)
