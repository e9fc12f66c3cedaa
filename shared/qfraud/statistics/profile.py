"""A profile: roughly what each column holds in each class. Banks and batches are compared with it.

Its bins are the same for all data, so one query fills them, and no row has chosen an edge.
"""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from qfraud.core.arrays import Flags, Floats
from qfraud.core.options import Options
from qfraud.data.limits import MAX_COLUMNS
from qfraud.data.names import DERIVED, TRANSFER_AMOUNT
from qfraud.data.schema import ColumnNames

_DECADE = (1, 1.5, 2, 3, 5, 7)
STEPS_IN_A_DECADE = len(_DECADE)
# The lower edges of the bins of a number's size. The first bin also takes all that is smaller.
SIZES = np.array([float(f"{step}e{power}") for power in range(-6, 14) for step in _DECADE])

MISSING, ZERO = 0, 1
NEGATIVE = slice(2, 2 + len(SIZES))
POSITIVE = slice(NEGATIVE.stop, NEGATIVE.stop + len(SIZES))
RARE_TEXT = POSITIVE.stop  # for the categories that are too rare for a bin of their own
TEXT = slice(RARE_TEXT + 1, RARE_TEXT + 1 + 512)
BINS = TEXT.stop

# Of a graph's derived columns only these get a profile, since the others grow with the graph.
AMOUNTS = (TRANSFER_AMOUNT, f"{DERIVED}typical")

# The most that a bank's legitimate rows and frauds count for, so that no bank outvotes the rest.
MOST_ROWS = (1000, 200)
FEWEST_ROWS = 30  # of a class that gets a profile
_ROWS_IN_A_STEP = 10  # shares are rounded to steps of at least so many rows
_FEWEST_COUNTED = 0.9  # of a class's rows; noise has hidden the rest

Percents = dict[Annotated[int, Field(ge=0, lt=BINS)], Annotated[int, Field(gt=0, le=200)]]


class Profile(Options):
    """The model file stores it.

    Attributes:
        columns: For each, the percent of legitimate rows and of frauds in each bin. A class with
            too few rows has none.
        rows: About how many rows of each class the percents stand for.
        codes: The columns whose numbers are categories.
    """

    columns: dict[str, tuple[Percents, Percents]] = Field(max_length=MAX_COLUMNS)
    rows: tuple[float, float]
    codes: ColumnNames = ()

    @classmethod
    def of(cls, names: Sequence[str], codes: Sequence[str], sums: Floats) -> Self:
        """From the summed answers to `ProfileCounts`."""
        rows = np.median(sums[:, :, BINS], axis=0)
        columns = {
            name: (_percents(legitimate, rows[0]), _percents(frauds, rows[1]))
            for name, (legitimate, frauds) in zip(names, sums[:, :, :BINS], strict=True)
        }
        legitimate, frauds = (float(f"{n:.2g}") * (n >= FEWEST_ROWS) for n in rows.tolist())
        known = {name: classes for name, classes in columns.items() if classes[0]}
        return cls(columns=known, rows=(legitimate, frauds), codes=tuple(codes))

    def only(self, names: Collection[str]) -> Self:
        columns = {name: classes for name, classes in self.columns.items() if name in names}
        return self.changed(columns=columns, codes=tuple(c for c in self.codes if c in names))

    def shares(self) -> Floats:
        """(columns, classes, BINS). Each line adds up to 1, or to 0 if it is not known."""
        percents = np.zeros((len(self.columns), 2, BINS))
        for lines, classes in zip(percents, self.columns.values(), strict=True):
            for line, bins in zip(lines, classes, strict=True):
                line[list(bins)] = list(bins.values())
        return shares_of(percents)


def are_known(shares: Floats) -> Flags:
    """Whether each line of bins has any rows."""
    return np.asarray(shares.any(axis=-1))


def shares_of(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))


def _percents(counts: Floats, rows: float) -> dict[int, int]:
    if rows < FEWEST_ROWS or counts.sum() < _FEWEST_COUNTED * rows:
        return {}
    step = math.ceil(100 * _ROWS_IN_A_STEP / rows)
    steps = shares_of(counts) * 100 / step
    text = steps[TEXT]
    steps[RARE_TEXT] += text[text < 1].sum()
    text[text < 1] = 0
    # Rounding the running total keeps a thin tail's rows, in a bin that is not its extreme's.
    for side in (NEGATIVE, POSITIVE):
        steps[side] = np.diff(np.rint(steps[side].cumsum()), prepend=0)
    steps = np.rint(steps)
    return {int(place): int(steps[place]) * step for place in np.flatnonzero(steps)}
