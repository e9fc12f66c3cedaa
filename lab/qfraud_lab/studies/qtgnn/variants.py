"""QTGNN's quality and time without each of its parts, and at other sizes."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.federation.progress import Progress
from qfraud.report import style
from qfraud.report.style import Figure, Trace
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements, label
from qfraud_lab.studies.qtgnn.contenders import HeadAloneNetwork
from qfraud_lab.studies.qtgnn.node2vec import DIMENSIONS, Node2vecNetwork, node2vec
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PlainFederation

_FULL, _GAP = "full", "average_precision_minus_full"
_ABLATIONS: dict[str, dict[str, object]] = {
    "no topology": {"topology": False},
    "no channel": {"channel": False},
    "supervised only": {"learning": "supervised"},
}
_RANKING = ("average_precision", "roc_auc", "precision_at_k", "log_loss", "cpu_seconds")
_RADAR = ("f1", "accuracy", "precision", "recall", "mcc", "roc_auc", "average_precision")
_ABLATION_METHOD = (
    f"'node2vec' learns {DIMENSIONS} numbers for each account from the whole graph, without "
    "labels, and loads a trained projection of them as the qubits' amplitudes; the later stages "
    "stay. Its time leaves out learning those numbers, which is done once. 'No channel' is the "
    "paper's linear unitary variant. 'Head alone' is not in the paper: it has no circuit at all, "
    "and only the default preset's head has inputs without one. The gap to the full model is "
    "taken seed by seed."
)
_SCALING = ("average_precision", "f1", "roc_auc", "cpu_seconds")
_AXES = {"average_precision": {}, "cpu_seconds": {"rangemode": "tozero"}}
_WIDTHS, _USUAL_WIDTH = (2, 4, 8, 12, 16, 20), 8
_SCALING_METHOD = (
    "The qubits vary with all edges kept, up to --qubits. κ varies at {} qubits, in training and "
    "in scoring. The head also sees the scored entity's totals under the default preset, and "
    "neither setting changes those."
)


def ablations(study: Study) -> Findings:
    """Table 1 and Fig. 2: the model without each of four parts."""
    ranking = Measurements("Ranking and time", "variant")
    alerts = Measurements("At the threshold", "variant")
    graph = study.banks.pooled[0].rows.graph
    assert graph is not None
    vectors = node2vec(graph, study.settings.seed)
    for trial in study.random_trials(pooled=True):
        for name, metrics in _ablated(trial, vectors):
            ranking.add((name,), metrics, _RANKING)
            alerts.add((name,), metrics, (*_RADAR[:5], "false_positive_rate"))
    ranking.add_gaps(_GAP, "average_precision", (_FULL,))
    plots = [
        _radar(ranking, alerts),
        charts.columns("What each change does to average precision", ranking, "variant", _GAP),
        charts.columns("Average precision", ranking, "variant", "average_precision"),
        charts.columns("Time", ranking, "variant", "cpu_seconds"),
    ]
    method = [_protocol(study), _ABLATION_METHOD]
    return Findings("QTGNN: ablations", method, [ranking, alerts], plots)


def scaling(study: Study) -> Findings:
    """Quality and time against the qubits, and against κ, the fraction of edges that is kept."""
    widest = study.settings.qubits or _USUAL_WIDTH
    usual, widths = min(widest, _USUAL_WIDTH), [*(n for n in _WIDTHS if n < widest), widest]
    kappas = np.linspace(1, 0, study.options.points or 2, endpoint=False)[::-1].round(4).tolist()
    by_width, by_kappa = Measurements("By qubits", "qubits"), Measurements("By κ", "κ")
    for trial in study.random_trials(pooled=True):
        for qubits, kappa in [*product([usual], kappas[:-1]), *product(widths, [1.0])]:
            metrics = _timed(PlainFederation(trial.changed(qubits=qubits, kappa=kappa)))
            if kappa == 1:
                by_width.add((qubits,), metrics, _SCALING)
            if qubits == usual:
                by_kappa.add((kappa,), metrics, _SCALING)
    plots = [
        charts.curves(f"{label(metric)} against {along}", table, along, metric, yaxis=axis)
        for table, along in ((by_width, "qubits"), (by_kappa, "κ"))
        for metric, axis in _AXES.items()
    ]
    method = [_protocol(study), _SCALING_METHOD.format(usual)]
    return Findings("QTGNN: qubits and κ", method, [by_width, by_kappa], plots)


def _protocol(study: Study) -> str:
    settings = study.settings
    return (
        f"The {settings.preset} preset, trained in one place on the whole graph, as in the paper, "
        f"for {settings.rounds} rounds of {settings.local_steps} steps. Validation rows pick the "
        "round and the threshold. CPU seconds are those of sampling, training and scoring."
    )


def _timed(banks: PlainFederation, start: Progress | None = None) -> dict[str, Any]:
    """A run's test metrics, and its time once the kernels are loaded."""
    banks.warm_up(start := start or banks.start())
    began = time.process_time()
    run = banks.run(start)
    seconds = time.process_time() - began
    return run.test.metrics(run.model.card.threshold) | {"cpu_seconds": seconds}


def _ablated(trial: Trial, vectors: Floats) -> Iterator[tuple[str, dict[str, Any]]]:
    banks = PlainFederation(trial)
    yield _FULL, _timed(banks, start := banks.start())
    banks = PlainFederation(trial, partial(Node2vecNetwork, vectors))
    yield "node2vec", _timed(banks, Node2vecNetwork.start(start, trial.settings.seed))
    for name, changes in _ABLATIONS.items():
        yield name, _timed(PlainFederation(trial.changed(**changes)))
    if trial.settings.preset == "default":
        yield "head alone", _timed(PlainFederation(trial.changed(topology=False), HeadAloneNetwork))


def _radar(*tables: Measurements) -> Figure:
    traces, axes = list[Trace](), (*_RADAR, _RADAR[0])
    for case in tables[0].cases():
        means = {name: at.mean for table in tables for name, at in table.estimates(case).items()}
        radii, spokes = [means[name] for name in axes], [*map(label, axes)]
        traces.append({"type": "scatterpolar", "r": radii, "theta": spokes, "name": case[0]})
    lowest = min(0.8, *(radius - 0.05 for trace in traces for radius in trace["r"]))
    grid = {"gridcolor": "rgba(133,141,155,0.3)", "linecolor": style.GREY}
    radial = grid | {"range": [lowest, 1], "nticks": 5, "angle": 77, "tickangle": 77}
    polar = {"bgcolor": "rgba(0,0,0,0)", "radialaxis": radial, "angularaxis": grid}
    layout = {"polar": polar, "height": 400, "margin": {"l": 70, "r": 70, "t": 70, "b": 30}}
    return style.figure("Means on the test rows", "", "", traces, **layout)
