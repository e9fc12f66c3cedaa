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
from qfraud.features.derivation import Derivation
from qfraud.features.feature import Feature
from qfraud.features.history.spec import HistorySpec
from qfraud.features.history.wording import Wording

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


_AnyDerivation = Annotated[GraphTotals | Subgraphs | HistorySpec, Field(discriminator="kind")]


class PipelineSpec(Options):
    """The way from a user's files to a network's inputs: schema, derivations, then encoders."""

    data_schema: Schema = Field(default_factory=Schema)
    derivations: tuple[_AnyDerivation, ...] = Field((), max_length=3)
    features: tuple[Feature, ...] = Field(min_length=1)

    @property
    def history(self) -> HistorySpec | None:
        return next((step for step in self.derivations if isinstance(step, HistorySpec)), None)

    def wordings(self) -> dict[str, Wording]:
        """For each column that the history gives."""
        aggregates = self.history.aggregates if self.history else ()
        return {aggregate.name: Wording(aggregate, self.data_schema) for aggregate in aggregates}

    def feature_titles(self) -> dict[str, str]:
        """Each column that becomes a feature, with its name as the user spelled it."""
        titles = self.data_schema.titles_by_key()
        titles |= {name: wording.title for name, wording in self.wordings().items()}
        return {f.column: titles.get(f.column, f.column) for f in self.features}

    def for_bank(self, schema: Schema) -> Self:
        """For a bank's own files, whose roles and spellings may differ from the other banks'."""
        usual, features = self.data_schema, self.features
        if not usual.is_graph and usual.time and schema.time:
            names = {usual.time: schema.time}
            features = tuple(f.changed(column=names.get(f.column, f.column)) for f in features)
        names_read = {feature.column for feature in features}
        if self.history and usual.timeline and schema.timeline:
            usual = usual.changed(timeline=schema.timeline.as_agreed(usual.timeline))
            usual = usual.changed(titles=tuple(dict.fromkeys([*usual.titles, *schema.titles])))
            names_read |= {*self.history.dates, *usual.with_roles_of(schema).history_columns}
        theirs = usual.columns_named(names_read)
        columns = [
            column.changed(kind="category")
            if column.kind == "number" and theirs[name].kind == "category"
            else column
            for name, column in schema.columns_named(names_read).items()
            if (schema.label or self.history) and column.kind != "empty"
            if theirs[name].codes != "float"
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
