"""The course of a run: agree on a plan, train in rounds, test the best, and refit it."""

import logging
import math
import time
from dataclasses import replace
from functools import partial

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import QFraudError
from qfraud.federation.best_round import beats
from qfraud.federation.events import (
    Events,
    Planned,
    RefitRoundEnded,
    RoundEnded,
    StatusesReported,
    TrainingEnded,
)
from qfraud.federation.finishing import best_model, with_refit
from qfraud.federation.messages import Federation, RunConfig, Update
from qfraud.federation.planning import Survey, agree_on_a_plan, ask
from qfraud.federation.progress import Best, Outcome, Progress, Refit, RoundReport
from qfraud.metrics.histogram import COARSE_BINS, FINE_BINS, NOISY_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Scores, Split

log = logging.getLogger(__name__)

_STATUS_SECONDS = 5.0
_STATUS_FRACTION = 0.01  # of the run's time, that asking for statuses may take


def coordinate(
    federation: Federation,
    settings: TrainingSettings,
    events: Events | None = None,
    *,
    resume: Progress | None = None,
    start: Model | None = None,
    survey: Survey | None = None,
) -> Outcome:
    """`resume` takes what the events give. `start` stands for the model of `start_from`."""
    events = events or Events()
    progress = resume or agree_on_a_plan(federation, settings, start, survey)
    events.emit(Planned(progress))
    if progress.refit is None:
        _train(federation, settings, progress, events)
    events.emit(TrainingEnded())
    if progress.refit is None:
        plan, validation = _validated(federation, settings, progress)
        progress.refit, progress.weights = Refit(plan, validation.sums), progress.best.weights
    refit = progress.refit
    plan, validation = refit.plan, ScoreHistogram(refit.validation, settings.fraud_rate)
    scores = partial(_scores, federation, settings, plan)
    model = best_model(settings, progress, plan, validation)
    if plan.hyperparameters.refit_rounds:
        if refit.test is None and federation.columns().test_is_held_out:
            refit.test = scores(model.weights, "test").sums
        _refit(federation, settings, progress, events)
        after = scores(progress.weights, progress.evaluated_on, COARSE_BINS)
        model = with_refit(model, progress.weights, validation, after)
    test = scores(model.weights, "test").sums if refit.test is None else refit.test
    columns, statuses = federation.columns(), federation.statuses()
    return Outcome(
        model,
        progress.history,
        progress.class_counts,
        ScoreHistogram(test, settings.fraud_rate),
        statuses,
        tuple(columns.data_schema.titles_by_key().get(key, key) for key in columns.leaks),
        validation,
        tested_before_refit=refit.test is not None,
    )


def _refit(
    federation: Federation, settings: TrainingSettings, progress: Progress, events: Events
) -> None:
    """Train on from the best round. The banks know these rounds by their numbers."""
    refit, hyper = progress.refit, progress.plan.hyperparameters
    assert refit
    for number in range(refit.rounds_done + 1, hyper.refit_rounds + 1):
        began = time.monotonic()
        update = _round(federation, settings, progress, hyper.rounds + number)
        progress.weights, refit.rounds_done = update.weights, number
        events.emit(RefitRoundEnded(progress, number, update.clients, time.monotonic() - began))


def _validated(
    federation: Federation, settings: TrainingSettings, progress: Progress
) -> tuple[Plan, ScoreHistogram]:
    """The plan to keep, and the best round's validation scores under it."""
    plan, best = progress.plan, progress.best
    if best.scores is not None and progress.history[-1].validation_rows != list(best.rows):
        # A second sum would differ from the first by just the banks that have come or gone.
        log.info("The banks have changed since round %d, so it is not scored again", best.number)
        return plan, ScoreHistogram(best.scores, settings.fraud_rate)

    def scores(variant: Plan) -> ScoreHistogram:
        return _scores(federation, settings, variant, best.weights, progress.evaluated_on)

    def best_f1(variant: Plan) -> float:
        histogram = scores(variant)
        return float(histogram.metrics(histogram.best_threshold())["f1"] or 0)

    if len(variants := model_spec(settings.model).variants(plan, settings)) > 1:
        plan = max(variants, key=best_f1)
    return plan, scores(plan)


def _train(
    federation: Federation, settings: TrainingSettings, progress: Progress, events: Events
) -> None:
    plan, statuses_due = progress.plan, 0.0
    scores = partial(_scores, federation, settings, plan)
    rounds, tolerance = plan.hyperparameters.rounds, plan.hyperparameters.tolerance
    for number in range(len(progress.history) + 1, rounds + 1):
        if (began := time.monotonic()) >= statuses_due:
            events.emit(StatusesReported(federation.statuses()))
            took = time.monotonic() - began
            statuses_due = began + max(_STATUS_SECONDS, took / _STATUS_FRACTION)
        update = _round(federation, settings, progress, number)
        report, validation, converged = RoundReport(number, rounds), None, False
        if not update.lost:
            if not update.aggregation_weight:
                log.warning("The privacy budget is spent, so round %d was the last", number - 1)
                return
            latest = Best(number, update.weights)
            if not settings.epsilon:
                validation = scores(update.weights, progress.evaluated_on, COARSE_BINS)
                metrics, rows = validation.ranking(), validation.counts.sum(axis=1).tolist()
                if (loss := metrics[plan.hyperparameters.loss]) is None:
                    loss = math.inf
                latest = Best(number, update.weights, loss, tuple(rows), validation.sums)
                precision = metrics["average_precision"]
                report = RoundReport(number, rounds, update.loss, loss, precision, rows)
            if beats(latest, progress.best, progress.history):
                progress.best = latest
            # No bank takes a step on a gradient that is shorter than the tolerance.
            converged = tolerance > 0 and np.allclose(update.weights, progress.weights, 1e-12, 0)
            progress.weights = update.weights
        progress.history.append(report)
        events.emit(RoundEnded(progress, update.clients, time.monotonic() - began, validation))
        if converged:
            log.info("The gradient is below the tolerance, so round %d is the last", number)
            return


def _round(
    federation: Federation, settings: TrainingSettings, progress: Progress, number: int
) -> Update:
    """It has no aggregation weight if it is lost, or if the privacy budget is spent."""
    plan = progress.plan
    update = federation.train(RunConfig(settings, plan), number, progress.weights)
    if not update.aggregation_weight:
        if update.lost or settings.epsilon:
            return update
        raise QFraudError("no client has rows to train on")
    if not np.isfinite(update.weights).all():
        raise QFraudError(f"round {number} gave weights that are not finite")
    if not plan.hyperparameters.shrinkage:
        return update
    losses = (report.validation_loss for report in reversed(progress.history))
    loss = next((loss for loss in losses if loss is not None), math.inf)
    weights = model_spec(plan.model).regularised(plan, update.weights, number, loss)
    return replace(update, weights=weights)


def _scores(
    federation: Federation,
    settings: TrainingSettings,
    plan: Plan,
    weights: Floats,
    split: Split,
    bins: int = FINE_BINS,
) -> ScoreHistogram:
    query = Scores(part=split, bins=NOISY_BINS if settings.epsilon else bins)
    sums = ask(federation, RunConfig(settings, plan), query, weights)
    return ScoreHistogram(sums, settings.fraud_rate)
