"""The ways to hold rows out, for testing or for validation. Copies of a row stay on one side."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Flags
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.data.times import times

log = logging.getLogger(__name__)

TEST_FRACTION = 0.2


def banks_test_stream() -> np.random.Generator:
    """Not from the run's seed: a bank's test rows stay the same whatever a server asks."""
    return stream(0, "test")


def hold_out_test(
    rows: Rows, rng: np.random.Generator, *, by_hash: bool = True
) -> tuple[Flags, bool]:
    """The latest fifth of the labelled rows, or without times a fifth of each class.

    The second result says whether it went by time. Rows with no label go by the same date.
    """
    if rows.time is not None and len(rows) > 1:
        moments = np.nan_to_num(times(rows.frame[rows.time]), nan=-np.inf)  # no time is early
        labelled = moments[rows.labels >= 0]
        distinct, counts = np.unique(labelled if len(labelled) else moments, return_counts=True)
        if len(distinct) > 1:
            fraction_later = 1 - np.cumsum(counts)[:-1] / counts.sum()
            return moments > distinct[np.argmin(abs(fraction_later - TEST_FRACTION))], True
        log.warning("All rows have the same time, so the test rows are chosen at random")
    fraction = TEST_FRACTION if len(rows) > 1 else 0
    if not by_hash:
        return hold_out_at_random(rows, fraction, rng), False
    # A seed of its own, so that this hash says nothing about which rows validate.
    return hold_out_by_hash(rows, fraction, int(rng.integers(2**63)), rng, (0, 1, -1)), False


def hold_out_at_random(rows: Rows, fraction: float, rng: np.random.Generator) -> Flags:
    """`fraction` of each class."""
    twins = rows.twins()
    labels = np.zeros(twins.max(initial=-1) + 1, np.int8)
    labels[twins] = rows.labels
    held = np.zeros(len(labels), bool)
    for label in (0, 1, -1) if (labels < 0).any() else (0, 1):
        held[_first(rng.permutation(np.flatnonzero(labels == label)), fraction, rng)] = True
    return held[twins]


def hold_out_by_hash(
    rows: Rows, fraction: float, seed: int, rng: np.random.Generator, labels: Sequence[int] = (0, 1)
) -> Flags:
    """The rows of each of these `labels` with the lowest hashes.

    As a file grows, nearly all of its old rows keep their side. So a run that goes on from a model
    neither validates nor tests on the rows that the model has learned.
    """
    hashes = _hashes(rows.identities(), seed)
    _, firsts, twins = np.unique(hashes, return_index=True, return_inverse=True)
    held = np.zeros(len(firsts), bool)
    for label in labels:
        held[_first(np.flatnonzero(rows.labels[firsts] == label), fraction, rng)] = True
    return held[twins]


def hold_out_independently(rows: Rows, fraction: float, seed: int) -> Flags:
    """By each row's cells alone, so that one row more or less moves no other."""
    return _hashes(rows.fingerprints(), seed) < fraction * 2.0**64


def _first(members: NDArray[Any], fraction: float, rng: np.random.Generator) -> NDArray[Any]:
    # Rounding at random keeps the fraction right over many banks with a fraud or two each.
    return members[: int(fraction * len(members) + rng.random())]


def _hashes(prints: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    return np.asarray(pd.util.hash_array(prints + np.uint64(seed)), np.uint64)
