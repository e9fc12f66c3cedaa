"""Rows of a test file that are among the training rows too, and so test nothing."""

import logging
import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import Flags
from qfraud.core.errors import InputError
from qfraud.data.cells import numbers_or_nan
from qfraud.data.rows import Rows

log = logging.getLogger(__name__)

_DEVIATIONS = 5.0


def copies_of_training_rows(training: Rows, test: Rows, source: str) -> Flags:
    """The test rows to leave out. It is an error if that is all of them.

    Different transactions can look alike, most of all in a table of a few categories. So copies
    count only where a class has more of them than the training rows have among themselves.
    """
    copies = np.zeros(len(test), bool)
    if not (len(training) and len(test)):
        return copies
    learned, tested = _fingerprints(training, test)
    is_copy = pd.Index(tested).isin(learned)
    has_twin = pd.Index(learned).duplicated(keep=False)
    for label in np.unique(test.labels):
        members, peers = test.labels == label, has_twin[training.labels == label]
        by_chance = (peers if len(peers) else has_twin).mean()
        luck = _DEVIATIONS * math.sqrt(by_chance * (1 - by_chance) / members.sum())
        if is_copy[members].mean() > by_chance + luck:
            copies |= is_copy & members
    same_rows = np.array_equal(np.sort(learned), np.sort(tested))
    if same_rows or (copies.any() and is_copy.all()):
        raise InputError(
            f"every row of the test file {source} is among the training rows, so it would test "
            "nothing; give other rows, or leave out --test to have some held out"
        )
    if copies.any():
        log.warning(
            "%s of the %s rows of the test file %s are among the training rows, and are not tested",
            *(f"{copies.sum():,}", f"{len(test):,}", source),
        )
    return copies


def _fingerprints(*sides: Rows) -> list[NDArray[np.uint64]]:
    """Over the columns that all `sides` have, even if their files gave a column different types."""
    frames = [_with_its_place_in_the_graph(rows) for rows in sides]
    columns = [name for name in frames[0] if all(name in frame for frame in frames)]
    frames = [frame[columns] for frame in frames]
    for name in columns:
        if any(frame[name].dtype.kind == "f" for frame in frames):
            exact = [numbers_or_nan(frame[name]) for frame in frames]
            with np.errstate(over="ignore"):
                single = [values.astype(np.float32) for values in exact]
            # One of the files may hold the column in single precision.
            pairs = zip(exact, single, strict=True)
            was_rounded = any(np.array_equal(*pair, equal_nan=True) for pair in pairs)
            for frame, rounded, values in zip(frames, single, exact, strict=True):
                frame[name] = rounded if was_rounded else values
    return [replace(rows, frame=f).fingerprints() for rows, f in zip(sides, frames, strict=True)]


def _with_its_place_in_the_graph(rows: Rows) -> pd.DataFrame:
    if rows.graph is None:
        return rows.frame
    if not rows.graph.scores_transfers:  # two accounts with equal columns are no copies
        return rows.frame.assign(**{":account": rows.frame.index})
    parts = ("sources", "targets", "amounts", "times")
    return rows.frame.assign(**{f":{p}": getattr(rows.graph, p)[rows.frame.index] for p in parts})
