"""The settings of a run on one machine."""

from typing import Literal, Self

from pydantic import Field, model_validator

from qfraud.backends.choice import BackendChoice
from qfraud.options import Options
from qfraud.settings import ColumnSettings, TrainingSettings

MAX_CLIENTS = 1000


class ShardingSettings(Options):
    clients: int = Field(15, ge=1, le=MAX_CLIENTS, description="how many banks share the rows")
    sharding: Literal["random", "label-skew", "size-skew"] = Field(
        "random", description="how rows are dealt to the banks"
    )
    alpha: float = Field(
        0.5, ge=0.001, le=1e6, description="the Dirichlet parameter of a skew; lower is more uneven"
    )
    bank: str | None = Field(None, description="a column: one bank for each of its values")

    @model_validator(mode="after")
    def _one_way_to_deal(self) -> Self:
        if self.bank is not None and {"clients", "sharding"} & self.model_fields_set:
            raise ValueError("bank makes one client for each value; leave out clients and sharding")
        if "alpha" in self.model_fields_set and self.sharding == "random":
            raise ValueError("alpha needs the sharding label-skew or size-skew")
        return self


class SimulationSettings(ColumnSettings, BackendChoice, ShardingSettings, TrainingSettings):
    pass
