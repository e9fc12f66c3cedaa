"""What a user can set for QTGNN, and what its plan records."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from qfraud.core.errors import InputError
from qfraud.core.options import Options
from qfraud.features.derivations import Fraction, Sampler, Subgraphs
from qfraud.model_api.plan import Architecture, Plan
from qfraud.model_api.settings import Learning

SCALES = np.linspace(0.04, 0.6, 8)  # the distances at which curves and landscapes are read
LANDSCAPE_DEPTH = 2

Embedding = Literal["entangled", "vqe"]
Fractions = Annotated[
    tuple[Fraction, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v,))
]


class QtgnnSettings(Options):
    hidden_units: int | None = Field(
        None, ge=0, le=1024, description="hidden units in the classifier"
    )
    sampler: Sampler | None = Field(None, description="how a subgraph's accounts are picked")
    kappa: Fractions = Field(
        (),
        max_length=20,
        description="the fraction of edges to keep; of several, validation F1 picks one",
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
    tolerance: float | None = Field(
        None, ge=0, description="stop training once the gradient is shorter than this"
    )


class QtgnnArchitecture(Architecture):
    hidden_units: int = Field(32, ge=0, le=1024)
    embedding: Embedding = "entangled"
    channel: bool = True
    topology: bool = True
    homology: int = Field(1, ge=0, le=2)
    fidelity_weight: float = Field(1.0, gt=0)
    learning: Learning = "hybrid"


def scored_qubits(plan: Plan) -> int:
    """The first qubits hold the scored account, or a transfer's two."""
    return 1 if plan.data_schema.entity == "account" else 2


def subgraphs_of(plan: Plan) -> Subgraphs:
    subgraphs = plan.derivations[-1] if plan.derivations else None
    if not isinstance(subgraphs, Subgraphs) or subgraphs.size != plan.architecture.qubits:
        raise InputError("the plan of a qtgnn model lacks subgraphs with an account for each qubit")
    return subgraphs
