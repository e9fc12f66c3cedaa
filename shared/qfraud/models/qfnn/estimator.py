"""QFNN-FFD for scikit-learn."""

from qfraud.inference.estimator import Estimator


class QFNNClassifier(Estimator):
    """QFNN-FFD: features become RX angles, a trained circuit follows, and ⟨Z⟩ gives the score.

    `hidden_units` is the width of the hidden layer. `Estimator` has the other parameters.
    """

    _model = "qfnn"

    hidden_units: int | None = None
