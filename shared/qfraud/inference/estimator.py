"""A model as a scikit-learn classifier, trained on one machine by the loop that banks run."""

import logging
import numbers
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, dataclass_transform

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
from qfraud.data.column_types import typed_table
from qfraud.data.labels import means_fraud
from qfraud.data.rows import Rows
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud.metrics.chance import NO_BETTER_THAN_CHANCE
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.resample import Resample
from qfraud.statistics.queries import Query, Scores

log = logging.getLogger(__name__)


class _Alone(Participant):
    """No server sees its scores, so the threshold can come from the exact ones."""

    def resample(self, run_config: RunConfig, query: Query | None = None) -> Resample | None:
        return None if isinstance(query, Scores) else super().resample(run_config, query)


@dataclass_transform(kw_only_default=True, eq_default=False)
@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of a model's classifier, which sets `_model` and annotates its own settings.

    The parameters are the command's options of the same names; None leaves one to the preset.
    `random_state` is the seed, and `start_from` also takes a `Detector`. With `allow_drift`, it
    also predicts for rows that are far from the training rows.

    Attributes:
        classes_: The two classes, sorted. Of numbers, fraud is the greater. Of words, it is the one
            that says so, such as "fraud" or "yes", or else the rarer.
        detector_: The trained `Detector`.
        threshold_: The lowest score that is an alert, chosen on validation rows.
        history_: Each round's losses and average precision.
    """

    _model: ClassVar[str]

    preset: str = "default"
    qubits: int | None = None
    layers: int | None = None
    rounds: int | None = None
    local_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    validation_share: float = 0.2
    refit: bool = True
    fraud_rate: float | None = None
    alert_share: float | None = None
    start_from: str | Path | Detector | None = None
    backend: BackendChoice | str = "exact"
    allow_drift: bool = False
    random_state: Any = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(cls, kw_only=True, eq=False, repr=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Every column of X may become a feature. y has two classes; see `classes_`."""
        given = self.get_params()
        backend, seed = given.pop("backend"), given.pop("random_state")
        del given["allow_drift"]
        start = self.start_from.model if isinstance(self.start_from, Detector) else None
        given["start_from"] = None if start or not self.start_from else str(self.start_from)
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        settings = TrainingSettings.parse(given | {"model": self._model, "seed": int(seed)})

        frame, schema = typed_table(self._table(X, fitting=True))
        self.classes_, labels = self._classes_and_labels(y, frame)
        self._fraud = _place_of_fraud(self.classes_, labels)
        labels = np.where(labels < 0, labels, labels == self._fraud).astype(np.int8)
        rows = Rows(frame, labels, schema=schema)
        alone = _Alone("estimator", rows, rows.take(np.arange(0)), make_backend(backend))
        outcome = coordinate(alone, settings, start=start)
        if outcome.better_than_chance is False:
            log.warning(NO_BETTER_THAN_CHANCE)
        self.detector_ = Detector(outcome.model, backend)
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
        """A column for each of `classes_`. Fraud's is the model's score."""
        check_is_fitted(self)
        scores = self.detector_.score(self._table(X, fitting=False), allow_drift=self.allow_drift)
        return np.column_stack([1 - scores, scores] if self._fraud else [scores, 1 - scores])

    def predict(self, X: Any) -> NDArray[Any]:
        """Fraud where the score reaches `threshold_`, which validation rows chose, and not 0.5."""
        alerts = self.predict_proba(X)[:, self._fraud] >= self.threshold_
        return np.asarray(self.classes_[np.where(alerts, self._fraud, 1 - self._fraud)])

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


def _place_of_fraud(classes: NDArray[Any], labels: NDArray[np.int8]) -> int:
    if not isinstance(classes[0], str):
        return 1
    for place, name in enumerate(classes):
        if (is_fraud := means_fraud(name)) is not None:
            return place if is_fraud else 1 - place
    return int(np.count_nonzero(labels == 1) <= np.count_nonzero(labels == 0))
