"""Derivations: what a bank works out from its rows before they are encoded.

These classes only declare a derivation, so a server can plan one and a model file can store it.
`pipeline.py` carries it out.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from numpy.typing import NDArray
from pydantic import Field

from qfraud.core.arrays import Floats
from qfraud.core.options import Options
from qfraud.data.names import DERIVED, TRANSFER_AMOUNT
from qfraud.data.schema import Schema
from qfraud.features.feature import Feature

MAX_SUBGRAPH_ACCOUNTS = 20
RECEIVER = f"{DERIVED}receiver_"
TOTALS = (
    *("sent", "received", "sent_sum", "received_sum", "payees", "payers", "counterparties"),
    *("mutual", "smallest_sent", "smallest_received", "largest_sent", "largest_received"),
    *("smallest", "largest", "typical", "spread", "active_for", "moments", "repeats"),
    *("quickest_repeat", "largest_repeat", "quickest_pass_on"),
)
# A close tie is two accounts with more than one transfer between them.
LOOPS = (
    *("triangles", "cycles", "squares"),
    *("triangles_over_close_ties", "neighbours_with_close_ties", "triangles_with_such_neighbours"),
)
# What a subgraph holds for each account and for each pair of accounts.
NODE_FEATURES = ("live", "centrality", "sender", "receiver", "links", "net_flow")
EDGE_FEATURES = (
    *("linked", "weight", "net_flow", "smallest", "mutual", "repeats", "duration", "scored"),
)

Sampler = Literal["greedy", "random-walk", "spectral"]
Fraction = Annotated[float, Field(gt=0, le=1)]


class Derivation(Options):
    """Adds columns or arrays to a bank's rows. It reads nothing that is later than the row."""

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The names of the columns that it adds, which may then become features."""
        return ()

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that a run cannot change when it trains a model further."""
        return {}


class GraphTotals(Derivation):
    """Each account's counts, sums and cycles. A transfer gets those of both its accounts so far."""

    kind: Literal["graph_totals"] = "graph_totals"

    def columns(self, schema: Schema) -> tuple[str, ...]:
        of_transfers = schema.entity == "transfer"
        prefixes = (DERIVED, RECEIVER) if of_transfers else (DERIVED,)
        totals = [prefix + name for prefix in prefixes for name in TOTALS]
        return (*totals, *(DERIVED + name for name in LOOPS), *[TRANSFER_AMOUNT] * of_transfers)


class Scales(Options):
    """What the banks agree on, so that the same transfers give the same weights at each."""

    small_amount: float = Field(gt=0)
    typical_amount: float = Field(gt=0)
    large_amount: float = Field(gt=0)
    large_degree: float = Field(ge=1)
    summed_degree: float = Field(ge=1)
    long_time: float = Field(gt=0)


class Subgraphs(Derivation):
    """The accounts around each scored entity, as the arrays "members", "nodes" and "edges"."""

    kind: Literal["subgraphs"] = "subgraphs"
    size: int = Field(ge=2, le=MAX_SUBGRAPH_ACCOUNTS)
    scales: Scales
    min_max: bool = False  # weights are linear in the amount, and centrality is a degree's fraction
    sampler: Sampler = "greedy"
    seed: int = Field(0, ge=0, lt=2**63)  # of the random walks
    kappa: Fraction = 1.0  # of the edges to keep
    window: float | None = Field(None, gt=0)
    edge_filter: float = Field(0.0, ge=0, lt=1)

    def fixed_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"sampler", "window", "edge_filter"})


class PipelineSpec(Options):
    """The way from a user's files to a network's inputs: schema, derivations, then encoders."""

    data_schema: Schema = Field(default_factory=Schema)
    derivations: tuple[Annotated[GraphTotals | Subgraphs, Field(discriminator="kind")], ...] = (
        Field((), max_length=2)
    )
    features: tuple[Feature, ...] = Field(min_length=1)

    def feature_titles(self) -> dict[str, str]:
        """Each column that becomes a feature, with its name as the user spelled it."""
        titles = self.data_schema.titles_by_key()
        return {f.column: titles.get(f.column, f.column) for f in self.features}

    def for_bank(self, schema: Schema) -> Self:
        """For a bank's own files, whose roles and spellings may differ from the other banks'."""
        usual, features = self.data_schema, self.features
        if not usual.is_graph and usual.time and schema.time:
            names = {usual.time: schema.time}
            features = tuple(f.changed(column=names.get(f.column, f.column)) for f in features)
        names_read = {feature.column for feature in features}
        theirs = usual.columns_named(names_read)
        columns = [
            column.changed(kind="category")
            if column.kind == "number" and theirs[name].kind == "category"
            else column
            for name, column in schema.columns_named(names_read).items()
            if schema.label and column.kind != "empty" and theirs[name].codes != "float"
        ]
        if schema.is_graph:
            columns += schema.only(()).columns
        mine = usual.with_roles_of(schema).with_columns(columns).only(names_read)
        return self.changed(data_schema=mine, features=features)

    def file_columns(self) -> list[str]:
        """The features' columns that are not derived."""
        derived = {name for step in self.derivations for name in step.columns(self.data_schema)}
        return [column for column in self.feature_titles() if column not in derived]


class Batch(NamedTuple):
    """What the pipeline hands to a network."""

    values: Floats  # (rows, features); NaN is a missing value
    arrays: Mapping[str, NDArray[Any]] = {}  # of the derivations, each with a line for every row
