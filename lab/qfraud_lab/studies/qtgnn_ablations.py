"""QTGNN's Table 1 and Fig. 2: the model without each of four parts."""

from collections.abc import Iterator
from functools import partial

from qfraud.core.arrays import Floats
from qfraud.federation.progress import Progress
from qfraud.report import style
from qfraud.report.style import Figure, Trace
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.node2vec import DIMENSIONS, node2vec
from qfraud_lab.studies.qtgnn_protocol import protocol, timed_figures
from qfraud_lab.studies.qtgnn_variants import HeadAloneNetwork, Node2vecNetwork
from qfraud_lab.studies.study import Study, Trial
from qfraud_lab.studies.training import PlainFederation

_FULL, _GAP = "full", "average_precision_minus_full"
_SETTINGS: dict[str, dict[str, object]] = {
    "no topology": {"topology": False},
    "no channel": {"channel": False},
    "supervised only": {"learning": "supervised"},
}
_RADAR = ("f1", "accuracy", "precision", "recall", "mcc", "roc_auc", "average_precision")
_METHOD = (
    f"'node2vec' learns {DIMENSIONS} numbers for each account from the whole graph, without "
    "labels, and loads a trained projection of them as the qubits' amplitudes; the later stages "
    "stay. Its time leaves out learning those numbers, which is done once. 'No channel' is the "
    "paper's linear unitary variant. 'Head alone' is not in the paper: it has no circuit at all, "
    "and only the default preset's head has inputs without one. The gap to the full model is "
    "taken seed by seed."
)


def run(study: Study) -> Findings:
    ranking = Measurements("Ranking and time", "variant")
    alerts = Measurements("At the threshold", "variant")
    vectors = None
    for trial in study.random_trials(pooled=True):
        if vectors is None:
            graph = trial.shards[0].rows.graph
            assert graph is not None
            vectors = node2vec(graph, study.settings.seed)
        for name, banks, start in _variants(trial, vectors):
            figures = timed_figures(banks, start)
            shown = ("average_precision", "roc_auc", "precision_at_k", "log_loss", "cpu_seconds")
            ranking.add((name,), figures, shown)
            alerts.add((name,), figures, (*_RADAR[:5], "false_positive_rate"))
    ranking.add_gaps(_GAP, "average_precision", (_FULL,))
    pictures = [
        _radar(ranking, alerts),
        charts.columns("What each change does to average precision", ranking, "variant", _GAP),
        charts.columns("Average precision", ranking, "variant", "average_precision"),
        charts.columns("Time", ranking, "variant", "cpu_seconds"),
    ]
    return Findings("QTGNN: ablations", [protocol(study), _METHOD], [ranking, alerts], pictures)


def _variants(trial: Trial, vectors: Floats) -> Iterator[tuple[str, PlainFederation, Progress]]:
    banks = PlainFederation(trial)
    yield _FULL, banks, (start := banks.start())
    classical = PlainFederation(trial, partial(Node2vecNetwork, vectors))
    yield "node2vec", classical, Node2vecNetwork.start(start, trial.settings.seed)
    for name, changes in _SETTINGS.items():
        banks = PlainFederation(trial.changed(**changes))
        yield name, banks, banks.start()
    if trial.settings.preset == "default":
        banks = PlainFederation(trial.changed(topology=False), HeadAloneNetwork)
        yield "head alone", banks, banks.start()


def _radar(*tables: Measurements) -> Figure:
    traces, axes = list[Trace](), (*_RADAR, _RADAR[0])
    for case in tables[0].cases():
        found = {name: own for table in tables for name, own in table.estimates(case).items()}
        radii, spokes = [found[name].mean for name in axes], [*map(label, axes)]
        traces.append({"type": "scatterpolar", "r": radii, "theta": spokes, "name": case[0]})
    lowest = min(0.8, *(radius - 0.05 for trace in traces for radius in trace["r"]))
    grid = {"gridcolor": "rgba(133,141,155,0.3)", "linecolor": style.GREY}
    polar = {
        "bgcolor": "rgba(0,0,0,0)",
        "radialaxis": grid | {"range": [lowest, 1], "nticks": 5, "angle": 77, "tickangle": 77},
        "angularaxis": grid,
    }
    layout = {"polar": polar, "height": 400, "margin": {"l": 70, "r": 70, "t": 70, "b": 30}}
    return style.figure("Means on the test rows", "", "", traces, **layout)
