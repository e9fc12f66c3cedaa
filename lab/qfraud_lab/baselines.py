"""What a federation has to beat, evaluated on the same test rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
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
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import SPLITS, Scores, Split
from qfraud_lab.sharding import Shard


class Pool:
    """All banks' training, validation and test rows in one place."""

    def __init__(self, shards: Sequence[Shard], settings: TrainingSettings) -> None:
        self.settings = settings
        banks = [_participant(shard).splits(settings) for shard in shards]
        self.splits = {split: Rows.stack([bank[split] for bank in banks]) for split in SPLITS}
        train = self.splits["train"]
        everyone = _participant(Shard("pooled", train, train.take(np.arange(0))))
        self.statistics = federated_statistics(everyone, settings)

    @cached_property
    def plan(self) -> Plan:
        return model_spec(self.settings.model).plan(self.settings, self.statistics)

    def every_column(self) -> list[Feature]:
        numbers = [candidate.unscaled() for candidate in self.statistics.numbers(logs=False)]
        return numbers + [category.levels() for category in self.statistics.categories()]

    def histogram(self, split: Split, scores: Floats, fraud_rate: float | None) -> ScoreHistogram:
        return ScoreHistogram.of(scores.astype(float), self.splits[split].labels, fraud_rate)

    def metrics(self, score: Callable[[Split], Floats]) -> dict[str, Any]:
        """On the test rows, at the threshold with the best F1 on the validation rows."""
        rate = self.settings.fraud_rate
        validation, test = (self.histogram(split, score(split), rate) for split in SPLITS[1:])
        return test.metrics(validation.best_threshold())


def one_bank_alone(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """The same model, trained by the bank with the median number of frauds."""
    median = sorted(shards, key=lambda shard: int(shard.rows.labels.sum()))[len(shards) // 2]
    model = coordinate(_participant(median), settings).model
    run_config, query = RunConfig(settings, model.card.plan), Scores(part="test", bins=FINE_BINS)
    sums = [_participant(shard).exact_answer(run_config, query, model.weights) for shard in shards]
    return ScoreHistogram(np.sum(sums, axis=0), settings.fraud_rate).metrics(model.card.threshold)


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
    pool, model = Pool(shards, settings), boosting(settings.seed)
    encode = Encoder(pool.every_column())
    values = {split: encode(rows.frame) for split, rows in pool.splits.items()}
    # OpenMP's threads spin while they wait, which takes minutes on a busy machine.
    with threadpool_limits(1):
        held_out = {"X_val": values["validation"], "y_val": pool.splits["validation"].labels}
        model.fit(values["train"], pool.splits["train"].labels, **held_out)
        return pool.metrics(lambda split: model.predict_proba(values[split])[:, 1])


def _participant(shard: Shard) -> Participant:
    return Participant(shard.name, shard.rows, shard.test, make_backend())
