"""All that the server can ask of a bank. Each answer is an array that is only ever summed."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from qfraud.core.arrays import chunks
from qfraud.core.options import Options
from qfraud.data.limits import CATEGORY_BUCKETS, MAX_COLUMNS
from qfraud.data.schema import ColumnNames, Schema
from qfraud.features.feature import Feature
from qfraud.features.history.spec import HistorySpec
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.statistics.profile import BINS

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class ClassCounts(Options):
    """The legitimate and the fraudulent rows in each of SPLITS."""

    kind: Literal["class_counts"] = "class_counts"

    def shape(self) -> tuple[int, ...]:
        return len(SPLITS), 2


class CellCounts(Options):
    """For each column: cells that are filled, are text, are whole numbers; and distinct values."""

    kind: Literal["cell_counts"] = "cell_counts"
    columns: ColumnNames

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), 4


class DivisibleQuery(Options):
    """A query with so long a line for each column that its answer may not fit in one message."""

    columns: ColumnNames
    piece_of: int | None = Field(None, le=MAX_COLUMNS)  # the whole query's number of columns

    @model_validator(mode="after")
    def _fits_in_the_whole(self) -> Self:
        if self.piece_of is not None and not 0 < len(self.columns) <= self.piece_of:
            raise ValueError("a piece has no columns, or more than the whole")
        return self

    @property
    def columns_in_all(self) -> int:
        return self.piece_of or len(self.columns)

    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def pieces(self, most_numbers: int) -> Iterator[tuple[slice, Self]]:
        """Queries whose answers have at most that size, each with its place among the columns."""
        size = max(most_numbers // math.prod(self.shape()[1:]), 1)
        for place in chunks(len(self.columns), size):
            yield place, self.changed(columns=self.columns[place], piece_of=self.columns_in_all)


class CountsBelow(DivisibleQuery):
    """For each column, how many numbers lie below each edge. The edges are the request's array."""

    kind: Literal["counts_below"] = "counts_below"
    edges: int = Field(ge=1, le=4096)

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), self.edges


class CategoryCounts(DivisibleQuery):
    """For each column and class, the rows in each hash bucket."""

    kind: Literal["category_counts"] = "category_counts"
    decimals: bool = False  # as in `Feature`

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), 2, CATEGORY_BUCKETS


class ProfileCounts(DivisibleQuery):
    """For each column and class, the rows in each bin of a profile, and then all of them."""

    kind: Literal["profile_counts"] = "profile_counts"
    codes: ColumnNames = ()  # as in `Profile`
    capped: bool = True  # a class with over MOST_ROWS is scaled down to that many

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), 2, BINS + 1


class Moments(Options):
    """For each class and feature: the count, sum and sum of squares of values cut at ±`limit`."""

    kind: Literal["moments"] = "moments"
    features: tuple[Feature, ...] = Field(max_length=MAX_COLUMNS)
    limit: float = Field(gt=0)

    def shape(self) -> tuple[int, ...]:
        return 3, 2, len(self.features)


class Scores(Options):
    """A `ScoreHistogram` of one split, under the weights that are the request's array."""

    kind: Literal["scores"] = "scores"
    part: Split
    bins: int = Field(ge=2, le=FINE_BINS)

    def shape(self) -> tuple[int, ...]:
        return ScoreHistogram.shape(self.bins)


# All but ClassCounts and Scores are about the training rows alone.
Query = Annotated[
    ClassCounts | CellCounts | CountsBelow | CategoryCounts | ProfileCounts | Moments | Scores,
    Field(discriminator="kind"),
]


class Columns(Options):
    """A bank's columns that may become features, and its schema. All else it sends is a sum."""

    names: ColumnNames
    time: str | None = None
    data_schema: Schema = Field(default_factory=Schema)
    leaks: ColumnNames = ()  # those that give the label away, which a new run does not use
    # Set by the server. The stored columns of a run that 0.1.0 began lack it, and its banks go on
    # with the test rows that 0.1.0 drew.
    test_rows_by_hash: bool = False
    test_is_held_out: bool = False  # as in `Rows`; among the agreed columns, at any bank
    history: HistorySpec | None = None  # set by the server: what each bank is to derive

    @property
    def is_typed(self) -> bool:
        """The schema of a run that 0.1.0 began does not say which columns are categories."""
        return self.test_rows_by_hash
