"""How far a run has come, and what it comes to."""

import math
from dataclasses import dataclass
from typing import Any

from qfraud.core.arrays import Floats
from qfraud.federation.messages import ClientStatus
from qfraud.metrics.chance import beats_chance
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.model_api.plan import Plan
from qfraud.statistics.profile import Profile
from qfraud.statistics.queries import Split


@dataclass(frozen=True)
class RoundReport:
    number: int
    rounds: int
    # Differential privacy spends nothing on these, and a skipped round has none.
    training_loss: float | None = None
    validation_loss: float | None = None
    validation_average_precision: float | None = None
    validation_rows: list[float] | None = None  # of each class; they change as banks come and go

    def published(self) -> dict[str, Any]:
        """For the log and the summary. Row counts stay out: two of them would give one bank's."""
        return {name: value for name, value in vars(self).items() if name != "validation_rows"}


@dataclass(frozen=True)
class Best:
    """The round to keep, so far."""

    number: int
    weights: Floats
    loss: float = math.inf
    rows: tuple[float, ...] = ()  # of each class, behind `loss`
    scores: Floats | None = None  # the sums of those rows' `ScoreHistogram`


@dataclass
class Refit:
    """The scores that were taken before their rows began to train, and how far that has come."""

    plan: Plan  # the variant that they are of
    validation: Floats  # the sums of a `ScoreHistogram`
    test: Floats | None = None  # unless no test row trains, so that they test the final weights
    rounds_done: int = 0


@dataclass
class Progress:
    """All that a run needs to go on from the end of a round."""

    plan: Plan
    class_counts: Floats
    evaluated_on: Split
    weights: Floats
    best: Best
    history: list[RoundReport]
    profile: Profile | None = None
    refit: Refit | None = None


@dataclass(frozen=True)
class Outcome:
    model: Model
    history: list[RoundReport]
    class_counts: Floats  # legitimate and fraudulent rows in each of SPLITS
    test: ScoreHistogram
    clients: list[ClientStatus]
    leaks: tuple[str, ...] = ()  # the columns that were left out for giving the label away
    validation: ScoreHistogram | None = None
    tested_before_refit: bool = False

    @property
    def tested(self) -> Model:
        """The model that the `test` scores are of."""
        return self.model.without_refit() if self.tested_before_refit else self.model

    @property
    def better_than_chance(self) -> bool | None:
        """By the test rows. Validation rows chose the round, so they can only speak against it."""
        tested = beats_chance(self.test, self.model.card.threshold)
        if tested is not None or self.validation is None or self.model.card.settings.get("epsilon"):
            return tested
        return False if beats_chance(self.validation, None) is False else None
