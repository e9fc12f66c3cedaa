"""QTGNN: a quantum graph network on the subgraph around an account or a transfer."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from qfraud.backends.program import Backend
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.names import DERIVED
from qfraud.features.derivation import Derivation
from qfraud.features.derivations import (
    EDGE_FEATURES,
    NODE_FEATURES,
    GraphTotals,
    Scales,
    Subgraphs,
)
from qfraud.features.feature import Feature
from qfraud.model_api.network import Blocks, Network
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import Learning, TrainingSettings
from qfraud.model_api.spec import ModelSpec, Tags
from qfraud.models.qtgnn.architecture import (
    LANDSCAPE_DEPTH,
    SCALES,
    QtgnnArchitecture,
    QtgnnSettings,
    scored_qubits,
    subgraphs_of,
)
from qfraud.models.qtgnn.circuit import Shape, qtgnn_circuit
from qfraud.statistics.federated import Candidate, FederatedStatistics
from qfraud.statistics.quantiles import LEVELS, at_level

PROTOTYPES = 4
_FUNCTION_UNITS = 8  # in the small shared functions that give amplitudes and angles
_NORMAL_HOLES = 2

_DEFAULT = Hyperparameters(
    rounds=30,
    local_steps=4,
    batch_size=64,
    learning_rate=0.06,
    stall_decay=True,
    tolerance=1e-5,
    weight_decay=0.05,
    fraud_fraction=0.25,
    loss="log_loss",
)
_PAPER = _DEFAULT.changed(fraud_fraction=0.5, weight_decay=0.0, loss="balanced_squared_error")
_UNSUPERVISED = {"fraud_fraction": 0.0, "alert_share": 0.01, "loss": "mean_score_legitimate"}


class Qtgnn(ModelSpec):
    title = "QTGNN"
    tags = Tags(
        needs_graph=True, max_qubits=20, presets=("default", "paper"), learning=get_args(Learning)
    )
    Settings, Architecture = QtgnnSettings, QtgnnArchitecture
    circuit_note = "Each subgraph has its own circuit; this is that of a chain of accounts."

    def derivations(self, settings: TrainingSettings) -> tuple[Derivation, ...]:
        return (GraphTotals(),)

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        numbers = {c.feature.column: c for c in statistics.numbers(logs=True)}
        if f"{DERIVED}smallest" not in numbers:
            raise InputError(
                "qtgnn needs transfers between accounts, and the training rows have none"
            )
        paper = settings.preset == "paper"
        architecture = QtgnnArchitecture(qubits=8, layers=2).overridden_by(settings)
        subgraphs = Subgraphs(
            size=architecture.qubits,
            scales=_scales(numbers, statistics),
            min_max=paper,
            sampler="random-walk" if paper else "greedy",
        ).overridden_by(settings)
        subgraphs = subgraphs.changed(kappa=max(QtgnnSettings.pick(settings).kappa, default=1.0))
        hyperparameters = _PAPER if paper else _DEFAULT
        if architecture.learning == "unsupervised":
            hyperparameters = hyperparameters.changed(**_UNSUPERVISED)
        elif not paper:
            hyperparameters = hyperparameters.changed(**_fraud_weighting(statistics))
        features = [_with_knots(candidate) for candidate in numbers.values() if candidate.varies]
        for levels in (category.levels() for category in statistics.categories()):
            features.append(levels.changed(knots=tuple(map(float, range(len(levels.table) + 1)))))
        if paper or not features:  # a plan has a feature, though the paper's classifier takes none
            features = [Feature(column=f"{DERIVED}counterparties")]
        return self.make_plan(
            settings, statistics, features, architecture, hyperparameters, subgraphs
        )

    def variants(self, plan: Plan, settings: TrainingSettings) -> list[Plan]:
        kappas, others = QtgnnSettings.pick(settings).kappa, plan.derivations[:-1]
        pruned = (subgraphs_of(plan).changed(kappa=kappa) for kappa in kappas)
        return [plan.changed(derivations=(*others, subgraphs)) for subgraphs in pruned]

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        return _chain_circuit(QtgnnArchitecture.of(plan))

    def blocks(self, plan: Plan) -> Blocks:
        architecture = QtgnnArchitecture.of(plan)
        layers, hidden = architecture.layers, architecture.hidden_units
        paper = plan.preset == "paper"
        dimensions = (architecture.homology + 1) * architecture.topology
        units = 0 if paper else _FUNCTION_UNITS
        landscape = dimensions * LANDSCAPE_DEPTH * len(SCALES)
        # Bloch vectors, of the scored qubits and pooled twice; S, C_Q; Betti, Euler, W2.
        of_topology = (dimensions + 1) * len(SCALES) + 1
        phi = 3 * scored_qubits(plan) + 6 + 2 + architecture.topology * of_topology
        encoded = sum(max(len(feature.knots) - 1, 0) + 1 for feature in plan.features)
        columns = 0 if paper else len(plan.features)
        point = phi + columns * (architecture.learning == "unsupervised")
        shapes = {
            "node_function": (len(NODE_FEATURES), units),
            "edge_function": (len(EDGE_FEATURES), units),
            # An amplitude, then each layer's angle; for a node, then each layer's flip.
            "node_angles": (units + 1, 1 + 2 * layers),
            "edge_angles": (units + 1, 1 + layers),
            "triangle_angles": (layers,),
            "entangling_angle": (1,),
            "head": (phi + (0 if paper else landscape + encoded), hidden + 1),
            "head_bias": (hidden + 1,),
            "head_out": (hidden,),
            "normal_points": (PROTOTYPES, point),
            "normal_landscapes": (PROTOTYPES, landscape),
            "normal_deaths": ((plan.architecture.qubits - 1) * architecture.topology,),
            "normal_holes": (max(dimensions - 1, 0), _NORMAL_HOLES, 2),
            "normal_log_width": (1,),
        }
        return Blocks(shapes)

    def initial_weights(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        blocks = self.blocks(plan)
        weights = np.zeros(blocks.size)
        block = blocks.split(weights)
        for name in ("node_function", "edge_function", "head", "head_out"):
            spread = (1.5 if "function" in name else 0.5) / math.sqrt(max(len(block[name]), 1))
            block[name][:] = rng.normal(0, spread, block[name].shape)
        for name in ("node_angles", "edge_angles", "triangle_angles", "normal_points"):
            block[name][:] = rng.normal(0, 0.1, block[name].shape)
        for name in ("node_angles", "edge_angles"):
            block[name][-1] += 0.3
            block[name][-1, 0] = 1.0
        block["node_angles"][-1, 1 + plan.architecture.layers :] = -2.0
        block["entangling_angle"][:] = 0.4
        block["normal_deaths"][:] = np.linspace(0.02, 0.2, len(block["normal_deaths"]))
        block["normal_holes"][:] = [0.15, 0.2]
        if (weight := plan.hyperparameters.fraud_weight) is not None:
            block["head_bias"][0] = math.log(weight * statistics.frauds / statistics.legitimate)
        return weights

    def network(self, plan: Plan, backend: Backend) -> Network:
        from qfraud.models.qtgnn.network import QtgnnNetwork

        return QtgnnNetwork(plan, self.blocks(plan), self.circuit(plan), backend)

    def explainer(self) -> Callable[..., Any]:
        from qfraud.models.qtgnn.attribution import GraphExplainer

        return GraphExplainer


@lru_cache(maxsize=4)
def _chain_circuit(architecture: QtgnnArchitecture) -> Circuit:
    chain = tuple(pairwise(range(architecture.qubits)))
    shape = Shape(architecture.qubits, chain, (), chain)
    return qtgnn_circuit(shape, architecture.layers, branches=architecture.channel)


def _fraud_weighting(statistics: FederatedStatistics) -> dict[str, float]:
    """Rare fraud weighs more in the loss, as if it were a twentieth of the rows."""
    odds = statistics.frauds / (statistics.legitimate * statistics.legitimate_weight)
    boost = max(0.05 / odds, 1.0)
    return {"fraud_weight": boost / statistics.legitimate_weight, "logit_offset": -math.log(boost)}


def _with_knots(candidate: Candidate) -> Feature:
    feature = candidate.standardised()
    knots = np.unique(feature.scaled(candidate.quantiles))
    return feature.changed(knots=tuple(knots.tolist()) if len(knots) > 1 else (-1.0, 0.0, 3.0))


def _scales(numbers: dict[str, Candidate], statistics: FederatedStatistics) -> Scales:
    def quantile(column: str, level: float) -> float:
        return at_level(numbers[DERIVED + column].quantiles, level)

    typical = quantile("typical", 0.5) or quantile("largest", 0.999) or 1.0
    degrees = numbers[f"{DERIVED}counterparties"].quantiles
    mean_degree = float(np.trapezoid(degrees, LEVELS))
    return Scales(
        small_amount=quantile("smallest", 0.001) or typical / 1000,
        typical_amount=typical,
        large_amount=quantile("largest", 0.999) or 1.0,
        large_degree=max(quantile("counterparties", 0.999), 1),
        summed_degree=max(mean_degree * (statistics.legitimate + statistics.frauds), 1),
        long_time=quantile("active_for", 0.95) or 1.0,
    )
