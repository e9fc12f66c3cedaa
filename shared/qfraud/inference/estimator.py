"""The models as scikit-learn classifiers, trained on one machine by the loop that banks run."""

import numbers
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from qfraud.backends import BackendChoice, make_backend
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.cells import tidy_frame
from qfraud.data.rows import Rows
from qfraud.federation.coordinator import coordinate
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud.model_api.settings import TrainingSettings


class _Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The parameters are the settings of the same names; None leaves one to the preset."""

    _model: ClassVar[str]

    def __init__(
        self,
        *,
        preset: str = "default",
        qubits: int | None = None,
        layers: int | None = None,
        trash_qubits: int | None = None,
        hidden_units: int | None = None,
        rounds: int | None = None,
        local_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_share: float = 0.2,
        fraud_rate: float | None = None,
        alert_share: float | None = None,
        start_from: str | Path | Detector | None = None,
        backend: BackendChoice | str = "exact",
        random_state: Any = 0,
    ) -> None:
        self.preset = preset
        self.qubits = qubits
        self.layers = layers
        self.trash_qubits = trash_qubits
        self.hidden_units = hidden_units
        self.rounds = rounds
        self.local_steps = local_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_share = validation_share
        self.fraud_rate = fraud_rate
        self.alert_share = alert_share
        self.start_from = start_from
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Every column of X may become a feature. Fraud is the greater of y's two classes."""
        given = self.get_params()
        backend, seed = given.pop("backend"), given.pop("random_state")
        start = self.start_from.model if isinstance(self.start_from, Detector) else None
        given["start_from"] = None if start or not self.start_from else str(self.start_from)
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        settings = TrainingSettings.parse(given | {"model": self._model, "seed": int(seed)})

        table = self._table(X, fitting=True)
        frame = tidy_frame(table)
        self.classes_, labels = self._classes_and_labels(y, frame)
        rows = Rows(frame, labels)
        alone = Participant("estimator", rows, rows.take(np.arange(0)), make_backend(backend))
        outcome = coordinate(alone, settings, start=start)
        titles = dict(zip(frame.columns, table.columns, strict=True))
        self.detector_ = Detector(outcome.model.with_titles(titles), backend)
        self.threshold_ = self.detector_.threshold
        self.history_ = outcome.history
        return self

    def _classes_and_labels(self, y: Any, X: Any) -> tuple[NDArray[Any], NDArray[np.int8]]:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} class(es)."
            )
        return classes, labels.astype(np.int8)

    def predict_proba(self, X: Any) -> Floats:
        """Column 1 is the model's score."""
        check_is_fitted(self)
        scores = self.detector_.score(self._table(X, fitting=False))
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> NDArray[Any]:
        """Fraud where the score reaches `threshold_`, which validation rows chose, and not 0.5."""
        alerts = self.predict_proba(X)[:, 1] >= self.threshold_
        return np.where(alerts, self.classes_[1:], self.classes_[:1])

    def save(self, path: str | Path) -> None:
        """Write a model file that `qfraud score` and `qfraud.load` read."""
        check_is_fitted(self)
        self.detector_.save(path)

    def _table(self, X: Any, *, fitting: bool) -> pd.DataFrame:
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        if named and fitting:
            validate_data(self, X, skip_check_array=True)
        if named and hasattr(self, "feature_names_in_"):
            return pd.DataFrame(X)
        X = validate_data(self, X, reset=fitting, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])])
        return pd.DataFrame(X, columns=names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


class QFNNClassifier(_Estimator):
    """QFNN-FFD: features become RX angles, a trained circuit follows, and ⟨Z⟩ gives the score."""

    _model = "qfnn"


class QAEClassifier(_Estimator):
    """FiD-QAE: features become amplitudes, and the score is 1 - F, the trash qubits' infidelity.

    The circuit learns from legitimate rows alone. Labels pick the features and the threshold.
    Any of them may be missing, or y left out; `alert_share` then sets the threshold.
    """

    _model = "qae"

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
