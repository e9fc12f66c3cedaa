"""FiD-QAE's classical twin, which is a principal component analysis."""

from functools import partial

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.federation.progress import Progress
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.models.qae.architecture import QaeArchitecture
from qfraud.statistics.queries import Split
from qfraud_lab.studies.contenders import Contender, Fitted, Setting, federated, other_model
from qfraud_lab.studies.study import Trial
from qfraud_lab.studies.training import PlainFederation, Snapshot

_PULLS: list[Setting] = [{"pull": pull} for pull in (0, 0.1, 0.01, 1, 0.001, 0.03)]


def twin(trial: Trial, start: Progress) -> Contender:
    """The mean of |x⟩⟨x| is a sum over banks, so they could work this out together."""

    def fit(setting: Setting) -> list[Fitted]:
        untrained = Snapshot(PlainFederation(trial), start.plan, start.weights)

        def histogram(split: Split) -> ScoreHistogram:
            inputs, labels = untrained.inputs(split)
            scores = twin_scores(untrained, inputs, **setting)
            return ScoreHistogram.of(scores, labels, trial.fraud_rate(split))

        used = int(np.count_nonzero(untrained.inputs("train")[0].any(axis=0)))
        return [Fitted(histogram("validation"), partial(histogram, "test"), used * (used + 1) // 2)]

    return Contender("FiD-QAE, classical twin", _PULLS, fit)


def guests(trial: Trial) -> list[Contender]:
    """FiD-QAE and its twin, beside a model that learns from a table's labels."""
    if trial.settings.reads_graph or not trial.settings.needs_labels:
        return []
    return federated(other_model(trial, "qae"))[:2]


def twin_scores(run: Snapshot, inputs: Floats, pull: float = 0.0) -> Floats:
    """The fraction of each row that lies outside the legitimate training rows' main directions.

    With no `pull`, no circuit can give those rows a higher mean fidelity. A pull favours the
    amplitudes that an untrained circuit keeps, as stopping its training early does.
    """
    (train, labels), trash_qubits = run.inputs("train"), QaeArchitecture.of(run.plan).trash_qubits
    states = _normalised(train[labels == 0])
    kept = np.arange(states.shape[1]) % (1 << trash_qubits) == 0
    directions = np.linalg.eigh(states.T @ states / len(states) + pull * np.diag(kept))[1]
    discarded = directions[:, : -(len(directions) >> trash_qubits)]
    return np.asarray(np.square(_normalised(inputs) @ discarded).sum(axis=1).clip(0, 1))


def _normalised(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))
