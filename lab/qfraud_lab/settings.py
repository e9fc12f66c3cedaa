"""The settings of a run on one machine."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from qfraud.backends.choice import BackendChoice
from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.data.settings import ColumnSettings
from qfraud.federation.check_settings import CheckSettings
from qfraud.model_api.settings import TrainingSettings

MAX_CLIENTS = 1000
SERVER_CONFIG = "server.toml"  # beside the folders of the shards


class ShardingSettings(Options):
    clients: int = Field(15, ge=1, le=MAX_CLIENTS, description="how many banks share the rows")
    sharding: Literal["random", "label-skew", "size-skew", "community"] = Field(
        "random", description="how rows, or a graph's accounts, are partitioned among the banks"
    )
    alpha: float = Field(
        0.5, ge=0.001, le=1e6, description="the Dirichlet parameter of a skew; lower is more uneven"
    )
    bank: str | None = Field(None, description="a column: one bank for each of its values")

    @model_validator(mode="after")
    def _one_way_to_partition(self) -> Self:
        if self.bank is not None and {"clients", "sharding"} & self.model_fields_set:
            raise ValueError("bank makes one client for each value; leave out clients and sharding")
        if "alpha" in self.model_fields_set and not self.sharding.endswith("skew"):
            raise ValueError("alpha needs the sharding label-skew or size-skew")
        return self


class Group(BackendChoice):
    """Clients with a backend of their own. They inherit nothing from the run's."""

    clients: int = Field(1, ge=1, le=MAX_CLIENTS)


class GroupSettings(Options):
    group: tuple[Group, ...] = Field(
        (), description="clients with their own backend, like clients=3,backend=aer,noise=FakeFez"
    )

    @field_validator("group", mode="before")
    @classmethod
    def _from_text_or_tables(cls, groups: Any) -> list[Group]:
        return [_group(one) for one in (groups if isinstance(groups, list | tuple) else [groups])]


def _group(given: Any) -> Group:
    if isinstance(given, str):
        pairs = [part.strip().partition("=") for part in given.split(",")]
        given = {name: value if equals else True for name, equals, value in pairs}
    return Group.parse(given) if isinstance(given, dict) else Group.model_validate(given)


class SimulationSettings(
    CheckSettings, ColumnSettings, GroupSettings, BackendChoice, ShardingSettings, TrainingSettings
):
    @model_validator(mode="after")
    def _graph_options_need_a_graph(self) -> Self:
        if not self.reads_graph:
            self.refuse_graph_options(self.model)
            if self.sharding == "community":
                raise ValueError(f"{self.model} reads no graph, so it has no communities")
        if (self.entity or self.label_time) and not self.wants_history:
            raise ValueError(
                "entity and label_time are for history features, which this run has none of; a "
                "paper preset needs --history for them, and a run with epsilon cannot have them"
            )
        return self

    def choices(self, clients: int) -> list[BackendChoice]:
        """The groups take the first clients. Of the rest, only the last has the IBM role."""
        grouped = [BackendChoice.pick(group) for group in self.group for _ in range(group.clients)]
        rest, choice = clients - len(grouped), BackendChoice.pick(self)
        if rest < choice.has_ibm_role:
            role = ", and ibm_device needs one more" if choice.has_ibm_role else ""
            raise InputError(f"the groups have {len(grouped)} of {clients} clients{role}")
        return grouped + [choice.without_ibm_role()] * (rest - 1) + [choice] * (rest > 0)
