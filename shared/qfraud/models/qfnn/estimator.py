"""QFNN-FFD for scikit-learn."""

from dataclasses import dataclass

from qfraud.inference.estimator import Estimator


@dataclass(kw_only=True, eq=False, repr=False)
class QFNNClassifier(Estimator):
    """QFNN-FFD: features become RX angles, a trained circuit follows, and ⟨Z⟩ gives the score.

    `hidden_units` is the width of the hidden layer. `Estimator` has the other parameters.
    """

    _model = "qfnn"

    hidden_units: int | None = None
