"""From trained weights and their validation scores to a model: calibration and threshold."""

import logging
import math
from dataclasses import replace

from qfraud.core.arrays import Floats
from qfraud.federation.progress import Progress
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.model_file import Model, ModelCard, library_versions
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec

log = logging.getLogger(__name__)

_WORST_REFIT = 1.5  # times the validation loss; new kinds of fraud may cost the old ones a little


def best_model(
    settings: TrainingSettings, progress: Progress, plan: Plan, validation: ScoreHistogram
) -> Model:
    """That of the best round."""
    weights, alerts = progress.best.weights, plan.hyperparameters.alert_share
    if settings.epsilon and not validation.counts[1].any():
        legitimate, frauds = progress.class_counts.sum(axis=0)
        log.warning("Noise hides the validation frauds, so there will be as many alerts as frauds")
        alerts = alerts or settings.fraud_rate or frauds / (frauds + legitimate)
    threshold = validation.best_threshold() if alerts is None else validation.threshold_for(alerts)
    # Noise would put frauds among the lowest scores, where a few of them bend the whole fit.
    calibration = Calibration() if settings.epsilon else Calibration.fitted(validation)
    if (calibrated := model_spec(plan.model).calibrated(plan, weights, calibration)) is not None:
        weights, threshold = calibrated, calibration.moved(threshold, validation.edges)
    card = ModelCard(
        plan=plan,
        threshold=threshold,
        best_round=progress.best.number,
        settings=settings.model_dump(mode="json"),
        versions=library_versions(),
        profile=progress.profile,
    )
    return Model(card, weights)


def with_refit(
    best: Model, weights: Floats, before: ScoreHistogram, after: ScoreHistogram
) -> Model:
    """`before` and `after` are the validation scores of the best round and of the `weights`.

    The refit has trained on those rows, and separates them better than it will new ones. So they
    set only the level of its scores. Their slope and the threshold come from before.
    """
    plan = best.card.plan
    was, now = (scores.ranking()[plan.hyperparameters.loss] for scores in (before, after))
    if (now or 0) > _WORST_REFIT * (was or math.inf):
        log.warning(
            "The refit raised the validation loss from %.3g to %.3g, and is dropped", was, now
        )
        return best
    calibration = Calibration.fitted(after, min(Calibration.fitted(before).slope, 1.0))
    calibrated = model_spec(plan.model).calibrated(plan, weights, calibration)
    weights = weights if calibrated is None else calibrated
    return replace(best, weights=weights, before_refit=best.weights)
