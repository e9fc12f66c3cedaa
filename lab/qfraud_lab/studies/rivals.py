"""Classical detectors that see all banks' rows in one place."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import LinearSVC

from qfraud.core.arrays import Floats
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.data.times import times
from qfraud.features.encoder import Encoder
from qfraud.statistics.queries import Split
from qfraud_client.boosting import boosting, every_column
from qfraud_lab.baselines import Pool
from qfraud_lab.studies.contenders import Contender, Fitted, Setting, pooled_fit
from qfraud_lab.studies.study import Trial

SLOW_ROWS = 25_000  # legitimate training rows for the rivals that are slow
_EPOCHS, _PATIENCE, _LEVELS = 30, 3, 24
Scorer = Callable[[Floats], Floats]
Train = Callable[..., tuple[Scorer, int]]  # from a table and a setting, to a scorer and its size


@dataclass(frozen=True)
class FeatureTable:
    values: Mapping[Split, Floats]
    labels: Mapping[Split, Any]
    weights: Floats  # of the training rows
    seed: int

    def training(self, most: int | None = None, frauds: bool = True) -> tuple[Floats, Any, Floats]:
        """Values, labels and weights, with at most so many legitimate rows."""
        labels = self.labels["train"]
        legitimate = stream(self.seed, "slow rivals").permutation(np.flatnonzero(labels == 0))
        chosen = np.sort(np.append(legitimate[:most], np.flatnonzero((labels == 1) & frauds)))
        return self.values["train"][chosen], labels[chosen], self.weights[chosen]


def _feature_tables(pool: Pool) -> dict[str, FeatureTable]:
    """The pool's rows, in each of the forms that the rivals take."""
    statistics, train = pool.statistics, pool.splits["train"]
    # The rivals get whatever categories the federation's model finds among the numbers.
    used = {feature.column for feature in pool.plan.features if feature.kind == "level"}
    hidden = [category for category in statistics.hidden_categories() if category.column in used]
    categories = statistics.categories() + hidden
    frequencies = [category.frequency() for category in categories]
    levels = [category.levels(_LEVELS) for category in categories]
    numbers = Encoder([c.standardised() for c in statistics.numbers(logs=True)] + frequencies)
    has_gaps = np.isnan(numbers(train.frame)).any(axis=0)
    ranked = Encoder([c.standardised(legitimate_only=True) for c in statistics.ranked(logs=True)])

    def scaled(frame: Any) -> Floats:
        """Numbers with their tails drawn in, whether each is missing, and one-hot categories."""
        values = numbers(frame)
        columns = [np.arcsinh(np.nan_to_num(values)), np.isnan(values[:, has_gaps])]
        columns += [Encoder([level])(frame) == 1 + np.arange(len(level.table)) for level in levels]
        return np.hstack(columns, dtype=np.float32)

    labels = {split: rows.labels for split, rows in pool.splits.items()}
    weights = _recency_weights(train, pool.plan.hyperparameters.recency)

    def table(encode: Callable[[Any], Floats]) -> FeatureTable:
        values = {split: encode(rows.frame) for split, rows in pool.splits.items()}
        return FeatureTable(values, labels, weights, pool.settings.seed % 2**32)

    return {
        "raw": table(Encoder(every_column(statistics) + frequencies)),
        "scaled": table(scaled),
        # Standardised by the legitimate rows, the most correlated with fraud first.
        "ranked": table(lambda frame: np.arcsinh(np.nan_to_num(ranked(frame)))),
    }


def _recency_weights(rows: Rows, recency: float) -> Floats:
    """Later rows weigh more, by the factor by which the federation draws them more often."""
    if not recency or rows.time not in rows.frame:
        return np.ones(len(rows))
    places = np.argsort(np.argsort(times(rows.frame[rows.time]), kind="stable")) / len(rows)
    return np.asarray(np.exp(recency * (places - 0.5)))


def _logistic(table: FeatureTable, **setting: Any) -> tuple[Scorer, int]:
    model = LogisticRegression(max_iter=200, **setting).fit(*table.training())
    return _probability(model), model.coef_.size + 1


def _svm(table: FeatureTable, **setting: Any) -> tuple[Scorer, int]:
    model = LinearSVC(dual=False, tol=1e-3, **setting).fit(*table.training(SLOW_ROWS))
    return lambda values: expit(model.decision_function(values)), model.coef_.size + 1


def _forest(table: FeatureTable, **setting: Any) -> tuple[Scorer, int]:
    model = RandomForestClassifier(criterion="entropy", random_state=table.seed, **setting)
    model.fit(*table.training(SLOW_ROWS))
    return _probability(model), _nodes(model)


def _boosting(table: FeatureTable, **setting: Any) -> tuple[Scorer, int]:
    model = boosting(table.seed, **setting)
    held_out = {"X_val": table.values["validation"], "y_val": table.labels["validation"]}
    model.fit(*table.training(), **held_out)
    return _probability(model), sum(len(trees[0].nodes) for trees in model._predictors)


def _neural_net(table: FeatureTable, **setting: Any) -> tuple[Scorer, int]:
    """The epoch with the lowest validation loss is kept."""
    model, rows = MLPClassifier(random_state=table.seed, **setting), table.training()
    best, kept, waited = np.inf, None, 0
    for _ in range(_EPOCHS):
        model.partial_fit(*rows, classes=(0, 1))
        scores = model.predict_proba(table.values["validation"])[:, 1].astype(float)
        waited += 1
        if (loss := log_loss(table.labels["validation"], scores, labels=(0, 1))) < best:
            best, waited = loss, 0
            kept = [[*map(np.copy, layers)] for layers in (model.coefs_, model.intercepts_)]
        if waited == _PATIENCE:
            break
    model.coefs_, model.intercepts_ = kept or (model.coefs_, model.intercepts_)
    return _probability(model), _weights(model)


def _autoencoder(table: FeatureTable, columns: int | None, kept: int) -> tuple[Scorer, int]:
    values = table.training(SLOW_ROWS, frauds=False)[0][:, :columns]
    narrow = min(kept, max(values.shape[1] - 1, 1))
    model = MLPRegressor(
        hidden_layer_sizes=(32, narrow, 32),
        activation="tanh",
        learning_rate_init=0.003,
        max_iter=15,
        random_state=table.seed,
    ).fit(values, values)

    def score(rows: Floats) -> Floats:
        rows = rows[:, :columns]
        errors: Floats = np.square(model.predict(rows).reshape(rows.shape) - rows).mean(axis=1)
        return errors / (1 + errors)

    return score, _weights(model)


def _isolation(table: FeatureTable, columns: int | None, max_samples: int) -> tuple[Scorer, int]:
    values = table.training(frauds=False)[0][:, :columns]
    model = IsolationForest(max_samples=min(max_samples, len(values)), random_state=table.seed)
    model.fit(values)
    return lambda rows: -model.score_samples(rows[:, :columns]), _nodes(model)


def _probability(model: Any) -> Scorer:
    return lambda values: model.predict_proba(values)[:, 1]


def _nodes(forest: Any) -> int:
    return sum(tree.tree_.node_count for tree in forest.estimators_)


def _weights(network: Any) -> int:
    return sum(layer.size for layer in (*network.coefs_, *network.intercepts_))


def _grid(names: str, *lines: list[tuple[Any, ...]]) -> list[Setting]:
    return [dict(zip(names.split(), row, strict=True)) for line in lines for row in line]


_PENALTIES = _grid("C", [(0.1,), (0.01,), (1,), (0.001,), (10,), (0.03,)])
# Each rival's form of the rows, how it is fitted, and its settings.
_FORESTS = _grid(
    "min_samples_leaf max_features",
    [(1, "sqrt"), (3, "sqrt"), (2, 0.2), (10, "sqrt"), (1, "log2"), (5, 0.4)],
)
_BOOSTERS = _grid(
    "learning_rate max_depth max_leaf_nodes",
    [(0.05, 5, 31), (0.1, 10, 63), (0.1, 3, 8), (0.05, 12, 127), (0.02, 4, 16), (0.05, 8, 63)],
)
_NETS = _grid(
    "hidden_layer_sizes alpha learning_rate_init",
    [(64, 0.01, 0.003), (128, 0.001, 0.001), (32, 0.1, 0.003)],
    [((64, 32), 0.01, 0.001), (256, 0.01, 0.001), (16, 0.001, 0.01)],
)
_BOTTLENECKS = _grid("columns kept", [(8, 2), (16, 4), (4, 1), (None, 8), (8, 7), (16, 8)])
_SAMPLES = _grid(
    "columns max_samples", [(8, 4096), (4, 4096), (16, 4096), (None, 4096), (8, 256), (8, 16_384)]
)
# Each rival's form of the rows, how it is fitted, and its settings.
_RIVALS: dict[str, tuple[str, Train, list[Setting]]] = {
    "Logistic regression": ("scaled", _logistic, _PENALTIES),
    "Linear SVM": ("scaled", _svm, _PENALTIES),
    "Random forest": ("raw", _forest, _FORESTS),
    "Gradient boosting": ("raw", _boosting, _BOOSTERS),
    "Neural net": ("scaled", _neural_net, _NETS),
    "Autoencoder": ("ranked", _autoencoder, _BOTTLENECKS),
    "Isolation forest": ("ranked", _isolation, _SAMPLES),
}


def classical_rivals(trial: Trial, pool: Pool) -> list[Contender]:
    def fit(table: FeatureTable, train: Train, setting: Setting) -> list[Fitted]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            score, size = train(table, **setting)
        return [pooled_fit(trial, pool, lambda split: score(table.values[split]), size)]

    tables = _feature_tables(pool)
    return [
        Contender(f"{name}, pooled", settings, partial(fit, tables[form], train))
        for name, (form, train, settings) in _RIVALS.items()
    ]
