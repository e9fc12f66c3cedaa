"""FiD-QAE's F1 under five noise channels, and with few shots."""

from itertools import product

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.seeds import stream
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud.statistics.queries import SPLITS
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.noise_sweep import (
    ONCE,
    PLACES,
    WHERE_NOISE_ACTS,
    Rescorer,
    noise_curves,
    probabilities,
)
from qfraud_lab.studies.qae.protocol import MIXES, PAPER_MIX, mixes, protocol, runs
from qfraud_lab.studies.study import Study

_CHANNELS = ("amplitude_damping", "bit_flip", "depolarizing", "phase_damping", "phase_flip")
_METRICS = ("f1_at_0.45", "f1_with_τ_chosen_again", "f1_at_the_real_rate", "roc_auc")
_PAPER_TAU, _P, _FEWEST_SHOTS, _MOST_SHOTS = 0.45, 0.5, 8, 8192
_THRESHOLDS = (
    f"F1 is given three ways: at 33% fraud with the paper's τ of {_PAPER_TAU}; at 33% fraud with τ "
    "chosen again on validation rows under the same noise; and so at the real rate. At 33% fraud, "
    "alerting on every row gives an F1 of 0.50."
)
_SHOTS = f"Each row's F is estimated from that many shots of the SWAP test, and p is {_P}."


class SwapTestRescorer(Rescorer):
    """Also takes shots when noise acts once. The SWAP test reads 1 with the chance (1 - F)/2."""

    def scores(self, noise: str | None, place: str, shots: int | None = None) -> Floats:
        if place != ONCE or shots is None:
            return super().scores(noise, place, shots)
        rng = stream(self.seed, self.split, str(noise), shots)
        return np.minimum(2 * rng.binomial(shots, super().scores(noise, place) / 2) / shots, 1.0)


def channels(study: Study) -> Findings:
    """Figs. 16 and 17: F1 under each channel, from p = 0 to 1."""
    table = Measurements("Test rows under noise", "noise", "channel", "p")
    medians = Measurements("The median over p", "noise", "channel")
    for run in runs(study):
        splits = [Rescorer(run, split) for split in SPLITS[1:]]
        for place, channel in product(PLACES, _CHANNELS):
            case, swept = (place, channel.replace("_", " ")), []
            for p in probabilities(study.options.points):
                swept.append(
                    _metrics(*(rows.histogram(f"{channel}:{p}", place) for rows in splits))
                )
                table.add((*case, p), swept[-1])
            medians.add(case, {name: np.median([at[name] for at in swept]) for name in _METRICS})

    plots = [noise_curves(table, "p", metric, place) for metric, place in product(_METRICS, PLACES)]
    plots += [_boxes(group, place) for place, group in table.groups("noise").items()]
    method = [protocol(study), WHERE_NOISE_ACTS, _THRESHOLDS, MIXES]
    return Findings("FiD-QAE under noise", method, [medians, table], plots)


def shots(study: Study) -> Findings:
    """Fig. 18: F1 against the number of shots, at p = 0.5."""
    table = Measurements("Test rows, by shots", "noise", "channel", "shots")
    clean = Measurements("Without noise", "shots")
    counts = np.unique(np.geomspace(_FEWEST_SHOTS, _MOST_SHOTS, study.options.points or 11).round())
    for run in runs(study):
        splits = [SwapTestRescorer(run, split) for split in SPLITS[1:]]
        for place, channel, count in product(PLACES, (*_CHANNELS, None), map(int, counts)):
            noise = channel and f"{channel}:{_P}"
            metrics = _metrics(*(rows.histogram(noise, place, count) for rows in splits))
            table.add((place, (channel or "no noise").replace("_", " "), count), metrics)
            if channel is None and place == PLACES[-1]:
                clean.add((count,), metrics)

    plots = [
        noise_curves(table, "shots", metric, place, xaxis={"type": "log", "dtick": 1})
        for metric, place in product(_METRICS[:3], PLACES)
    ]
    method = [protocol(study), _SHOTS, WHERE_NOISE_ACTS, _THRESHOLDS, MIXES]
    return Findings("FiD-QAE: shots", method, [clean, table], plots)


def _metrics(validation: ScoreHistogram, test: ScoreHistogram) -> dict[str, float]:
    """Noise moves all scores, so a bank would choose its threshold again."""
    thresholds = {mix: rows.best_threshold() for mix, rows in mixes(validation).items()}
    chosen = [rows.metrics(thresholds[mix])["f1"] for mix, rows in mixes(test).items()]
    fixed = mixes(test)[PAPER_MIX].metrics(1 - _PAPER_TAU)
    return dict(zip(_METRICS, (fixed["f1"], *chosen, fixed["roc_auc"]), strict=True))


def _boxes(table: Measurements, place: str) -> Figure:
    metric, traces = _METRICS[1], []
    for channel, group in table.groups("channel").items():
        means = charts.means(group.series("p", metric))
        traces.append({"type": "box", "name": channel, "y": means, "boxpoints": "all"})
    title = f"Over all p: noise {place}"
    return style.figure(title, "", label(metric), traces, showlegend=False, yaxis=charts.UNIT_AXIS)
