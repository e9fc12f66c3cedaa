"""Which of a bank's rows train, and which validate."""

from dataclasses import replace

import numpy as np

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.data.splits import hold_out_at_random, hold_out_by_hash, hold_out_independently
from qfraud.features.derivations import GraphTotals
from qfraud.features.pipeline import derive
from qfraud.model_api.registry import models_that
from qfraud.model_api.settings import TrainingSettings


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
