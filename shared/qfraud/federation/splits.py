"""Which of a bank's rows train, and which validate."""

import logging
from dataclasses import replace

import numpy as np

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.splits import hold_out_at_random, hold_out_by_hash, hold_out_independently
from qfraud.data.transactions import Transactions
from qfraud.features.derivations import GraphTotals
from qfraud.features.history.spec import HistorySpec
from qfraud.features.pipeline import derive
from qfraud.model_api.registry import models_that
from qfraud.model_api.settings import TrainingSettings

log = logging.getLogger(__name__)

_LEAST_OF_THE_PERIOD = 0.25  # that the label delay has to leave for training


def gap_before_the_test(rows: Rows, timeline: Timeline, history: HistorySpec) -> float | None:
    """The label delay, if test rows were held out by time and the features use labels.

    It is 0 if the period is too short for a delay that nobody asked for.
    """
    if rows.period is None or not history.uses_labels:
        return None
    (first, test), delay = rows.period, timeline.delay(history.label_delay)
    if test - delay - first >= _LEAST_OF_THE_PERIOD * (test - first):
        return delay
    if given := timeline.label_delay or history.label_delay:
        raise InputError(
            f"a label delay of {given} would leave hardly any rows to train on before the test "
            "rows; bring a longer period, or give a shorter --label-delay"
        )
    return 0


def known_before_the_test(
    rows: Rows, timeline: Timeline, history: HistorySpec
) -> tuple[Rows, Rows]:
    """Those whose labels would be known when the held-out test rows begin, and the others."""
    delay = gap_before_the_test(rows, timeline, history)
    if rows.period is None or delay is None or not (delay or timeline.label_time):
        return rows, rows.take(np.arange(0))
    is_late = Transactions.of(rows, timeline).known_at(delay) > rows.period[1]
    return rows.take(~is_late), rows.take(is_late)


def warn_of_no_gap(rows: Rows, timeline: Timeline, history: HistorySpec) -> None:
    if gap_before_the_test(rows, timeline, history) == 0 and timeline.delay(history.label_delay):
        log.warning(
            "The data covers too short a time to leave a label delay before the test rows, so the "
            "test metrics assume that labels come at once"
        )


def train_and_validation(name: str, rows: Rows, settings: TrainingSettings) -> tuple[Rows, Rows]:
    """For a model that needs no labels, rows without one train as legitimate.

    They never validate: the frauds among them would count as false alarms.
    """
    if settings.learning == "unsupervised":
        rows = replace(rows, labels=np.zeros_like(rows.labels))
    elif settings.needs_labels:
        if len(rows) and rows.labels.max() < 0 and not settings.reads_graph:
            others = models_that(lambda spec: not spec.tags.needs_labels)
            raise InputError(
                f"{name} has no labels, and {settings.model} needs them; name their column with "
                f"--label, or train the model {others}"
            )
        rows = rows.labelled()
    rng, fraction = stream(settings.seed, "validation", name), settings.validation_share
    # Their totals tell apart accounts whose other columns are equal.
    distinct = rows if rows.graph is None else derive(rows, [GraphTotals()])
    if settings.epsilon:
        held = hold_out_independently(distinct, fraction, settings.seed)
    elif settings.reads_graph:
        held = hold_out_at_random(distinct, fraction, rng)
    else:
        held = hold_out_by_hash(distinct, fraction, settings.seed, rng)
    held = held & (rows.labels >= 0)
    train = rows.take(~held)
    return replace(train, labels=np.maximum(train.labels, 0)), rows.take(held)


def for_the_refit(rows: Rows, settings: TrainingSettings) -> Rows:
    """Rows that have neither trained nor validated, with the labels that they train with."""
    if settings.needs_labels:
        return rows.labelled()
    is_fraud = (rows.labels == 1) & (settings.learning != "unsupervised")
    return replace(rows, labels=is_fraud.astype(np.int8))
