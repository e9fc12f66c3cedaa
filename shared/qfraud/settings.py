"""What a user can set. The command line and `--config` files are generated from these classes."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from qfraud.models import MODELS
from qfraud.options import Options, one_of

MAX_QUBITS = 12

Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
Weighting = Literal["rows", "equal"]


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


class TrainingSettings(Options):
    """What the server decides for everyone. The preset fills in whatever is left at None."""

    model: str = Field("qfnn", description=f"the model: {', '.join(MODELS)}")
    preset: Literal["default", "paper"] = Field(
        "default", description="what detects best, or the published setting"
    )
    seed: int = Field(0, ge=0, lt=2**63, description="the same seed gives the same model")
    rounds: int | None = Field(None, ge=1, le=100_000, description="rounds of averaging")
    qubits: int | None = Field(None, ge=2, le=MAX_QUBITS, description="qubits that hold the data")
    layers: int | None = Field(None, ge=1, le=32, description="repeats of the circuit's layer")
    trash_qubits: int | None = Field(None, ge=1, description="qubits that qae discards")
    hidden_units: int | None = Field(
        None, ge=0, le=1024, description="hidden units in the front end of qfnn's default preset"
    )
    local_steps: int | None = Field(
        None, ge=1, le=100_000, description="steps that each client takes in a round"
    )
    batch_size: int | None = Field(None, ge=2, le=65_536, description="rows in a step")
    learning_rate: float | None = Field(None, gt=0, le=10, description="Adam's step size")
    weighting: Weighting | None = Field(
        None, description="average the clients by their rows, or equally"
    )
    validation_share: float = Field(
        0.2, gt=0, le=0.5, description="share of a client's rows that picks round and threshold"
    )
    fraud_rate: float | None = Field(
        None, gt=0, lt=1, description="the true fraud rate, if the data is down-sampled"
    )
    category: Names = Field((), description="a column whose numbers are codes, not amounts")

    _known_model = field_validator("model")(one_of(MODELS))

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        if self.trash_qubits is not None and self.model != "qae":
            raise ValueError("trash_qubits is a setting of the model qae only")
        if (self.trash_qubits or 1) >= (self.qubits or 4):
            raise ValueError(f"trash_qubits must be fewer than the {self.qubits or 4} qubits")
        if self.hidden_units is not None and (self.model, self.preset) != ("qfnn", "default"):
            raise ValueError("hidden_units is a setting of qfnn's default preset only")
        return self
