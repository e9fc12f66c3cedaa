"""What numbers may cross the wire. A bank checks before it sends, and the server again."""

import math

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.failures import NumbersError
from qfraud.federation.messages import Update
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import TrainingSettings, Weighting
from qfraud.statistics.queries import Moments, Query, Scores

MAX_WEIGHT = 1e6
MAX_ROWS = 1e10
MAX_SUM = 1e18


def check_weights(weights: Floats) -> None:
    _check_size(weights, MAX_WEIGHT, "the weights")


def check_update(update: Update, weighting: Weighting) -> None:
    check_weights(update.weights)
    most = 1.0 if weighting == "equal" else MAX_ROWS
    if not 0 <= update.aggregation_weight <= most:
        raise NumbersError(
            f"the aggregation weight is {update.aggregation_weight:g}, not 0 to {most:g}"
        )
    if not (math.isfinite(update.loss) and abs(update.loss) <= MAX_SUM):
        raise NumbersError("the loss is not finite, or out of range")


def check_answer(settings: TrainingSettings, query: Query, answer: Floats) -> None:
    """For one bank's answer, and for the sum of all."""
    _check_size(answer, MAX_SUM, "the sums")
    if settings.epsilon:
        return  # noise makes some counts negative
    match query:
        case Scores():
            counts = ScoreHistogram(answer).counts
        case Moments():
            counts = answer[0]
        case _:
            counts = answer
    if counts.min(initial=0) < 0:
        raise NumbersError("a count is negative")


def _check_size(array: Floats, most: float, what: str) -> None:
    largest = np.abs(array).max(initial=0)
    if not np.isfinite(largest):
        raise NumbersError(f"{what} are not finite")
    if largest > most:
        raise NumbersError(f"{what} reach {largest:.3g}; the limit is {most:g}")
