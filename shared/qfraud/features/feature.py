"""Features: each turns one column into one number. The model file stores them as they are here."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.data.names import listed

CATEGORY_BUCKETS = 8192

Bucket = Annotated[int, Field(ge=0, lt=CATEGORY_BUCKETS)]


class Feature(Options):
    """(value - centre) / scale, where the value depends on the kind.

    - "number": the cell, or asinh(cell / log_unit), which is a logarithm that allows 0 and signs.
    - "lookup": what `table` gives for the cell's hashed category, or else 0.
    - "level": the same, but the values 1, 2, … only number the categories; 0 is any other.

    With a `side`, the result is how far the value lies on that side of the centre, or else 0.
    """

    column: str
    title: str | None = None  # the column as the user spelled it, for messages
    kind: Literal["number", "lookup", "level"] = "number"
    log_unit: float | None = Field(None, gt=0)
    decimals: bool = False  # the category is a number's first three decimals
    table: dict[Bucket, float] = Field(default_factory=dict)
    centre: float = 0.0
    scale: float = Field(1.0, gt=0)
    side: Literal[-1, 0, 1] = 0
    gain: float = Field(1.0, gt=0)  # on the amplitude that an autoencoder makes of it
    knots: tuple[float, ...] = ()  # where a front end may bend, in scaled units
    sparse: bool = False  # most rows are missing, or at level 1; a front end adds nothing for them

    def changed(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def scaled(self, values: Floats) -> Floats:
        if self.log_unit is not None:
            values = np.arcsinh(values / self.log_unit)
        values = (values - self.centre) / self.scale
        return np.maximum(self.side * values, 0) if self.side else values


def require_columns(features: Iterable[Feature], columns: Collection[str], source: str) -> None:
    lacking = (f.title or f.column for f in features if f.column not in columns)
    if missing := list(dict.fromkeys(lacking)):
        raise InputError(f"{source} lacks the model's feature columns {listed(missing)}")
