"""FiD-QAE's Algorithm 3: logistic regression on fidelity and entropy, from a fake device."""

import numpy as np

from qfraud.backends import BackendChoice
from qfraud.core.arrays import Integers
from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.inference.detector import Detector
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.models.qae.fidelity_entropy import CountClassifier, CountMeter
from qfraud.report import style
from qfraud.report.style import Figure
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements
from qfraud_lab.studies.noise_sweep import Rescorer
from qfraud_lab.studies.qae.protocol import REAL_RATE, protocol, runs
from qfraud_lab.studies.study import Study

_DEVICE, _SHOTS = "FakeTorino", 1024
_ON_DEVICE = f"{_DEVICE} (simulated)"
_BACKENDS = {
    "no noise": BackendChoice(shots=_SHOTS),
    "its noise, exact loading": BackendChoice(backend="aer", noise=_DEVICE, shots=_SHOTS),
    _ON_DEVICE: BackendChoice(
        backend="ibm", ibm_device=_DEVICE, ibm_max_shots=10**9, ibm_wait=3600
    ),
}
_METRICS = ("accuracy", "precision", "recall", "f1", "mcc", "roc_auc")
_BALANCED = "test, half fraud"
_METHOD = (
    f"No real device is used. {_DEVICE} is a local simulation with the layout and calibration of "
    f"the paper's device. Each row gets {_SHOTS:,} shots of all the SWAP test's wires. The "
    "regression and Youden's threshold are fitted on as many validation frauds as legitimate rows. "
    "The paper holds no rows out, so the fitted ones are shown beside the test rows.",
    f"'{_ON_DEVICE}' runs every gate, those that load the amplitudes too. That is slow, so it "
    "scores a sample of the test rows, too few for a metric at the real rate. 'Exact loading' has "
    "the same noise but for those gates, and scores all test rows.",
)


def run(study: Study) -> Findings:
    table = Measurements("Algorithm 3", "backend", "rows")
    most, drawn = (study.options.device_rows or 2) // 2, list[Figure]()
    for run in runs(study):
        validation, test = Rescorer(run, "validation"), Rescorer(run, "test")
        fitted, sample = _balanced(validation, most), _balanced(test, most)
        for name, choice in _BACKENDS.items():
            meter = CountMeter(Detector(run.model, choice.changed(shot_seed=test.seed)))
            tested = sample if name == _ON_DEVICE else np.arange(len(test.labels))
            features = meter.features(np.vstack([validation.inputs[fitted], test.inputs[tested]]))
            (fitting, testing), labels = np.split(features, [len(fitted)]), test.labels[tested]
            classifier = CountClassifier.fit(fitting, validation.labels[fitted])
            real = ScoreHistogram.of(classifier.scores(testing), labels, test.fraud_rate)
            histograms = {
                "fitted": ScoreHistogram.of(classifier.scores(fitting), validation.labels[fitted]),
                _BALANCED: ScoreHistogram(real.sums, 0.5),
            }
            if name != _ON_DEVICE:
                histograms[f"test, {REAL_RATE}"] = real
            for rows, histogram in histograms.items():
                table.add((name, rows), histogram.metrics(classifier.threshold), _METRICS)
            if len(drawn) < len(_BACKENDS):
                drawn.append(_scatter(name, fitting, validation.labels[fitted]))

    balanced = table.where(rows=_BALANCED)
    bars = charts.profiles("Test rows, half fraud", balanced, _METRICS, "backend")
    title = "FiD-QAE: fidelity and entropy on a fake device"
    return Findings(title, [protocol(study), *_METHOD], [table], [bars, *drawn])


def _balanced(rows: Rescorer, most: int) -> Integers:
    classes = [np.flatnonzero(rows.labels == label) for label in (0, 1)]
    if not (each := min(most, *map(len, classes))):
        raise InputError("Algorithm 3 needs both classes among the validation rows")
    rng = stream(rows.seed, "device rows")
    return np.concatenate([rng.choice(members, each, replace=False) for members in classes])


def _scatter(backend: str, features: np.ndarray, labels: np.ndarray) -> Figure:
    traces = [
        style.points(features[labels == label, 0], features[labels == label, 1], name, size=6)
        for label, name in enumerate(("legitimate", "fraud"))
    ]
    title = f"The first seed's fitted rows: {backend}"
    return style.figure(title, "Share of shots that read all zeros", "Entropy, bits", traces)
