"""Gradient boosting: the classical rival, at one bank or on all banks' rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from qfraud.core.arrays import Floats
from qfraud.data.rows import Rows
from qfraud.features.encoder import Encoder
from qfraud.features.feature import Feature
from qfraud.statistics.federated import FederatedStatistics
from qfraud.statistics.queries import Split

# Small trees on few columns, with leaves that a handful of frauds can fill.
FOR_FEW_FRAUDS = {
    "learning_rate": 0.1,
    "max_depth": 3,
    "max_features": 0.2,
    "min_samples_leaf": 5,
    "l2_regularization": 1.0,
}
_TREES_UNCHECKED = 60


def boosting(seed: int, **changes: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    # Without the penalty and the leaf size, a rare class makes single leaves blow up.
    model = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=400,
        max_depth=5,
        max_features=0.5,
        l2_regularization=5.0,
        early_stopping=True,
        n_iter_no_change=20,
        random_state=seed % 2**32,
    )
    return model.set_params(**changes)


def every_column(statistics: FederatedStatistics) -> list[Feature]:
    numbers = [candidate.unscaled() for candidate in statistics.numbers(logs=False)]
    return numbers + [category.levels() for category in statistics.categories()]


def fit_boosting(
    splits: Mapping[Split, Rows],
    features: Sequence[Feature],
    seed: int,
    choices: Sequence[Mapping[str, Any]] = ({},),
) -> Callable[[Rows], Floats]:
    """A function that scores rows. Each of the `choices` is a set of changes to `boosting`.

    The validation rows stop each early, and pick the one with the lowest loss. If they lack a
    class they can do neither, and the first choice gets a fixed number of trees.
    """
    encode, train, validation = Encoder(features), splits["train"], splits["validation"]
    if validation.labels.any() and not validation.labels.all():
        models = [boosting(seed, **choice) for choice in choices]
        held_out = {"X_val": encode(validation.frame), "y_val": validation.labels}
    else:
        models = [boosting(seed, **choices[0], early_stopping=False, max_iter=_TREES_UNCHECKED)]
        held_out = {}
    values = encode(train.frame)
    # OpenMP's threads spin while they wait, which takes minutes on a busy machine.
    with threadpool_limits(1):
        for model in models:
            model.fit(values, train.labels, **held_out)
    best = max(models, key=lambda model: model.validation_score_[-1]) if held_out else models[0]

    def score(rows: Rows) -> Floats:
        with threadpool_limits(1):
            scores: Floats = best.predict_proba(encode(rows.frame))[:, 1]
        return scores

    return score
