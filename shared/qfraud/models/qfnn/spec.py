"""QFNN-FFD: a classifier on angle-encoded features. The score is the probability of fraud."""

import math
from typing import ClassVar

import numpy as np

from qfraud.circuits import Circuit, qfnn_circuit
from qfraud.core.arrays import Floats
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import legitimate_weight
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import Blocks, ModelSpec
from qfraud.models.qfnn.features import coarse_features, fine_features
from qfraud.models.qfnn.piecewise_layout import PiecewiseLayout
from qfraud.statistics.federated import FederatedStatistics

PAPER = Hyperparameters(
    rounds=100,
    local_steps=10,
    batch_size=64,
    learning_rate=0.1,
    fraud_share=0.5,
    weighting="equal",
    loss="balanced_squared_error",
)
_FEW_FRAUDS = Hyperparameters(
    rounds=60,
    local_steps=10,
    batch_size=128,
    learning_rate=0.03,
    cosine_decay=True,
    weight_decay=0.01,
    fraud_share=0.125,
    weighting="classes",
    loss="log_loss",
)
_MANY_FRAUDS = _FEW_FRAUDS.model_copy(
    update={
        "hidden_units": 64,
        "hidden_slope": -1.0,  # the absolute value, with which no unit dies
        "rounds": 100,
        "local_steps": 5,
        "batch_size": 512,
        "learning_rate": 0.007,
        "recency": 1.5,
        "own_offset": 0.8,
    }
)
_FRAUDS_FOR_HIDDEN_LAYER = 2000
_DECAY_TIMES_FRAUDS = 5000
# Adam's epsilon, over the fraud rate, with which gradients scale. One this large keeps Adam from
# blowing up the tiny gradients of weights that few rows touch, which would fit those rows' noise.
_FEW_EPSILON, _MANY_EPSILON = 0.4, 0.001


class Qfnn(ModelSpec):
    title = "QFNN-FFD"
    networks: ClassVar = {
        "paper": "qfraud.models.qfnn.network:PaperQfnnNetwork",
        "default": "qfraud.models.qfnn.network:HybridQfnnNetwork",
    }

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        many = statistics.frauds >= _FRAUDS_FOR_HIDDEN_LAYER and not statistics.noisy
        recipe = _recipe(settings, statistics.legitimate, statistics.frauds, many)
        if settings.preset == "paper":
            ranked = statistics.ranked(logs=False, time=True)[: recipe.qubits]
            features = [candidate.standardised() for candidate in ranked]
        else:
            features = fine_features(statistics) if many else coarse_features(statistics)
        return Plan(model="qfnn", preset=settings.preset, recipe=recipe, features=tuple(features))

    def recipe_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        legitimate, frauds = counts.tolist()
        return _recipe(settings, legitimate, frauds, plan.recipe.hidden_units > 0)

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        measured = 1 if plan.preset == "paper" else None
        return qfnn_circuit(plan.recipe.qubits, plan.recipe.layers, measured)

    def blocks(self, plan: Plan) -> Blocks:
        if plan.preset == "paper":
            return super().blocks(plan)
        qubits, hidden = plan.recipe.qubits, plan.recipe.hidden_units
        front_end = {
            "ramps": (PiecewiseLayout(plan.features).size, hidden or qubits),
            "ramp_bias": (hidden or qubits,),
            **({"mix": (hidden, qubits), "mix_bias": (qubits,)} if hidden else {}),
        }
        readout = {"readout": (qubits,), "readout_bias": (1,)}
        return Blocks(front_end | super().blocks(plan).shapes | readout)

    def start(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        if plan.preset == "paper":
            return super().start(plan, statistics, rng)
        blocks = self.blocks(plan)
        weights = np.zeros(blocks.size)
        block = blocks.split(weights)
        last = "mix" if "mix" in block else "ramps"
        for name in dict.fromkeys(["ramps", last]):
            bound = (0.3 if name == last else 1.0) / math.sqrt(len(block[name]))
            block[name][:] = rng.uniform(-bound, bound, block[name].shape)
        # So that a value that no bank trained on, such as a first missing one, changes nothing.
        block["ramps"][~PiecewiseLayout(plan.features).is_ramp] = 0
        block["circuit"][:] = rng.uniform(0, 1, block["circuit"].shape)
        block["readout"][:] = 4 * (-1) ** np.arange(plan.recipe.qubits)
        odds = (plan.recipe.fraud_weight or 1) * statistics.frauds / statistics.legitimate
        block["readout_bias"][:] = math.log(odds)
        return weights

    def calibrated(self, plan: Plan, weights: Floats, calibration: Calibration) -> Floats | None:
        if plan.preset == "paper":
            return None
        weights, offset = weights.copy(), plan.recipe.logit_offset
        block = self.blocks(plan).split(weights)
        block["readout"] *= calibration.slope
        bias = calibration.slope * (block["readout_bias"] + offset) + calibration.shift
        block["readout_bias"][:] = bias - offset
        return weights


def _recipe(
    settings: TrainingSettings, legitimate: float, frauds: float, many: bool
) -> Hyperparameters:
    if settings.preset == "paper":
        return PAPER.overridden_by(settings)
    weight = legitimate_weight(legitimate, frauds, settings.fraud_rate)
    rate = frauds / (frauds + weight * legitimate)
    weighted = {
        "fraud_weight": 1 / weight,
        "adam_epsilon": rate * (_MANY_EPSILON if many else _FEW_EPSILON),
        "fraud_odds": frauds / legitimate,
    }
    if many:  # the fewer frauds, the sooner a hidden layer learns them by heart
        weighted["weight_decay"] = float(np.clip(_DECAY_TIMES_FRAUDS / frauds, 0.5, 2.5))
    recipe = (_MANY_FRAUDS if many else _FEW_FRAUDS).model_copy(update=weighted)
    return recipe.overridden_by(settings)
