"""The settings of QTGNN alone, and the part of a plan that they turn into."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from qfraud.core.options import Options

MAX_GRAPH_QUBITS = 20

Sampler = Literal["greedy", "random-walk", "spectral"]
Embedding = Literal["entangled", "vqe"]
Learning = Literal["hybrid", "supervised", "unsupervised"]
Share = Annotated[float, Field(gt=0, le=1)]
Shares = Annotated[
    tuple[Share, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v,))
]

# Columns that a bank works out from its transfers. The colon keeps them apart from a file's own.
DERIVED = "graph:"
TRANSFER_AMOUNT = f"{DERIVED}amount"
RECEIVER = f"{DERIVED}receiver_"
# What a subgraph holds for each qubit and for each pair of qubits.
NODE_FEATURES = ("live", "centrality", "sender", "receiver", "links", "net_flow")
EDGE_FEATURES = (
    *("linked", "weight", "net_flow", "smallest", "mutual", "repeats", "duration", "scored"),
)


class GraphSettings(Options):
    """The preset fills in whatever is left at None."""

    sampler: Sampler | None = Field(None, description="how qtgnn picks a subgraph's accounts")
    kappa: Shares = Field(
        (),
        max_length=20,
        description="the share of a subgraph's edges to keep; of several, validation F1 picks one",
    )
    window: float | None = Field(
        None, gt=0, description="how far back a subgraph looks, in time steps or seconds"
    )
    edge_filter: float | None = Field(
        None, ge=0, lt=1, description="drop edges whose weight, from 0 to 1, is below this"
    )
    embedding: Embedding | None = Field(None, description="how a subgraph becomes a state")
    channel: bool | None = Field(None, description="the dephasing channel after each layer")
    topology: bool | None = Field(None, description="the features from persistent homology")
    homology: int | None = Field(None, ge=0, le=2, description="the highest dimension of holes")
    fidelity_weight: float | None = Field(
        None, gt=0, le=1e6, description="what |1> weighs against |0> in the fidelity distance"
    )
    learning: Learning | None = Field(
        None, description="qtgnn's loss: both terms or the labels alone; or, qae too, no labels"
    )
    alert_share: float | None = Field(
        None, gt=0, lt=1, description="the share of rows to alert on, when there are no labels"
    )
    tolerance: float | None = Field(
        None, ge=0, description="qtgnn stops training once the gradient is shorter than this"
    )


class Scales(Options):
    """What the banks agree on, so that the same transfers give the same weights at each."""

    small_amount: float = Field(gt=0)
    typical_amount: float = Field(gt=0)
    large_amount: float = Field(gt=0)
    large_degree: float = Field(ge=1)
    summed_degree: float = Field(ge=1)
    long_time: float = Field(gt=0)


class GraphPlan(Options):
    scored: Literal["account", "transfer"]
    scales: Scales
    sampler: Sampler = "greedy"
    seed: int = Field(0, ge=0, lt=2**63)  # of the random walks
    kappa: Share = 1.0
    window: float | None = Field(None, gt=0)
    edge_filter: float = Field(0.0, ge=0, lt=1)
    embedding: Embedding = "entangled"
    channel: bool = True
    topology: bool = True
    homology: int = Field(1, ge=0, le=2)
    fidelity_weight: float = Field(1.0, gt=0)
    learning: Learning = "hybrid"

    @property
    def seeds(self) -> int:
        """The first qubits, which hold the scored account, or a transfer's two."""
        return 1 if self.scored == "account" else 2
