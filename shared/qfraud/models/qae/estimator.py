"""FiD-QAE for scikit-learn."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import column_or_1d

from qfraud.inference.estimator import Estimator


class QAEClassifier(Estimator):
    """FiD-QAE: features become amplitudes, and the score is 1 - F, the trash qubits' infidelity.

    The circuit learns from legitimate rows alone. Labels pick the features and the threshold.
    Any of them may be missing, or y left out; `alert_share` then sets the threshold.
    `trash_qubits` are those that the circuit discards. `Estimator` has the other parameters.
    """

    _model = "qae"

    trash_qubits: int | None = None

    def _classes_and_labels(self, y: Any, X: Any) -> tuple[NDArray[Any], NDArray[np.int8]]:
        y = np.full(len(X), np.nan) if y is None else column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        known, labels = ~pd.isna(y), np.full(len(X), -1, np.int8)
        given = y if known.all() else np.array(y[known].tolist())
        classes = np.arange(2)
        if known.all() or len(set(given.tolist())) > 1 or not set(given.tolist()) <= {0, 1}:
            classes, given = super()._classes_and_labels(given, given)
        labels[known] = given
        return classes, labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
