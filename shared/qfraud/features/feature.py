"""Features: each turns one column into one number. The model file stores them as they are here."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from qfraud.core.arrays import Floats
from qfraud.core.options import Options
from qfraud.data.limits import CATEGORY_BUCKETS

Bucket = Annotated[int, Field(ge=0, lt=CATEGORY_BUCKETS)]


class Feature(Options):
    """(value - centre) / scale, where the value depends on the kind.

    - "number": the cell, or asinh(cell / log_unit), which is a logarithm that allows 0 and signs.
    - "lookup": what `table` gives for the cell's hashed category, or else 0.
    - "level": the same, but the values 1, 2, … only number the categories; 0 is any other.

    With a `side`, the result is how far the value lies on that side of the centre, or else 0.
    """

    column: str
    kind: Literal["number", "lookup", "level"] = "number"
    log_unit: float | None = Field(None, gt=0)
    decimals: bool = False  # the category is a number's first three decimals
    table: dict[Bucket, float] = Field(default_factory=dict)
    centre: float = 0.0
    scale: float = Field(1.0, gt=0)
    side: Literal[-1, 0, 1] = 0
    gain: float = Field(1.0, gt=0)  # on the amplitude that an autoencoder makes of it
    knots: tuple[float, ...] = ()  # where a front end may bend, in scaled units
    # Roughly, of the rows at each level from 0.
    shares: tuple[float, ...] = Field((), exclude_if=lambda shares: not shares)
    sparse: bool = False  # most rows are missing, or at level 1; a front end adds nothing for them

    def scaled(self, values: Floats) -> Floats:
        column = np.array(values, np.float64).reshape(1, -1)
        return Scaling([self])(column).reshape(np.shape(values))


class Scaling:
    """The arithmetic of several features at once, on an array with a line for each."""

    def __init__(self, features: Sequence[Feature]) -> None:
        facts = [(f.centre, f.scale, f.log_unit or 0, f.side) for f in features]
        self._centres, self._scales, units, sides = np.array(facts).reshape(-1, 4).T[:, :, None]
        self._logs, self._sided = np.flatnonzero(units), np.flatnonzero(sides)
        self._units, self._sides = units[self._logs], sides[self._sided]

    def __call__(self, values: Floats) -> Floats:
        """In place."""
        if len(self._logs):
            values[self._logs] = np.arcsinh(values[self._logs] / self._units)
        values -= self._centres
        values /= self._scales
        if len(self._sided):
            values[self._sided] = np.maximum(self._sides * values[self._sided], 0)
        return values
