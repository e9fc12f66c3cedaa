"""FiD-QAE's Algorithm 3: a classifier on the counts of all the circuit's wires.

A row becomes two numbers: the fraction of shots that read all zeros, and the entropy of the counts.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit
from sklearn.linear_model import LogisticRegression

from qfraud.backends.outcomes import outcome_probabilities, with_parity_readouts
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.inference.detector import Detector
from qfraud.metrics.histogram import ScoreHistogram

_MAX_WIRES = 7  # each outcome is a readout, so the work grows as 8**wires


def count_features(probabilities: Floats) -> Floats:
    """From (rows, outcomes) to each row's fidelity, and its entropy in bits."""
    return np.stack([probabilities[:, 0], entr(probabilities).sum(axis=1) / np.log(2)], axis=1)


@dataclass(frozen=True)
class CountClassifier:
    coefficients: Floats  # of fidelity and of entropy
    intercept: float
    threshold: float = 0.5

    @classmethod
    def fit(cls, features: Floats, labels: NDArray[Any]) -> Self:
        """Logistic regression, and the threshold with the best Youden's J on the same rows."""
        # Noise squeezes both features into a narrow range, where the penalty would flatten them.
        centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-12)
        regression = LogisticRegression().fit((features - centre) / scale, labels)
        coefficients = regression.coef_[0] / scale
        intercept = float(regression.intercept_[0] - coefficients @ centre)
        histogram = ScoreHistogram.of(cls(coefficients, intercept).scores(features), labels)
        false, true = histogram.alerts()
        youden = true / true[0] - false / false[0]
        best = np.argmax(youden)
        tied = np.flatnonzero((false == false[best]) & (true == true[best]))
        return cls(coefficients, intercept, float(histogram.edges[tied[len(tied) // 2]]))

    def scores(self, features: Floats) -> Floats:
        scores: Floats = expit(features @ self.coefficients + self.intercept)
        return scores


class CountMeter:
    """Runs a FiD-QAE model's SWAP test on the detector's backend, and measures every wire."""

    def __init__(self, detector: Detector) -> None:
        circuit = detector.spec.circuit(detector.model.card.plan, ideal=False)
        if circuit.wires > _MAX_WIRES:
            raise InputError(
                f"fidelity and entropy take up to {_MAX_WIRES} wires, not {circuit.wires}"
            )
        self._detector = detector
        every_wire = with_parity_readouts(circuit, tuple(range(circuit.wires)))
        self._program = detector.backend.compile(every_wire)

    def features(self, inputs: Floats) -> Floats:
        """Of rows that the detector's network has prepared."""
        parities = self._program.run(self._detector.weights["circuit"], inputs)
        return count_features(outcome_probabilities(parities))

    def measure(self, data: Source, columns: ColumnSettings) -> tuple[Floats, NDArray[np.int8]]:
        """The features and the labels of the labelled rows."""
        detector = self._detector
        batches = (rows.labelled() for _, rows in detector.read(data, columns, with_labels=True))
        found = [
            (self.features(detector.network.prepare(detector.pipeline(rows))), rows.labels)
            for rows in batches
        ]
        features, labels = zip(*found, strict=True)
        return np.vstack(features), np.concatenate(labels)


def evaluate_by_counts(
    detector: Detector,
    fitting: Source,
    data: Source,
    columns: ColumnSettings,
    fraud_rate: float | None,
) -> dict[str, Any]:
    meter = CountMeter(detector)
    classifier = CountClassifier.fit(*meter.measure(fitting, columns))
    features, labels = meter.measure(data, columns)
    histogram = ScoreHistogram.of(classifier.scores(features), labels, fraud_rate)
    fidelity, entropy = classifier.coefficients.tolist()
    logit = {"fidelity": fidelity, "entropy": entropy, "intercept": classifier.intercept}
    return histogram.metrics(classifier.threshold) | {"fidelity_entropy": logit}
