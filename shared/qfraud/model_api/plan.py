"""A plan: everything about a model but its weights."""

import math
from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from qfraud.core.options import Options
from qfraud.features.derivations import PipelineSpec
from qfraud.model_api.format_1 import upgraded_plan
from qfraud.model_api.registry import load_model
from qfraud.model_api.settings import MAX_QUBITS, Preset, Weighting

_REFIT_RATE = 0.85


class Architecture(Options):
    """What gives the weights their shape and meaning. A model adds fields in a subclass.

    A run that trains a model further keeps all of this.
    """

    qubits: int = Field(4, ge=2, le=MAX_QUBITS)
    layers: int = Field(1, ge=1, le=32)

    @classmethod
    def of(cls, plan: "Plan") -> Self:
        """`plan.architecture`, typed as this subclass."""
        assert isinstance(plan.architecture, cls)
        return plan.architecture


class Hyperparameters(Options):
    """How the training loop, AdamW at each bank, runs. The first six fields are required.

    Attributes:
        rounds, local_steps, batch_size, learning_rate: As the options. With `local_steps` None,
            a round draws as many rows as the bank has.
        fraud_fraction: Fraud's fraction of a batch; at 0, only legitimate rows are learned from.
        loss: The validation metric, lower being better, that picks the round to keep.
        fraud_weight: At 1, the row weights undo `fraud_fraction`, and more favours fraud by that
            factor. With None they are equal, and `calibrated` has to correct the scores.
        logit_offset, local_offset: For a network to add to its logit. The first undoes
            `fraud_weight` and any down-sampling in the score. The second is the fraction of a
            bank's gap to the common fraud rate that it sets aside while it trains.
        rate_factor: Multiplies the learning rate in a run that trains a model further.
        stall_decay: Divide the learning rate by the root of 1 + the rounds that stalled.
        tolerance: A shorter gradient ends the training.
        recency: The log of how much likelier the latest row is drawn than the first.
        hard_fraction: Of the legitimate draws, the part that goes to rows with high scores.
        shrinkage: The strength of the spec's `regularised`.
        refit_fraction: The rounds on all rows that end a run, as a multiple of `rounds`.
        fraud_odds: Among all banks' training rows; the `weighting` "classes" needs it.
        sampling_rate, clip_norm: With epsilon, a row's chance to be in a step, and its bound.
        alert_share: If given, it sets the threshold in place of the best F1.
    """

    rounds: int = Field(ge=1)
    local_steps: int | None = Field(ge=1)
    batch_size: int = Field(ge=2)
    learning_rate: float = Field(gt=0)
    fraud_fraction: float = Field(ge=0, lt=1)
    loss: Literal["log_loss", "balanced_squared_error", "mean_score_legitimate"]
    fraud_weight: float | None = Field(None, gt=0)
    logit_offset: float = 0.0
    local_offset: float = Field(0.0, ge=0, le=1)
    rate_factor: float = Field(1.0, gt=0, le=1)
    cosine_decay: bool = False
    stall_decay: bool = False
    tolerance: float = Field(0.0, ge=0)
    weight_decay: float = Field(0.0, ge=0)
    adam_epsilon: float = Field(1e-8, gt=0)
    recency: float = Field(0.0, ge=0, le=20)
    hard_fraction: float = Field(0.0, ge=0, lt=1)
    shrinkage: float = Field(0.0, ge=0)
    refit_fraction: float = Field(0.0, ge=0, le=2)
    weighting: Weighting = "rows"
    fraud_odds: float = Field(1.0, gt=0)
    sampling_rate: float | None = Field(None, gt=0, le=1)
    clip_norm: float | None = Field(None, gt=0)
    alert_share: float | None = Field(None, gt=0, lt=1)

    @property
    def refit_rounds(self) -> int:
        """They are numbered on from `rounds`."""
        return math.ceil(self.refit_fraction * self.rounds)

    def round_name(self, number: int) -> str:
        if number > self.rounds:
            return f"Refit {number - self.rounds}/{self.refit_rounds}"
        return f"Round {number}/{self.rounds}"

    def rate(self, number: int) -> float:
        """The learning rate in round `number`, from 1. The refit starts again, a little lower."""
        rate, done, rounds = self.learning_rate * self.rate_factor, number - 1, self.rounds
        if number > rounds:
            rate, done, rounds = rate * _REFIT_RATE, done - rounds, self.refit_rounds or 1
        if self.cosine_decay:
            rate *= 0.5 + 0.5 * math.cos(math.pi * done / rounds)
        return rate


class Plan(PipelineSpec):
    """The pipeline, the architecture and the hyperparameters. The server sends it to every bank."""

    format_version: Literal[2] = 2
    model: str
    preset: Preset
    architecture: SerializeAsAny[Architecture]
    hyperparameters: Hyperparameters

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, fields: Any) -> Any:
        try:
            fields = upgraded_plan(fields, {}) if "recipe" in fields else fields
            kind = load_model(fields["model"]).Architecture
            return fields | {"architecture": kind.model_validate(fields["architecture"])}
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the plan is incomplete: {error}") from None

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        tags = load_model(self.model).tags
        if tags.needs_graph != self.data_schema.is_graph:
            raise ValueError(f"{self.model} does not score {self.data_schema.entity}s")
        if self.history and not self.data_schema.timeline:
            raise ValueError("its history has no timeline")
        if self.architecture.qubits > tags.max_qubits:
            raise ValueError(f"{self.model} takes up to {tags.max_qubits} qubits")
        return self
