"""The course of a run: agree features, train in rounds, keep the best, choose a threshold."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qfraud.arrays import Floats
from qfraud.errors import InputError, QFraudError
from qfraud.metrics import COARSE_BINS, FINE_BINS, ScoreHistogram
from qfraud.model_file import Model, ModelCard, library_versions
from qfraud.models import describe
from qfraud.protocol.questions import Briefing, ClassCounts, Federation, Part, Scores
from qfraud.protocol.status import ClientStatus
from qfraud.seeds import stream
from qfraud.settings import TrainingSettings
from qfraud.training.survey import Survey

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundReport:
    number: int
    rounds: int
    training_loss: float
    validation_loss: float
    validation_average_precision: float | None


@dataclass(frozen=True)
class Outcome:
    model: Model
    history: list[RoundReport]
    class_counts: Floats  # legitimate and fraudulent rows in each of PARTS
    test: ScoreHistogram
    clients: list[ClientStatus]


def coordinate(
    federation: Federation,
    settings: TrainingSettings,
    on_round: Callable[[RoundReport], None] = lambda report: None,
) -> Outcome:
    description = describe(settings.model)
    counts = federation.total(Briefing(settings), ClassCounts())
    judged_on = _part_to_judge_on(counts)
    survey = Survey(federation, Briefing(settings), counts[0])
    plan = description.plan(settings, survey)
    briefing = Briefing(settings, plan)
    weights = description.start(plan, survey, stream(settings.seed, "start"))

    def scores(weights: Floats, part: Part, bins: int) -> ScoreHistogram:
        sums = federation.total(briefing, Scores(part=part, bins=bins), weights)
        return ScoreHistogram(sums, settings.fraud_rate)

    history: list[RoundReport] = []
    best_loss, best_round, best_weights = math.inf, 0, weights
    for number in range(1, plan.recipe.rounds + 1):
        update = federation.train(briefing, number, weights)
        weights = update.weights
        if not np.isfinite(weights).all():
            raise QFraudError(f"round {number} gave weights that are not finite")
        figures = scores(weights, judged_on, COARSE_BINS).ranking()
        loss = figures[plan.recipe.loss]
        loss = math.inf if loss is None else loss
        if loss <= best_loss:
            best_loss, best_round, best_weights = loss, number, weights
        precision = figures["average_precision"]
        history.append(RoundReport(number, plan.recipe.rounds, update.loss, loss, precision))
        on_round(history[-1])

    card = ModelCard(
        plan=plan,
        threshold=scores(best_weights, judged_on, FINE_BINS).best_threshold(),
        best_round=best_round,
        settings=settings.model_dump(mode="json"),
        versions=library_versions(),
    )
    test = scores(best_weights, "test", FINE_BINS)
    return Outcome(Model(card, best_weights), history, counts, test, federation.statuses())


def _part_to_judge_on(counts: Floats) -> Part:
    for count, name in zip(counts[0], ("legitimate row", "fraud"), strict=True):
        if count == 0:
            raise InputError(
                f"no {name} is left to train on, once test and validation rows are held out"
            )
    if counts[1].all():
        return "validation"
    log.warning("The validation rows lack a class, so training rows pick round and threshold")
    return "train"
