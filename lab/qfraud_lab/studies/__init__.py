"""The studies. Each is one function from a `Study` to its `Findings`, and a line in STUDIES."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class StudyEntry(NamedTuple):
    function: str  # "module:name", within this package
    summary: str
    fixed: Mapping[str, Any] = {}  # settings that the user cannot change
    defaults: Mapping[str, Any] = {}  # and those that they can


_QFNN = {"model": "qfnn", "preset": "paper"}
_QAE = {"model": "qae", "preset": "paper"}
_SHORT = {"local_steps": 200, "seeds": 5}  # whole epochs end at the same fidelity
_QTGNN = {"model": "qtgnn"}
_POOLED = {"rounds": 6, "local_steps": 30, "learning_rate": 0.02, "rows": 15_000}

STUDIES = {
    "baselines": StudyEntry(
        "baselines:run",
        "the federation beside banks alone, its twins and classical detectors",
        {"preset": "default"},
        {"tries": 2, "rows": 60_000, "fraud_loss": 100, "alert_cost": 2},
    ),
    "qfnn-training": StudyEntry(
        "qfnn_training:run", "QFNN-FFD's accuracy and loss by round", _QFNN, {"seeds": 10}
    ),
    "qfnn-noise": StudyEntry(
        "qfnn_noise:run",
        "QFNN-FFD's accuracy under six channels",
        _QFNN,
        {"seeds": 10, "points": 11},
    ),
    "qae-training": StudyEntry("qae_training:run", "FiD-QAE's loss and fidelity by epoch", _QAE),
    "qae-fidelity": StudyEntry("qae_fidelity:run", "FiD-QAE's fidelities by class", _QAE, _SHORT),
    "qae-thresholds": StudyEntry("qae_thresholds:run", "FiD-QAE at each threshold", _QAE, _SHORT),
    "qae-prevalence": StudyEntry("qae_prevalence:run", "FiD-QAE at each fraud rate", _QAE, _SHORT),
    "qae-qubits": StudyEntry("qae_qubits:run", "FiD-QAE with three and four qubits", _QAE, _SHORT),
    "qae-noise": StudyEntry(
        "qae_noise:run", "FiD-QAE's F1 under five channels", _QAE, _SHORT | {"points": 11}
    ),
    "qae-shots": StudyEntry(
        "qae_shots:run", "FiD-QAE's F1 against shots", _QAE, _SHORT | {"points": 6}
    ),
    "qae-hardware": StudyEntry(
        "qae_hardware:run",
        "FiD-QAE's fidelity and entropy on a fake device",
        _QAE,
        _SHORT | {"seeds": 3, "device_rows": 120},
    ),
    "qtgnn-ablations": StudyEntry(
        "qtgnn_ablations:run", "QTGNN without each part", _QTGNN, _POOLED
    ),
    "qtgnn-gradients": StudyEntry(
        "qtgnn_gradients:run",
        "QTGNN's gradient variance against depth",
        _QTGNN,
        {"seeds": 5, "layers": 20, "points": 7},
    ),
    "qtgnn-scaling": StudyEntry(
        "qtgnn_scaling:run",
        "QTGNN's quality and time against qubits and κ",
        _QTGNN,
        _POOLED | {"qubits": 12, "points": 4},
    ),
    "poisoning": StudyEntry("poisoning:run", "each strategy against clients that lie"),
    "privacy": StudyEntry("privacy:run", "average precision against epsilon", {}, {"seeds": 5}),
}
