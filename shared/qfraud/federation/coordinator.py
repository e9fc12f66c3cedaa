"""The course of a run: agree features, train in rounds, keep the best, choose a threshold."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.seeds import stream
from qfraud.federation.events import watcher
from qfraud.federation.private_plan import private_plan, private_start
from qfraud.federation.retraining import plan_after, start_model
from qfraud.federation.status import ClientStatus
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import COARSE_BINS, FINE_BINS, NOISY_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model, ModelCard, library_versions
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.models import model_spec
from qfraud.privacy.denoising import Denoised
from qfraud.statistics.federated import FederatedStatistics
from qfraud.statistics.queries import ClassCounts, Federation, RunConfig, Scores, Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundReport:
    number: int
    rounds: int
    # Differential privacy spends nothing on these three, and a skipped round has none.
    training_loss: float | None
    validation_loss: float | None
    validation_average_precision: float | None


@dataclass(frozen=True)
class Outcome:
    model: Model
    history: list[RoundReport]
    class_counts: Floats  # legitimate and fraudulent rows in each of PARTS
    test: ScoreHistogram
    clients: list[ClientStatus]


@dataclass(frozen=True)
class Best:
    """The round to keep, so far."""

    number: int
    weights: Floats
    loss: float = math.inf
    rows: tuple[float, ...] = ()  # of each class, behind `loss`


@dataclass
class Progress:
    """All that a run needs to go on from the end of a round."""

    plan: Plan
    class_counts: Floats
    evaluated_on: Split
    weights: Floats
    best: Best
    history: list[RoundReport]


def coordinate(
    federation: Federation,
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None] = lambda report: None,
    *,
    resume: Progress | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    start: Model | None = None,
) -> Outcome:
    """`on_progress` gets what `resume` takes: once the plan is agreed, and after each round.

    A `start` stands for the model that the setting `start_from` would name.
    """
    private = settings.epsilon is not None
    if private:
        federation = Denoised(federation)
    progress = resume or agree_on_a_plan(federation, settings, start)
    if resume is None:
        on_progress(progress)
    watcher().planned(progress)
    plan, evaluated_on = progress.plan, progress.evaluated_on
    run_config = RunConfig(settings, plan)

    def scores(weights: Floats, part: Split, bins: int, plan: Plan = plan) -> ScoreHistogram:
        query = Scores(part=part, bins=NOISY_BINS if private else bins)
        sums = federation.total(RunConfig(settings, plan), query, weights)
        return ScoreHistogram(sums, settings.fraud_rate)

    def judge(number: int, weights: Floats) -> tuple[Best, float | None]:
        if private:
            return Best(number, weights), None
        histogram = scores(weights, evaluated_on, COARSE_BINS)
        watcher().judged(number, histogram)
        figures, rows = histogram.ranking(), tuple(histogram.counts.sum(axis=1).tolist())
        loss = figures[plan.recipe.loss]
        judged = Best(number, weights, math.inf if loss is None else loss, rows)
        return judged, figures["average_precision"]

    def note(report: RoundReport) -> None:
        progress.history.append(report)
        on_progress(progress)
        watcher().round_ended(progress)
        on_round(report)

    for number in range(len(progress.history) + 1, plan.recipe.rounds + 1):
        if watcher().wants_statuses():
            watcher().statuses(federation.statuses())
        update = federation.train(run_config, number, progress.weights)
        if update.lost:
            note(RoundReport(number, plan.recipe.rounds, None, None, None))
            continue
        if not update.share and private:
            log.warning("The privacy budget is spent, so round %d was the last", number - 1)
            break
        if not update.share:
            raise QFraudError("no client has rows to train on")
        if not np.isfinite(update.weights).all():
            raise QFraudError(f"round {number} gave weights that are not finite")
        latest, precision = judge(number, update.weights)
        # Losses on different rows do not compare. Nor can the best round be judged again: the
        # two sums would differ by just the banks that have come or gone.
        if latest.loss <= progress.best.loss or latest.rows != progress.best.rows:
            progress.best = latest
        # No bank takes a step on a gradient that is shorter than the tolerance.
        still = plan.recipe.tolerance and np.allclose(update.weights, progress.weights, 1e-12, 0)
        progress.weights = update.weights
        training, validation = (None, None) if private else (update.loss, latest.loss)
        note(RoundReport(number, plan.recipe.rounds, training, validation, precision))
        if still:
            log.info("The gradient is below the tolerance, so round %d is the last", number)
            break

    watcher().rounds_ended()
    best = progress.best

    def best_f1(variant: Plan) -> float:
        histogram = scores(best.weights, evaluated_on, FINE_BINS, variant)
        return float(histogram.metrics(histogram.best_threshold())["f1"] or 0)

    if len(variants := model_spec(plan.model).variants(plan, settings)) > 1:
        plan = max(variants, key=best_f1)
    judged, share = scores(best.weights, evaluated_on, FINE_BINS, plan), plan.recipe.alert_share
    if private and not judged.counts[1].any():
        legitimate, frauds = progress.class_counts.sum(axis=0)
        log.warning("Noise hides the validation frauds, so there will be as many alerts as frauds")
        share = share or settings.fraud_rate or frauds / (frauds + legitimate)
    threshold = judged.best_threshold() if share is None else judged.threshold_for(share)
    # Noise would put frauds among the lowest scores, where a few of them bend the whole fit.
    calibration, weights = Calibration() if private else Calibration.fitted(judged), best.weights
    if (calibrated := model_spec(plan.model).calibrated(plan, weights, calibration)) is not None:
        weights, threshold = calibrated, calibration.moved(threshold, judged.edges)
    card = ModelCard(
        plan=plan,
        threshold=threshold,
        best_round=best.number,
        settings=settings.model_dump(mode="json"),
        versions=library_versions(),
    )
    test = scores(weights, "test", FINE_BINS, plan)
    model = Model(card, weights)
    return Outcome(model, progress.history, progress.class_counts, test, federation.statuses())


def agree_on_a_plan(
    federation: Federation, settings: TrainingSettings, start: Model | None = None
) -> Progress:
    description, start = model_spec(settings.model), start or start_model(settings)
    counts = federation.total(RunConfig(settings), ClassCounts())
    if settings.learning == "unsupervised":
        counts[:2, 1] = 0  # which noise would hide
    elif not (description.needs_labels or counts[0, 1]):
        log.warning(
            "No training row is labelled as fraud, so %s alerts on the most unusual rows",
            description.title,
        )
    needs_frauds = description.needs_labels and settings.learning != "unsupervised"
    evaluated_on = _part_to_judge_on(counts[:, : 2 if needs_frauds or counts[0, 1] else 1])
    if start is not None:
        plan = plan_after(start, settings, counts[0], federation.columns())
        return Progress(plan, counts, evaluated_on, start.weights, Best(0, start.weights), [])
    statistics = FederatedStatistics(federation, RunConfig(settings), counts[0])
    plan = description.plan(settings, statistics)
    if settings.epsilon:
        plan = private_plan(plan, settings, statistics.legitimate_weight)
    weights = description.start(plan, statistics, stream(settings.seed, "start"))
    if settings.epsilon:
        weights = private_start(plan, weights)
    return Progress(plan, counts, evaluated_on, weights, Best(0, weights), [])


def _part_to_judge_on(counts: Floats) -> Split:
    for count, name in zip(counts[0], ("legitimate row", "fraud"), strict=False):
        if count == 0:
            raise InputError(
                f"no {name} is left to train on, once test and validation rows are held out"
            )
    if counts[1].all():
        return "validation"
    if counts.shape[1] > 1:
        log.warning("The validation rows lack a class, so training rows pick round and threshold")
    return "train"
