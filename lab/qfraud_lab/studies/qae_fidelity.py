"""FiD-QAE's Figs. 12 and 13: the fidelities of legitimate rows and of fraud."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.noise_sweep import ONCE
from qfraud_lab.studies.qae_protocol import protocol, trained
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.twins import principal_components

_CLASSES = {"legitimate": style.BLUE, "fraud": style.ORANGE}
_BARS, _GRID = 25, 200
_METHOD = (
    "Cohen's d is the gap of the two means over the root of the mean of the two variances. The "
    "overlap is the area under both densities, which are Gaussian kernel estimates with Scott's "
    "width, reflected at 0 and 1. The box and the violin take all seeds' test rows together. The "
    "classical twin keeps the legitimate training rows' principal components, on the same inputs."
)


def run(study: Study) -> Findings:
    apart = Measurements("How far apart the classes are, on test rows", "model")
    bars = Measurements("Histogram", "class", "fidelity")
    smooth = Measurements("Density", "class", "fidelity")
    every: dict[str, list[Floats]] = {name: [] for name in _CLASSES}
    for run in trained(study):
        train, test = run.rows("train"), run.rows("test")
        trash = run.model.card.plan.recipe.trash_qubits
        ours = test.scores(None, ONCE)
        twin = principal_components(test.inputs, train.inputs[train.labels == 0], trash)
        for model, scores in (("FiD-QAE", ours), ("classical twin", twin)):
            apart.add((model,), separation(*(1 - scores[test.labels == own] for own in (0, 1))))
            ranking = ScoreHistogram.of(scores, test.labels, test.fraud_rate).ranking()
            apart.add((model,), ranking, ("roc_auc", "average_precision"))
        for label, name in enumerate(_CLASSES):
            every[name].append(fidelities := 1 - ours[test.labels == label])
            for at, share in zip(_centres(_BARS), _shares(fidelities, _BARS), strict=True):
                bars.add((name, at), {"share_of_the_class": share})
            for at, height in zip(_centres(_GRID), density(fidelities), strict=True):
                smooth.add((name, at), {"density": height})

    together = {name: np.concatenate(own) for name, own in every.items()}
    pictures = [
        _histogram(bars),
        charts.curves("Density", smooth, "fidelity", "density", "class"),
        _boxes(together),
        _violins(together),
    ]
    title = "FiD-QAE: fidelity by class"
    return Findings(title, [protocol(study), _METHOD], [apart, bars, smooth], pictures)


def separation(legitimate: Floats, fraud: Floats) -> dict[str, float | None]:
    spread = float(np.sqrt((legitimate.var() + fraud.var()) / 2))
    return {
        "legitimate_mean": float(legitimate.mean()),
        "legitimate_deviation": float(legitimate.std()),
        "fraud_mean": float(fraud.mean()),
        "fraud_deviation": float(fraud.std()),
        "cohens_d": float(legitimate.mean() - fraud.mean()) / spread if spread else None,
        "overlap": float(np.minimum(density(legitimate), density(fraud)).mean()),
    }


def density(fidelities: Floats) -> Floats:
    width = max(fidelities.std() * len(fidelities) ** -0.2 * _GRID, 0.5)
    heights: Floats = gaussian_filter1d(_shares(fidelities, _GRID) * _GRID, width, mode="reflect")
    return heights


def _centres(bins: int) -> list[float]:
    return [(place + 0.5) / bins for place in range(bins)]


def _shares(fidelities: Floats, bins: int) -> Floats:
    shares: Floats = np.histogram(fidelities, bins, (0, 1))[0] / len(fidelities)
    return shares


def _histogram(bars: Measurements) -> Figure:
    traces = []
    for name, colour in _CLASSES.items():
        series = bars.series("fidelity", "share_of_the_class", **{"class": name})
        trace = style.bars(list(series), [own.mean for own in series.values()], name, colour)
        traces.append(trace | {"opacity": 0.65})
    layout = {"barmode": "overlay", "bargap": 0.05}
    return style.figure("Histogram", "Fidelity", "Share of the class", traces, **layout)


def _boxes(fidelities: dict[str, Floats]) -> Figure:
    """Quartiles and not rows go in the page, which may be passed on."""
    traces = []
    for name, own in fidelities.items():
        names = ("lowerfence", "q1", "median", "q3", "upperfence")
        levels = np.quantile(own, [[0.01], [0.25], [0.5], [0.75], [0.99]])
        box = {"type": "box", "x": [name], "name": name, "marker": {"color": _CLASSES[name]}}
        traces.append(box | dict(zip(names, levels, strict=True)) | {"mean": [own.mean()]})
    title = "Quartiles and mean, with whiskers at 1% and 99%"
    return style.figure(title, "", "Fidelity", traces, showlegend=False, yaxis=charts.SHARE)


def _violins(fidelities: dict[str, Floats]) -> Figure:
    traces, heights = [], _centres(_GRID)
    for place, (name, own) in enumerate(fidelities.items()):
        half = 0.4 * density(own) / density(own).max()
        outline = np.append(place - half, place + half[::-1]), heights + heights[::-1]
        traces.append(style.line(*outline, name, _CLASSES[name], width=1) | {"fill": "toself"})
        traces.append(style.points([place], [own.mean()], f"mean, {name}", _CLASSES[name]))
    names = {"tickvals": [0, 1], "ticktext": list(fidelities)}
    layout = {"showlegend": False, "xaxis": names, "yaxis": charts.SHARE}
    return style.figure("Violins, with their means", "", "Fidelity", traces, **layout)
