"""QFNN-FFD: a classifier on angle-encoded features. The score is the probability of fraud."""

import math

import numpy as np

from qfraud.backends.program import Backend
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import legitimate_weight
from qfraud.model_api.network import Blocks, Network
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import Preset, TrainingSettings
from qfraud.model_api.spec import ModelSpec, PrivacyRecipe, Tags
from qfraud.models.qfnn.architecture import QfnnArchitecture, QfnnSettings
from qfraud.models.qfnn.circuit import qfnn_circuit
from qfraud.models.qfnn.features import coarse_features, fine_features
from qfraud.models.qfnn.piecewise_layout import PiecewiseLayout
from qfraud.statistics.coarse import coarse
from qfraud.statistics.federated import FederatedStatistics

PAPER = Hyperparameters(
    rounds=100,
    local_steps=10,
    batch_size=64,
    learning_rate=0.1,
    fraud_fraction=0.5,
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
    fraud_fraction=0.125,
    weighting="classes",
    loss="log_loss",
)
_MANY_FRAUDS = _FEW_FRAUDS.changed(
    rounds=100, local_steps=5, batch_size=512, learning_rate=0.007, recency=1.5, local_offset=0.8
)
_FRAUDS_FOR_HIDDEN_LAYER = 2000
_HIDDEN_LAYER = QfnnArchitecture(hidden_units=64, hidden_slope=-1)  # with |x|, no unit dies
_DECAY_TIMES_FRAUDS = 5000
# Adam's epsilon, over the fraud rate, with which gradients scale. One this large keeps Adam from
# blowing up the tiny gradients of weights that few rows touch, which would fit those rows' noise.
_FEW_EPSILON, _MANY_EPSILON = 0.4, 0.001
# Under differential privacy: fewer weights, and a start from which a few noisy steps can learn.
_PRIVATE = PrivacyRecipe(
    hyperparameters={
        "sampling_rate": 0.25,
        "clip_norm": 8.0,
        "learning_rate": 0.1,
        "weight_decay": 0.15,
    },
    moments_fraction=0.05,
)
_PRIVATE_KNOTS = (-6.0, -2.0, 0.0, 2.0, 6.0)
_PRIVATE_ANGLE, _PRIVATE_READOUT = 1.0, 6.0


class Qfnn(ModelSpec):
    title = "QFNN-FFD"
    tags = Tags(supports_dp=True, uses_history=True, presets=("default", "paper"))
    Settings, Architecture = QfnnSettings, QfnnArchitecture

    def check(self, settings: TrainingSettings, start: Plan | None = None) -> None:
        hidden = QfnnSettings.pick(settings).hidden_units
        if hidden is not None and settings.preset == "paper":
            raise InputError("hidden_units is a setting of qfnn's default preset only")
        if settings.epsilon and hidden:
            raise InputError("hidden_units does not go with epsilon")
        if settings.epsilon and start and QfnnArchitecture.of(start).hidden_units:
            raise InputError("the start model has hidden units, which do not go with epsilon")

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        paper = settings.preset == "paper"
        many = statistics.frauds >= _FRAUDS_FOR_HIDDEN_LAYER and not (statistics.noisy or paper)
        architecture = (_HIDDEN_LAYER if many else QfnnArchitecture()).overridden_by(settings)
        if paper:
            ranked = statistics.ranked(logs=False, time=True)[: architecture.qubits]
            features = [candidate.standardised() for candidate in ranked]
        else:
            features = fine_features(statistics) if many else coarse_features(statistics)
        if statistics.noisy:
            features = [f.changed(knots=_PRIVATE_KNOTS) if f.knots else f for f in features]
        hyperparameters = _hyperparameters(settings, statistics.legitimate, statistics.frauds, many)
        return self.make_plan(settings, statistics, features, architecture, hyperparameters)

    def network(self, plan: Plan, backend: Backend) -> Network:
        from qfraud.models.qfnn.network import HybridQfnnNetwork, PaperQfnnNetwork

        kind = PaperQfnnNetwork if plan.preset == "paper" else HybridQfnnNetwork
        return kind(plan, self.blocks(plan), self.program(plan, backend))

    def privacy_recipe(self, preset: Preset) -> PrivacyRecipe:
        return PrivacyRecipe() if preset == "paper" else _PRIVATE

    def hyperparameters_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        legitimate, frauds = map(coarse, counts)
        many = QfnnArchitecture.of(plan).hidden_units > 0
        return _hyperparameters(settings, legitimate, frauds, many)

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        measured = 1 if plan.preset == "paper" else None
        return qfnn_circuit(plan.architecture.qubits, plan.architecture.layers, measured)

    def blocks(self, plan: Plan) -> Blocks:
        if plan.preset == "paper":
            return super().blocks(plan)
        qubits, hidden = plan.architecture.qubits, QfnnArchitecture.of(plan).hidden_units
        front_end = {
            "ramps": (PiecewiseLayout(plan.features).size, hidden or qubits),
            "ramp_bias": (hidden or qubits,),
            **({"mix": (hidden, qubits), "mix_bias": (qubits,)} if hidden else {}),
        }
        readout = {"readout": (qubits,), "readout_bias": (1,)}
        return Blocks(front_end | super().blocks(plan).shapes | readout)

    def initial_weights(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        if plan.preset == "paper":
            return super().initial_weights(plan, statistics, rng)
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
        block["readout"][:] = 4 * (-1) ** np.arange(plan.architecture.qubits)
        odds = (plan.hyperparameters.fraud_weight or 1) * statistics.frauds / statistics.legitimate
        block["readout_bias"][:] = math.log(odds)
        if statistics.noisy:
            # Noisy steps are too few to leave a flat spot of a random circuit. Near the identity,
            # the logit rises with the first angle from 0 to π.
            block["circuit"] *= 0.1
            block["ramp_bias"][0] = _PRIVATE_ANGLE
            block["readout"][0] = 0
            block["readout"][1:] = -_PRIVATE_READOUT / (plan.architecture.qubits - 1)
            block["readout_bias"] += _PRIVATE_READOUT * math.cos(_PRIVATE_ANGLE)
        return weights

    def calibrated(self, plan: Plan, weights: Floats, calibration: Calibration) -> Floats | None:
        if plan.preset == "paper":
            return None
        weights, offset = weights.copy(), plan.hyperparameters.logit_offset
        block = self.blocks(plan).split(weights)
        block["readout"] *= calibration.slope
        bias = calibration.slope * (block["readout_bias"] + offset) + calibration.shift
        block["readout_bias"][:] = bias - offset
        return weights


def _hyperparameters(
    settings: TrainingSettings, legitimate: float, frauds: float, many: bool
) -> Hyperparameters:
    if settings.preset == "paper":
        return PAPER
    weight = legitimate_weight(legitimate, frauds, settings.fraud_rate)
    rate = frauds / (frauds + weight * legitimate)
    weighted = {
        "fraud_weight": 1 / weight,
        "adam_epsilon": rate * (_MANY_EPSILON if many else _FEW_EPSILON),
        "fraud_odds": frauds / legitimate,
    }
    if many:  # the fewer frauds, the sooner a hidden layer learns them by heart
        weighted["weight_decay"] = float(np.clip(_DECAY_TIMES_FRAUDS / frauds, 0.5, 2.5))
    return (_MANY_FRAUDS if many else _FEW_FRAUDS).changed(**weighted)
