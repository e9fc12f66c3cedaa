"""All that the server can ask of a bank. Each answer is an array that is only ever summed."""

from typing import Annotated, Literal

from pydantic import Field

from qfraud.core.options import Options
from qfraud.data.limits import CATEGORY_BUCKETS, MAX_COLUMNS
from qfraud.data.schema import ColumnNames, Schema
from qfraud.features.feature import Feature
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram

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


class CountsBelow(Options):
    """For each column, how many numbers lie below each edge. The edges are the request's array."""

    kind: Literal["counts_below"] = "counts_below"
    columns: ColumnNames
    edges: int = Field(ge=1, le=4096)

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), self.edges


class CategoryCounts(Options):
    """For each column and class, the rows in each hash bucket."""

    kind: Literal["category_counts"] = "category_counts"
    columns: ColumnNames
    decimals: bool = False  # as in `Feature`

    def shape(self) -> tuple[int, ...]:
        return len(self.columns), 2, CATEGORY_BUCKETS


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
    ClassCounts | CellCounts | CountsBelow | CategoryCounts | Moments | Scores,
    Field(discriminator="kind"),
]


class Columns(Options):
    """A bank's columns that may become features, and its schema. All else it sends is a sum."""

    names: ColumnNames
    time: str | None = None
    data_schema: Schema = Field(default_factory=Schema)
