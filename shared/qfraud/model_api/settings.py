"""What a user can set. The command line and `--config` files are generated from these classes."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from qfraud.core.errors import InputError
from qfraud.core.options import Options, one_of
from qfraud.features.derivations import MAX_GRAPH_QUBITS, GraphSettings
from qfraud.models import GRAPH_MODELS, MODELS
from qfraud.privacy.settings import PrivacySettings

MAX_QUBITS = 12
GRAPH_COLUMN_SETTINGS = ("accounts", "source", "target", "amount")

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
Weighting = Literal["classes", "rows", "equal"]


class ColumnSettings(Options):
    """How to read a bank's own table."""

    label: str | None = Field(None, description="the column that marks fraud (found by name)")
    positive: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="the label that means fraud, if not 1, true or yes",
    )
    time: str | None = Field(None, description="the column that orders the rows (found by name)")
    id: str | None = Field(None, description="the column that names each row (found by name)")
    ignore: Names = Field((), description="a column to leave out")
    keep: Names = Field((), description="a column to use although it looks like an id or a leak")
    accounts: str | None = Field(None, description="a graph's file of accounts, and their labels")
    source: str | None = Field(
        None, description="the column of a transfer's sender (found by name)"
    )
    target: str | None = Field(None, description="the column of its receiver (found by name)")
    amount: str | None = Field(None, description="the column of its amount (found by name)")

    def graph_options(self) -> list[str]:
        """Those that are given, and that only a graph has."""
        return [name for name in GRAPH_COLUMN_SETTINGS if getattr(self, name) is not None]

    def refuse_graph_options(self, model: str) -> None:
        if given := self.graph_options():
            raise InputError(f"{model} reads no graph, and has no use for --{given[0]}")


class CommonSettings(Options):
    """Those of every model. The preset fills in whatever is left at None."""

    model: str = Field("qfnn", description=f"the model: {', '.join(MODELS)}")
    preset: Literal["default", "paper"] = Field(
        "default", description="what detects best, or the published setting"
    )
    seed: int = Field(0, ge=0, lt=2**63, description="the same seed gives the same model")
    rounds: int | None = Field(None, ge=1, le=100_000, description="rounds of averaging")
    qubits: int | None = Field(
        None, ge=2, le=MAX_GRAPH_QUBITS, description="qubits that hold the data"
    )
    layers: int | None = Field(None, ge=1, le=32, description="repeats of the circuit's layer")
    trash_qubits: int | None = Field(None, ge=1, description="qubits that qae discards")
    hidden_units: int | None = Field(
        None,
        ge=0,
        le=1024,
        description="hidden units in qtgnn's head, or in default qfnn's front end",
    )
    local_steps: int | None = Field(
        None, ge=1, le=100_000, description="steps that each client takes in a round"
    )
    batch_size: int | None = Field(None, ge=2, le=65_536, description="rows in a step")
    learning_rate: float | None = Field(None, gt=0, le=10, description="Adam's step size")
    weighting: Weighting | None = Field(
        None, description="average the clients by their rows of both classes, all rows, or equally"
    )
    validation_share: float = Field(
        0.2, gt=0, le=0.5, description="share of a client's rows that picks round and threshold"
    )
    fraud_rate: float | None = Field(
        None, gt=0, lt=1, description="the true fraud rate, if the data is down-sampled"
    )
    start_from: str | None = Field(
        None, description="a model file or run folder to train further, with its features"
    )
    category: Names = Field((), description="a column whose numbers are codes, not amounts")

    _known_model = field_validator("model")(one_of(MODELS))


class TrainingSettings(PrivacySettings, GraphSettings, CommonSettings):
    """What the server decides for everyone."""

    @property
    def reads_graph(self) -> bool:
        return self.model in GRAPH_MODELS

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        autoencoder = self.model == "qae"
        if self.alert_share is not None and self.learning != "unsupervised" and not autoencoder:
            raise ValueError("alert_share is a setting of unsupervised learning only")
        if autoencoder and self.learning not in (None, "unsupervised"):
            raise ValueError(f"{self.learning} learning is a setting of the model qtgnn only")
        if not self.reads_graph:
            shared = ("learning", "alert_share") if autoencoder else ()
            for name in GraphSettings.model_fields:
                if name not in shared and getattr(self, name) not in (None, ()):
                    raise ValueError(f"{name} is a setting of the model qtgnn only")
            if (self.qubits or 0) > MAX_QUBITS:
                raise ValueError(f"{self.model} takes up to {MAX_QUBITS} qubits, not {self.qubits}")
        if self.epsilon is not None:
            self._suits_differential_privacy()
        if self.trash_qubits is not None and self.model != "qae":
            raise ValueError("trash_qubits is a setting of the model qae only")
        if (self.trash_qubits or 1) >= (self.qubits or 4):
            raise ValueError(f"trash_qubits must be fewer than the {self.qubits or 4} qubits")
        has_hidden_units = self.reads_graph or (self.model, self.preset) == ("qfnn", "default")
        if self.hidden_units is not None and not has_hidden_units:
            raise ValueError("hidden_units is a setting of qtgnn and qfnn's default preset only")
        return self

    def _suits_differential_privacy(self) -> None:
        if self.reads_graph:
            raise ValueError(
                f"{self.model} takes no epsilon: one transfer is in the subgraphs of many "
                "accounts, so clipping each account's gradient would not bound what it gives away"
            )
        if self.batch_size is not None:
            raise ValueError("with epsilon, a batch is a Poisson sample; set sampling_rate instead")
        if self.hidden_units or self.weighting not in (None, "equal"):
            name = "hidden_units" if self.hidden_units else f"weighting by {self.weighting}"
            raise ValueError(f"{name} does not go with epsilon")
