"""FiD-QAE's fidelities: in the course of training, and by class at its end."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud.statistics.queries import SPLITS
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements
from qfraud_lab.studies.noise_sweep import ONCE, Rescorer
from qfraud_lab.studies.qae.contenders import twin_scores
from qfraud_lab.studies.qae.protocol import protocol, runs
from qfraud_lab.studies.study import Study

_CLASSES = {"legitimate": style.BLUE, "fraud": style.ORANGE}
_BARS, _GRID = 25, 200
_BOUND = "best possible, training"
_BY_ROUND = (
    "The loss is 1 - F on legitimate rows. The best possible mean F is the sum of the largest "
    "eigenvalues of the mean of |x⟩⟨x|, as many as the kept qubits hold."
)
_BY_CLASS = (
    "Cohen's d is the gap of the two means over the root of the mean of the two variances. The "
    "overlap is the area under both densities, which are Gaussian kernel estimates with Scott's "
    "width, reflected at 0 and 1. The box and the violin take all seeds' test rows together. The "
    "classical twin keeps the legitimate training rows' principal components, on the same inputs."
)


def by_round(study: Study) -> Findings:
    """Figs. 10 and 11: loss and fidelity by epoch."""
    rounds = Measurements("By round", "rows", "round")
    final = Measurements("After the last round", "rows")
    for run in runs(study):
        for number, snapshot in enumerate(run.rounds):
            train, test = (snapshot.histogram(split, 2).ranking() for split in SPLITS[::2])
            for rows, loss in {
                "legitimate, training": train["mean_score_legitimate"],
                "legitimate, test": test["mean_score_legitimate"],
                "fraud, test": test["mean_score_fraud"],
            }.items():
                assert loss is not None
                metrics = {"fidelity": 1 - loss, "loss": None if rows.startswith("fraud") else loss}
                rounds.add((rows, number), metrics)
                if snapshot is run.rounds[-1]:
                    final.add((rows,), metrics)
        inputs, labels = run.inputs("train")
        least = twin_scores(run, inputs[labels == 0]).mean()
        final.add((_BOUND,), {"fidelity": 1 - least, "loss": least})

    plots, bound = [], final.estimates((_BOUND,))
    for metric, title in (("loss", "Loss on legitimate rows"), ("fidelity", "Mean fidelity")):
        chart = charts.curves(title, rounds, "round", metric, "rows")
        plots.append(style.marked(chart, "best possible", y=bound[metric].mean))
    method = [protocol(study), _BY_ROUND]
    return Findings("FiD-QAE: loss and fidelity by round", method, [final, rounds], plots)


def by_class(study: Study) -> Findings:
    """Figs. 12 and 13: the fidelities of legitimate rows and of fraud."""
    apart = Measurements("How far apart the classes are, on test rows", "model")
    bars = Measurements("Histogram", "class", "fidelity")
    smooth = Measurements("Density", "class", "fidelity")
    every: dict[str, list[Floats]] = {name: [] for name in _CLASSES}
    for run in runs(study):
        test = Rescorer(run, "test")
        ours, twin = test.scores(None, ONCE), twin_scores(run, test.inputs)
        for model, scores in (("FiD-QAE", ours), ("classical twin", twin)):
            apart.add((model,), separation(*(1 - scores[test.labels == y] for y in (0, 1))))
            ranking = ScoreHistogram.of(scores, test.labels, test.fraud_rate).ranking()
            apart.add((model,), ranking, ("roc_auc", "average_precision"))
        for label, name in enumerate(_CLASSES):
            every[name].append(fidelities := 1 - ours[test.labels == label])
            for at, fraction in zip(_centres(_BARS), _fractions(fidelities, _BARS), strict=True):
                bars.add((name, at), {"share_of_the_class": fraction})
            for at, height in zip(_centres(_GRID), density(fidelities), strict=True):
                smooth.add((name, at), {"density": height})

    together = {name: np.concatenate(seeds) for name, seeds in every.items()}
    plots = [
        _histogram(bars),
        charts.curves("Density", smooth, "fidelity", "density", "class"),
        _boxes(together),
        _violins(together),
    ]
    title = "FiD-QAE: fidelity by class"
    return Findings(title, [protocol(study), _BY_CLASS], [apart, bars, smooth], plots)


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
    heights = _fractions(fidelities, _GRID) * _GRID
    return np.asarray(gaussian_filter1d(heights, width, mode="reflect"))


def _centres(bins: int) -> list[float]:
    return [(place + 0.5) / bins for place in range(bins)]


def _fractions(fidelities: Floats, bins: int) -> Floats:
    return np.asarray(np.histogram(fidelities, bins, (0, 1))[0] / len(fidelities))


def _histogram(bars: Measurements) -> Figure:
    traces = []
    for name, colour in _CLASSES.items():
        series = bars.series("fidelity", "share_of_the_class", **{"class": name})
        trace = style.bars(list(series), charts.means(series), name, colour)
        traces.append(trace | {"opacity": 0.65})
    layout = {"barmode": "overlay", "bargap": 0.05}
    return style.figure("Histogram", "Fidelity", "Share of the class", traces, **layout)


def _boxes(fidelities: dict[str, Floats]) -> Figure:
    """The page may be passed on, so it holds quartiles and no single row's fidelity."""
    traces = []
    for name, values in fidelities.items():
        names = ("lowerfence", "q1", "median", "q3", "upperfence")
        levels = np.quantile(values, [[0.01], [0.25], [0.5], [0.75], [0.99]])
        box = {"type": "box", "x": [name], "name": name, "marker": {"color": _CLASSES[name]}}
        traces.append(box | dict(zip(names, levels, strict=True)) | {"mean": [values.mean()]})
    title = "Quartiles and mean, with whiskers at 1% and 99%"
    return style.figure(title, "", "Fidelity", traces, showlegend=False, yaxis=charts.UNIT_AXIS)


def _violins(fidelities: dict[str, Floats]) -> Figure:
    traces, heights = [], _centres(_GRID)
    for place, (name, values) in enumerate(fidelities.items()):
        half = 0.4 * density(values) / density(values).max()
        outline = np.append(place - half, place + half[::-1]), heights + heights[::-1]
        traces.append(style.line(*outline, name, _CLASSES[name], width=1) | {"fill": "toself"})
        traces.append(style.points([place], [values.mean()], f"mean, {name}", _CLASSES[name]))
    names = {"tickvals": [0, 1], "ticktext": list(fidelities)}
    layout = {"showlegend": False, "xaxis": names, "yaxis": charts.UNIT_AXIS}
    return style.figure("Violins, with their means", "", "Fidelity", traces, **layout)
