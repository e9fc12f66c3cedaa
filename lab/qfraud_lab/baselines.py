"""What a federation has to beat, judged on the same test rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qfraud.arrays import Floats
from qfraud.backends import make_backend
from qfraud.data.extract import Extractor
from qfraud.data.features import Feature
from qfraud.data.rows import Rows
from qfraud.detector import Detector
from qfraud.metrics import ScoreHistogram
from qfraud.protocol.questions import Briefing, ClassCounts, Part
from qfraud.settings import TrainingSettings
from qfraud.training.coordinator import coordinate
from qfraud.training.participant import Participant
from qfraud.training.survey import Survey
from qfraud_lab.sharding import Shard


def one_bank_alone(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """The same model, trained by the bank with the median number of frauds."""
    shard = sorted(shards, key=lambda shard: int(shard.rows.labels.sum()))[len(shards) // 2]
    detector = Detector(coordinate(_participant(shard), settings).model)
    test = Rows.stack([shard.test for shard in shards])
    scores = detector.score_tidy(test.frame)
    return ScoreHistogram.of(scores, test.labels, settings.fraud_rate).figures(detector.threshold)


def pooled_boosting(shards: Sequence[Shard], settings: TrainingSettings) -> dict[str, Any]:
    """Gradient boosting on all banks' training rows, stopped early on their validation rows."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    banks = [_participant(shard).parts(settings) for shard in shards]
    pooled = {part: Rows.stack([bank[part] for bank in banks]) for part in banks[0]}
    extract = Extractor(_every_column(pooled["train"], settings))
    values = {part: extract(rows.frame) for part, rows in pooled.items()}
    # Without the penalty and the leaf size, a rare class makes single leaves blow up.
    model = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=400,
        max_depth=5,
        max_features=0.5,
        l2_regularization=5.0,
        early_stopping=True,
        n_iter_no_change=20,
        random_state=settings.seed % 2**32,
    )

    def histogram(part: Part) -> ScoreHistogram:
        scores: Floats = model.predict_proba(values[part])[:, 1]
        return ScoreHistogram.of(scores, pooled[part].labels, settings.fraud_rate)

    # OpenMP's threads spin while they wait, which takes minutes on a busy machine.
    with threadpool_limits(1):
        held_out = {"X_val": values["validation"], "y_val": pooled["validation"].labels}
        model.fit(values["train"], pooled["train"].labels, **held_out)
        return histogram("test").figures(histogram("validation").best_threshold())


def _participant(shard: Shard) -> Participant:
    return Participant(shard.name, shard.rows, shard.test, make_backend())


def _every_column(rows: Rows, settings: TrainingSettings) -> list[Feature]:
    everyone = _participant(Shard("pooled", rows, rows.take(np.arange(0))))
    counts = everyone.total(Briefing(settings), ClassCounts())
    survey = Survey(everyone, Briefing(settings), counts[0])
    numbers = [candidate.unscaled() for candidate in survey.numbers(logs=False)]
    return numbers + [category.levels() for category in survey.categories()]
