"""A plan: everything about a model but its weights."""

from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from qfraud.core.options import Options
from qfraud.features.derivations import PipelineSpec
from qfraud.model_api.format_1 import upgraded_plan
from qfraud.model_api.registry import load_model
from qfraud.model_api.settings import MAX_QUBITS, Preset, Weighting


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
    """How the training loop runs, for any model."""

    rounds: int = Field(ge=1)
    local_steps: int | None = Field(ge=1)  # None: as many rows as the bank has
    batch_size: int = Field(ge=2)
    learning_rate: float = Field(gt=0)
    rate_factor: float = Field(1.0, gt=0, le=1)  # lower in a run that goes on from a model
    cosine_decay: bool = False
    stall_decay: bool = False  # the rate is divided by the root of 1 + the rounds that stalled
    tolerance: float = Field(0.0, ge=0)  # a shorter gradient ends the training
    weight_decay: float = Field(0.0, ge=0)
    adam_epsilon: float = Field(1e-8, gt=0)
    recency: float = Field(0.0, ge=0, le=20)  # the log of how much likelier the latest row is drawn
    # Fraud's fraction of a batch; at 0, the model learns from legitimate rows alone.
    fraud_fraction: float = Field(ge=0, lt=1)
    # What a fraud weighs in the loss against a legitimate row; None: the batch's plain mean.
    fraud_weight: float | None = Field(None, gt=0)
    logit_offset: float = 0.0  # undoes `fraud_weight`, and any down-sampling, in the score
    weighting: Weighting = "rows"
    fraud_odds: float = Field(1.0, gt=0)  # among all banks' training rows
    # How much of the gap between a bank's fraud rate and its scores it sets aside while it trains.
    local_offset: float = Field(0.0, ge=0, le=1)
    # Under differential privacy: each row's chance to be in a step, and its longest gradient.
    sampling_rate: float | None = Field(None, gt=0, le=1)
    clip_norm: float | None = Field(None, gt=0)
    alert_share: float | None = Field(None, gt=0, lt=1)  # sets the threshold if F1 cannot
    # The validation metric, lower being better, that picks the round to keep.
    loss: Literal["log_loss", "balanced_squared_error", "mean_score_legitimate"]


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
        if self.architecture.qubits > tags.max_qubits:
            raise ValueError(f"{self.model} takes up to {tags.max_qubits} qubits")
        return self
