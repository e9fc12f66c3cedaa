"""Which of a bank's rows train, and which validate."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Flags
from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows, hold_out_at_random
from qfraud.model_api.settings import TrainingSettings
from qfraud.models import model_spec


def train_and_validation(name: str, rows: Rows, settings: TrainingSettings) -> tuple[Rows, Rows]:
    """For a model that needs no labels, rows without one train as legitimate.

    They never validate: the frauds among them would count as false alarms.
    """
    if settings.learning == "unsupervised":
        rows = rows.presumed_legitimate()
    elif model_spec(settings.model).needs_labels:
        if len(rows) and rows.labels.max() < 0 and not settings.reads_graph:
            raise InputError(
                f"{name} has no labels, and {settings.model} needs them; "
                "name their column with --label, or train the model qae"
            )
        rows = rows.labelled()
    rng = stream(settings.seed, "validation", name)
    if settings.epsilon:
        held = held_out_alone(rows, settings.validation_share, settings.seed)
    elif settings.reads_graph:
        held = hold_out_at_random(rows, settings.validation_share, rng)
    else:
        held = _held_by_hash(rows, settings, rng)
    held = held & (rows.labels >= 0)
    train = rows.take(~held)
    return replace(train, labels=np.maximum(train.labels, 0)), rows.take(held)


def held_out_alone(rows: Rows, share: float, seed: int) -> Flags:
    """By each row's own cells, so that one row more or less moves no other."""
    return _hashes(rows, seed) < share * 2.0**64


def _hashes(rows: Rows, seed: int) -> NDArray[np.uint64]:
    return np.asarray(pd.util.hash_array(rows.fingerprints() + np.uint64(seed)), np.uint64)


def _held_by_hash(rows: Rows, settings: TrainingSettings, rng: np.random.Generator) -> Flags:
    """The rows of each class with the lowest hashes. Copies of a row stay on one side.

    As a file grows, nearly all of its old rows keep their side. So a run that goes on from a model
    does not validate on the rows that the model has learned.
    """
    _, firsts, twins = np.unique(
        _hashes(rows, settings.seed), return_index=True, return_inverse=True
    )
    held = np.zeros(len(firsts), bool)
    for label in (0, 1):
        members = np.flatnonzero(rows.labels[firsts] == label)
        # Rounding at random keeps the share right over many banks with a fraud or two each.
        held[members[: int(settings.validation_share * len(members) + rng.random())]] = True
    return held[twins]
