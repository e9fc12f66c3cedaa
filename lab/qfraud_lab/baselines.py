"""What a federation has to beat, evaluated on the same test rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.data.rows import Rows
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import federated_statistics
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import SPLITS, Scores, Split
from qfraud_client.boosting import every_column, fit_boosting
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
    model = coordinate(_participant(median), settings).tested
    run_config, query = RunConfig(settings, model.card.plan), Scores(part="test", bins=FINE_BINS)
    sums = [_participant(shard).exact_answer(run_config, query, model.weights) for shard in shards]
    return ScoreHistogram(np.sum(sums, axis=0), settings.fraud_rate).metrics(model.card.threshold)


def pooled_boosting(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """Gradient boosting on all banks' training rows, stopped early on their validation rows."""
    pool = Pool(shards, settings)
    score = fit_boosting(pool.splits, every_column(pool.statistics), settings.seed)
    return pool.metrics(lambda split: score(pool.splits[split]))


def _participant(shard: Shard) -> Participant:
    return Participant(shard.name, shard.rows, shard.test, make_backend())
