"""What a federation has to beat, judged on the same test rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.data.rows import Rows
from qfraud.features.encoder import Encoder
from qfraud.features.feature import Feature
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.statistics.federated import FederatedStatistics
from qfraud.statistics.queries import SPLITS, Scores, Split
from qfraud_lab.sharding import Shard


def one_bank_alone(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """The same model, trained by the bank with the median number of frauds."""
    shard = sorted(shards, key=lambda shard: int(shard.rows.labels.sum()))[len(shards) // 2]
    model = coordinate(_participant(shard), settings).model
    request = (
        RunConfig(settings, model.card.plan),
        Scores(part="test", bins=FINE_BINS),
        model.weights,
    )
    sums = np.sum([_participant(own).total(*request) for own in shards], axis=0)
    return ScoreHistogram(sums, settings.fraud_rate).metrics(model.card.threshold)


def pooled_gnn(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """A classical graph network on the subgraphs and own features of QTGNN's default preset."""
    from qfraud_lab.classical_gnn import train_gnn

    pooled, settings = (
        pooled_parts(shards, settings),
        settings.model_copy(update={"preset": "default"}),
    )
    plan = model_spec(settings.model).plan(settings, pooled_statistics(pooled["train"], settings))
    return _judged(train_gnn(plan, pooled, settings.seed)[0], pooled, settings)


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


def pooled_boosting(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """Gradient boosting on all banks' training rows, stopped early on their validation rows."""
    pooled, model = pooled_parts(shards, settings), boosting(settings.seed)
    encode = Encoder(every_column(pooled_statistics(pooled["train"], settings)))
    values = {part: encode(rows.frame) for part, rows in pooled.items()}
    # OpenMP's threads spin while they wait, which takes minutes on a busy machine.
    with threadpool_limits(1):
        held_out = {"X_val": values["validation"], "y_val": pooled["validation"].labels}
        model.fit(values["train"], pooled["train"].labels, **held_out)
        scores = {part: model.predict_proba(values[part])[:, 1] for part in SPLITS[1:]}
    return _judged(scores, pooled, settings)


def pooled_parts(shards: Sequence[Shard], settings: TrainingSettings) -> dict[Split, Rows]:
    banks = [_participant(shard).splits(settings) for shard in shards]
    return {part: Rows.stack([bank[part] for bank in banks]) for part in SPLITS}


def _judged(
    scores: Mapping[Split, Floats], pooled: Mapping[Split, Rows], settings: TrainingSettings
) -> dict[str, Any]:
    validation, test = (
        ScoreHistogram.of(scores[part], pooled[part].labels, settings.fraud_rate)
        for part in SPLITS[1:]
    )
    return test.metrics(validation.best_threshold())


def _participant(shard: Shard) -> Participant:
    return Participant(shard.name, shard.rows, shard.test, make_backend())


def pooled_statistics(rows: Rows, settings: TrainingSettings) -> FederatedStatistics:
    everyone = _participant(Shard("pooled", rows, rows.take(np.arange(0))))
    return federated_statistics(everyone, settings)


def every_column(statistics: FederatedStatistics) -> list[Feature]:
    numbers = [candidate.unscaled() for candidate in statistics.numbers(logs=False)]
    return numbers + [category.levels() for category in statistics.categories()]
