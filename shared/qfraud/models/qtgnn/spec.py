"""QTGNN: a quantum graph network on the subgraph around an account or a transfer."""

import math
from itertools import pairwise
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.features.derivations import (
    DERIVED,
    EDGE_FEATURES,
    NODE_FEATURES,
    TRANSFER_AMOUNT,
    GraphPlan,
    Scales,
)
from qfraud.features.feature import Feature
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import Blocks, ModelSpec
from qfraud.models.qtgnn.circuit import Shape, qtgnn_circuit
from qfraud.statistics.federated import Candidate, FederatedStatistics
from qfraud.statistics.quantiles import LEVELS, at_level

if TYPE_CHECKING:
    from qfraud.backends.program import Backend
    from qfraud.model_api.network import Network

SCALES = np.linspace(0.04, 0.6, 8)  # the distances at which curves and landscapes are read
LANDSCAPE_DEPTH = 2
PROTOTYPES = 4
_FUNCTION_UNITS = 8  # in the small shared functions that give amplitudes and angles
_NORMAL_HOLES = 2

_DEFAULT = Hyperparameters(
    qubits=8,
    layers=2,
    hidden_units=32,
    rounds=30,
    local_steps=4,
    batch_size=64,
    learning_rate=0.06,
    stall_decay=True,
    tolerance=1e-5,
    weight_decay=0.05,
    fraud_share=0.25,
    loss="log_loss",
)
_PAPER = _DEFAULT.model_copy(
    update={"fraud_share": 0.5, "weight_decay": 0.0, "loss": "balanced_squared_error"}
)
_UNSUPERVISED = {"fraud_share": 0.0, "alert_share": 0.01, "loss": "mean_score_legitimate"}


class Qtgnn(ModelSpec):
    title = "QTGNN"
    detector = "qfraud.models.qtgnn.detector:GraphDetector"
    networks: ClassVar = dict.fromkeys(
        ["default", "paper"], "qfraud.models.qtgnn.network:QtgnnNetwork"
    )

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        numbers = {own.feature.column: own for own in statistics.numbers(logs=True)}
        if f"{DERIVED}smallest" not in numbers:
            raise InputError(
                "qtgnn needs transfers between accounts, and the training rows have none; "
                "a client reads its data as a graph with --graph or --accounts"
            )
        paper = settings.preset == "paper"
        chosen = settings.model_dump(include=set(GraphPlan.model_fields), exclude_none=True)
        graph = GraphPlan.model_validate(
            {"sampler": "random-walk" if paper else "greedy"}
            | chosen
            | {"kappa": max(settings.kappa, default=1.0), "scales": _scales(numbers, statistics)}
            | {"scored": "transfer" if TRANSFER_AMOUNT in numbers else "account"}
        )
        recipe = _PAPER if paper else _DEFAULT
        if graph.learning == "unsupervised":
            recipe = recipe.model_copy(update=_UNSUPERVISED)
        elif not paper:
            recipe = recipe.model_copy(update=_fraud_weighting(statistics))
        features = [_with_knots(own) for own in numbers.values() if own.varies]
        for levels in (category.levels() for category in statistics.categories()):
            features.append(levels.changed(knots=tuple(map(float, range(len(levels.table) + 1)))))
        if paper or not features:  # a plan has a feature, though the paper's head takes none
            features = [Feature(column=f"{DERIVED}counterparties")]
        return Plan(
            model="qtgnn",
            preset=settings.preset,
            recipe=recipe.overridden_by(settings),
            features=tuple(features),
            graph=graph,
        )

    def variants(self, plan: Plan, settings: TrainingSettings) -> list[Plan]:
        graphs = (graph_plan(plan).model_copy(update={"kappa": own}) for own in settings.kappa)
        return [plan.model_copy(update={"graph": graph}) for graph in graphs]

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        """Each subgraph has a circuit of its own. This is that of a chain of accounts."""
        chain = tuple(pairwise(range(plan.recipe.qubits)))
        shape = Shape(plan.recipe.qubits, chain, (), chain)
        return qtgnn_circuit(shape, plan.recipe.layers, branches=graph_plan(plan).channel)

    def blocks(self, plan: Plan) -> Blocks:
        graph, layers, hidden = graph_plan(plan), plan.recipe.layers, plan.recipe.hidden_units
        paper, dimensions = plan.preset == "paper", (graph.homology + 1) * graph.topology
        units = 0 if paper else _FUNCTION_UNITS
        landscape = dimensions * LANDSCAPE_DEPTH * len(SCALES)
        # Bloch vectors, of the scored qubits and pooled twice; S, C_Q; Betti, Euler, W2.
        phi = 3 * graph.seeds + 6 + 2 + graph.topology * ((dimensions + 1) * len(SCALES) + 1)
        ramps = sum(max(len(feature.knots) - 1, 0) + 1 for feature in plan.features)
        own = 0 if paper else len(plan.features)
        shapes = {
            "node_function": (len(NODE_FEATURES), units),
            "edge_function": (len(EDGE_FEATURES), units),
            # An amplitude, then each layer's angle; for a node, then each layer's flip.
            "node_angles": (units + 1, 1 + 2 * layers),
            "edge_angles": (units + 1, 1 + layers),
            "triangle_angles": (layers,),
            "entangling_angle": (1,),
            "head": (phi + (0 if paper else landscape + ramps), hidden + 1),
            "head_bias": (hidden + 1,),
            "head_out": (hidden,),
            "normal_points": (PROTOTYPES, phi + own * (graph.learning == "unsupervised")),
            "normal_landscapes": (PROTOTYPES, landscape),
            "normal_deaths": ((plan.recipe.qubits - 1) * graph.topology,),
            "normal_holes": (max(dimensions - 1, 0), _NORMAL_HOLES, 2),
            "normal_log_width": (1,),
        }
        return Blocks(shapes)

    def start(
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
        block["node_angles"][-1, 1 + plan.recipe.layers :] = -2.0
        block["entangling_angle"][:] = 0.4
        block["normal_deaths"][:] = np.linspace(0.02, 0.2, len(block["normal_deaths"]))
        block["normal_holes"][:] = [0.15, 0.2]
        if plan.recipe.fraud_weight is not None:
            block["head_bias"][0] = math.log(
                plan.recipe.fraud_weight * statistics.frauds / statistics.legitimate
            )
        return weights

    def network(self, plan: Plan, backend: "Backend") -> "Network":
        network: Network = resolve_name(self.networks[plan.preset])(
            plan, self.blocks(plan), backend
        )
        return network


def graph_plan(plan: Plan) -> GraphPlan:
    if plan.graph is None:
        raise InputError("the plan of a qtgnn model lacks its graph settings")
    return plan.graph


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
