"""QTGNN's quality and time against the qubits, and against κ, the share of edges that is kept."""

from itertools import product

import numpy as np

from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, label
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.qtgnn_protocol import protocol, timed_figures
from qfraud_lab.studies.study import Study
from qfraud_lab.studies.training import PlainFederation

_FIGURES = ("average_precision", "f1", "roc_auc", "cpu_seconds")
_AXES = {"average_precision": {}, "cpu_seconds": {"rangemode": "tozero"}}
_WIDTHS, _USUAL_WIDTH = (2, 4, 8, 12, 16, 20), 8
_METHOD = (
    "The qubits vary with all edges kept, up to --qubits. κ varies at {} qubits, in training and "
    "in scoring. The head also sees the scored unit's own totals under the default preset, and "
    "neither setting changes those."
)


def run(study: Study) -> Findings:
    widest = study.settings.qubits or _USUAL_WIDTH
    usual = min(widest, _USUAL_WIDTH)
    widths = [*(own for own in _WIDTHS if own < widest), widest]
    shares = np.linspace(1, 0, study.options.points or 2, endpoint=False)[::-1].round(4).tolist()
    by_width, by_share = Measurements("By qubits", "qubits"), Measurements("By κ", "κ")
    for trial in study.random_trials(pooled=True):
        for qubits, share in [*product([usual], shares[:-1]), *product(widths, [1.0])]:
            banks = PlainFederation(trial.changed(qubits=qubits, kappa=share))
            figures = timed_figures(banks, banks.start())
            if share == 1:
                by_width.add((qubits,), figures, _FIGURES)
            if qubits == usual:
                by_share.add((share,), figures, _FIGURES)
    pictures = [
        charts.curves(f"{label(figure)} against {along}", table, along, figure, yaxis=axis)
        for (table, along), (figure, axis) in product(
            ((by_width, "qubits"), (by_share, "κ")), _AXES.items()
        )
    ]
    method = [protocol(study), _METHOD.format(usual)]
    return Findings("QTGNN: qubits and κ", method, [by_width, by_share], pictures)
