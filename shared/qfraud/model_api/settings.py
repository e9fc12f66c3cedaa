"""What the server sets for a run. The command line and `--config` files are made from this."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from qfraud.core.errors import InputError
from qfraud.core.options import unknown_setting
from qfraud.data.settings import HistorySettings, Names, SamplingSettings
from qfraud.model_api.registry import default_model, load_model, models_that
from qfraud.privacy.secure_aggregation import MAX_SHARING_BANKS, SMALLEST_GROUP
from qfraud.privacy.settings import PrivacySettings

MAX_QUBITS = 20

Preset = Literal["default", "paper"]
Learning = Literal["hybrid", "supervised", "unsupervised"]
Weighting = Literal["classes", "rows", "equal"]


class CommonSettings(HistorySettings, SamplingSettings):
    """The settings of every model. The preset fills in whatever is left at None."""

    model: str = Field(default_factory=default_model, description="the model")
    preset: Preset = Field("default", description="what detects best, or the published setting")
    seed: int = Field(0, ge=0, lt=2**63, description="the same seed gives the same model")
    rounds: int | None = Field(None, ge=1, le=100_000, description="rounds of federated averaging")
    qubits: int | None = Field(None, ge=2, le=MAX_QUBITS, description="qubits that hold the data")
    layers: int | None = Field(None, ge=1, le=32, description="repeats of the circuit's layer")
    local_steps: int | None = Field(
        None, ge=1, le=100_000, description="steps that each client takes in a round"
    )
    batch_size: int | None = Field(None, ge=2, le=65_536, description="rows in a step")
    learning_rate: float | None = Field(None, gt=0, le=10, description="Adam's step size")
    weighting: Weighting | None = Field(
        None, description="average the clients by their rows of both classes, all rows, or equally"
    )
    validation_share: float = Field(
        0.2, gt=0, le=0.5, description="fraction of a client's rows that picks round and threshold"
    )
    refit: bool = Field(
        True, description="at the end, train on with the validation and the held-out test rows"
    )
    learning: Learning | None = Field(
        None, description="learn from labels and anomalies, from labels alone, or without labels"
    )
    alert_share: float | None = Field(
        None, gt=0, lt=1, description="the fraction of rows to alert on, when there are no labels"
    )
    start_from: str | None = Field(
        None, description="a model file or run folder to train further, with its features"
    )
    category: Names = Field((), description="a column whose numbers are codes, not amounts")
    shared: Names = Field(
        (), description="a column of merchants or the like, whose frauds the banks count together"
    )


class TrainingSettings(PrivacySettings, CommonSettings):
    """What the server decides for everyone. Any further field is one of the model's `Settings`."""

    model_config = ConfigDict(extra="allow")

    @property
    def reads_graph(self) -> bool:
        return bool(load_model(self.model).tags.needs_graph)

    @property
    def needs_labels(self) -> bool:
        return load_model(self.model).tags.needs_labels and self.learning != "unsupervised"

    @property
    def wants_history(self) -> bool:
        """A published setting goes without, unless it is asked for or a start model has it."""
        if self.history is not None:
            return self.history
        suits = load_model(self.model).tags.uses_history and not self.epsilon
        return bool(suits and (self.preset != "paper" or self.shared or self.start_from))

    def require_a_group_to_share(self, clients: int) -> None:
        if self.shared and not (self.masks_sums(clients) and clients <= MAX_SHARING_BANKS):
            raise InputError(
                f"shared signals need secure aggregation, among {SMALLEST_GROUP} to "
                f"{MAX_SHARING_BANKS} banks: of two, each could tell the other's frauds"
            )

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        spec, extra = load_model(self.model), self.model_extra or {}
        given = {name: value for name, value in extra.items() if value not in (None, (), [])}
        if foreign := [name for name in given if name not in spec.Settings.model_fields]:
            raise ValueError("; ".join(map(self._not_a_setting, foreign)))
        extra.clear()
        extra.update(spec.Settings.parse(given).model_dump(include=set(given)))
        if problems := "; ".join(self._conflicts(spec.tags)):
            raise ValueError(problems)
        spec.check(self)
        return self

    def _not_a_setting(self, name: str) -> str:
        if models := models_that(lambda spec: name in spec.Settings.model_fields):
            return f"{name} is a setting of the model {models} only"
        known = *type(self).model_fields, *load_model(self.model).Settings.model_fields
        return unknown_setting(name, known)

    def _conflicts(self, tags: Any) -> Iterator[str]:
        if self.preset not in tags.presets:
            yield f"{self.model} has no preset {self.preset}"
        if (self.qubits or 0) > tags.max_qubits:
            yield f"{self.model} takes up to {tags.max_qubits} qubits, not {self.qubits}"
        if self.learning not in (None, *tags.learning):
            yield f"{self.model} has no {self.learning} learning"
        if self.alert_share and self.needs_labels:
            yield "alert_share is a setting of unsupervised learning only"
        if self.epsilon and not tags.supports_dp:
            yield f"{self.model} takes no epsilon" + tags.needs_graph * (
                ": one transfer is in the subgraphs of many accounts, so clipping each account's "
                "gradient would not bound what it gives away"
            )
        asked = "shared" if self.shared else "history" if self.history else None
        if asked and not tags.uses_history:
            yield f"{self.model} uses no history, and has no use for {asked}"
        if asked and self.epsilon:
            yield (
                f"{asked} does not go with epsilon: one transaction changes the features of many "
                "later rows, so clipping each row's gradient would not bound what it gives away"
            )
        if self.shared and (self.history is False or self.learning == "unsupervised"):
            yield "shared signals need the history, and labels"
        if self.epsilon and self.batch_size:
            yield "with epsilon, a batch is a Poisson sample; set sampling_rate instead"
        if self.epsilon and self.weighting not in (None, "equal"):
            yield f"weighting by {self.weighting} does not go with epsilon"
