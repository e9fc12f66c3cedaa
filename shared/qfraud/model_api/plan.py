"""A plan: everything about a model but its weights."""

from typing import Literal, Self

from pydantic import Field, model_validator

from qfraud.core.options import Options
from qfraud.features.derivations import MAX_GRAPH_QUBITS, GraphPlan
from qfraud.features.feature import Feature
from qfraud.model_api.settings import MAX_QUBITS, TrainingSettings, Weighting
from qfraud.models import GRAPH_MODELS


class Hyperparameters(Options):
    """A preset's choices for one set of data, after the user's own."""

    qubits: int = Field(4, ge=2, le=MAX_GRAPH_QUBITS)
    layers: int = Field(1, ge=1, le=32)
    trash_qubits: int = Field(0, ge=0, lt=MAX_QUBITS)
    hidden_units: int = Field(0, ge=0, le=1024)
    hidden_slope: float = Field(0.0, ge=-1, le=1)  # of a hidden unit below 0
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
    # Fraud's share of a batch; at 0, the model learns from legitimate rows alone.
    fraud_share: float = Field(ge=0, lt=1)
    # What a fraud weighs in the loss against a legitimate row; None: the batch's plain mean.
    fraud_weight: float | None = Field(None, gt=0)
    logit_offset: float = 0.0  # undoes `fraud_weight`, and any down-sampling, in the score
    weighting: Weighting = "rows"
    fraud_odds: float = Field(1.0, gt=0)  # among all banks' training rows
    # How much of the gap between a bank's fraud rate and its scores it sets aside while it trains.
    own_offset: float = Field(0.0, ge=0, le=1)
    # Under differential privacy: each row's chance to be in a step, and its longest gradient.
    sampling_rate: float | None = Field(None, gt=0, le=1)
    clip_norm: float | None = Field(None, gt=0)
    alert_share: float | None = Field(None, gt=0, lt=1)  # sets the threshold if F1 cannot
    # The validation figure, lower being better, that picks the round to keep.
    loss: Literal["log_loss", "balanced_squared_error", "mean_score_legitimate"]

    def overridden_by(self, settings: TrainingSettings) -> Self:
        given = settings.model_dump(include=set(type(self).model_fields), exclude_none=True)
        return self.model_copy(update=given)


class Plan(Options):
    model: str
    preset: Literal["default", "paper"]
    recipe: Hyperparameters
    features: tuple[Feature, ...] = Field(min_length=1)
    graph: GraphPlan | None = None

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        if (self.graph is None) == (self.model in GRAPH_MODELS):
            raise ValueError(f"graph settings belong to {', '.join(GRAPH_MODELS)}, and to no other")
        if self.graph is None and self.recipe.qubits > MAX_QUBITS:
            raise ValueError(f"{self.model} takes up to {MAX_QUBITS} qubits")
        return self
