"""The experiments of FiD-QAE's paper, and its contenders."""

from qfraud_lab.studies import ExtraContenders, StudyEntry

_PAPER = {"model": "qae", "preset": "paper"}


def _short(function: str, summary: str, **defaults: int) -> StudyEntry:
    """Rounds of 200 steps end at the same fidelity as whole epochs."""
    return StudyEntry(function, summary, _PAPER, {"local_steps": 200, "seeds": 5} | defaults)


STUDIES = {
    "qae-training": StudyEntry(
        "qae.fidelity:by_round", "FiD-QAE's loss and fidelity by epoch", _PAPER
    ),
    "qae-fidelity": _short("qae.fidelity:by_class", "FiD-QAE's fidelities by class"),
    "qae-thresholds": _short("qae.detection:thresholds", "FiD-QAE at each threshold"),
    "qae-prevalence": _short("qae.detection:prevalence", "FiD-QAE at each fraud rate"),
    "qae-qubits": _short("qae.detection:qubits", "FiD-QAE with three and four qubits"),
    "qae-noise": _short("qae.noise:channels", "FiD-QAE's F1 under five channels", points=11),
    "qae-shots": _short("qae.noise:shots", "FiD-QAE's F1 against shots", points=6),
    "qae-hardware": _short(
        "qae.hardware:run",
        "FiD-QAE's fidelity and entropy on a fake device",
        seeds=3,
        device_rows=120,
    ),
}
CONTENDERS = ExtraContenders(twin="qae.contenders:twin", guests="qae.contenders:guests")
