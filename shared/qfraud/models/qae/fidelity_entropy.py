"""FiD-QAE's Algorithm 3: a classifier on the counts of all the circuit's wires.

A row becomes two numbers: the share of shots that read all zeros, and the entropy of the counts.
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
from qfraud.data.dataset import Dataset
from qfraud.data.labels import LabelReader
from qfraud.inference.detector import Detector
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.models import model_spec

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
        plan = detector.model.card.plan
        if plan.model != "qae":
            raise InputError(f"fidelity and entropy need the model qae, not {plan.model}")
        circuit = model_spec(plan.model).circuit(plan, ideal=False)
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

    def measure(
        self, data: Dataset, label: str | None = None, positive: str | None = None
    ) -> tuple[Floats, NDArray[np.int8]]:
        """The features and the labels of the labelled rows."""
        detector = self._detector
        detector.encoder.require(data.columns, data.name)
        column = detector.label_column(data.columns, label)
        reader = LabelReader(column, detector.positive(column, positive))
        features, labels = [np.empty((0, 2))], [np.empty(0, np.int8)]
        for frame in data.batches({*detector.encoder.columns, column}):
            own = reader.read(frame)
            inputs = detector.network.prepare(detector.encoder(frame))[own >= 0]
            features.append(self.features(inputs))
            labels.append(own[own >= 0])
        reader.check(both_classes=True)
        return np.vstack(features), np.concatenate(labels)
