"""All that the server can ask of a bank. Each answer is an array that is only ever summed."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import Field

from qfraud.core.arrays import Floats
from qfraud.core.options import Options
from qfraud.data.limits import MAX_COLUMNS
from qfraud.features.feature import CATEGORY_BUCKETS, Feature
from qfraud.federation.status import ClientStatus
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings

ColumnNames = Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS)]
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class ClassCounts(Options):
    """The legitimate and the fraudulent rows in each of PARTS."""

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
    """A `ScoreHistogram` of one part, under the weights that are the request's array."""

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


def answer_shape(settings: TrainingSettings, query: Query) -> tuple[int, ...]:
    """A noisy answer is flat, and ends with the variance of its noise."""
    return (math.prod(query.shape()) + 1,) if settings.epsilon else query.shape()


class Columns(Options):
    """A bank's columns that may become features. Their names are all that is not a sum."""

    names: ColumnNames
    time: str | None = None


@dataclass(frozen=True)
class RunConfig:
    """What comes with every request, so that a bank needs no memory of earlier ones."""

    settings: TrainingSettings
    plan: Plan | None = None  # once the features are agreed


@dataclass(frozen=True)
class Update:
    weights: Floats
    share: float  # the weight of these weights in the average
    loss: float
    lost: bool = False  # its sum could not be unmasked

    EXTRA_TERMS: ClassVar = 2

    def terms(self, start: Floats) -> Floats:
        """What a bank adds to the sum, for a round that began at the weights `start`."""
        return self.share * np.append(self.weights - start, [1.0, self.loss])

    @classmethod
    def mean_of(cls, terms: Floats, start: Floats) -> Self:
        share = float(terms[-2])
        mean = terms / (share or 1)
        return cls(start + mean[:-2], share, float(mean[-1]))


class Federation(Protocol):
    """The banks, as whoever coordinates a run sees them."""

    def columns(self) -> Columns: ...

    def statuses(self) -> list[ClientStatus]: ...

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        """The sum of the answers of the banks that are there, which may differ each time."""

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        """The average of the banks' updates after one round from `weights`."""
