"""QFNN-FFD: a classifier on angle-encoded features. The score is the probability of fraud."""

import math

import numpy as np

from qfraud.backends.program import Backend
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.metrics.calibration import Calibration
from qfraud.model_api.network import Blocks, Network
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import Preset, TrainingSettings
from qfraud.model_api.spec import ModelSpec, PrivacyRecipe, Tags
from qfraud.models.qfnn import recipe
from qfraud.models.qfnn.architecture import QfnnArchitecture, QfnnSettings
from qfraud.models.qfnn.circuit import qfnn_circuit
from qfraud.models.qfnn.features import front_end_features, private_features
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
_PRIVATE = PrivacyRecipe(
    hyperparameters={
        "sampling_rate": 0.25,
        "clip_norm": 8.0,
        "learning_rate": 0.1,
        "weight_decay": 0.15,
    },
    moments_fraction=0.05,
)
_PRIVATE_ANGLE, _READOUT = 1.0, 6.0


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
        if settings.preset == "paper":
            architecture = QfnnArchitecture().overridden_by(settings)
            ranked = statistics.ranked(logs=False, time=True)[: architecture.qubits]
            features = [candidate.standardised() for candidate in ranked]
            return self.make_plan(settings, statistics, features, architecture, PAPER)
        if statistics.noisy:
            features, architecture = private_features(statistics), QfnnArchitecture()
        else:
            features = front_end_features(statistics)
            architecture = recipe.architecture(statistics.frauds)
        hyperparameters = recipe.hyperparameters(settings, statistics.legitimate, statistics.frauds)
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
        if plan.preset == "paper":
            return PAPER
        return recipe.hyperparameters(settings, *map(coarse, counts))

    def regularised(self, plan: Plan, weights: Floats, number: int, loss: float) -> Floats:
        """A group lasso, which shortens each slot's row of weights by the same length.

        As in the scaled lasso, it follows the loss: the more the model explains, the less noise
        there is to fit. It also rises by itself when the model begins to learn rows by heart.
        """
        hyper, weights = plan.hyperparameters, weights.copy()
        ramps = self.blocks(plan).split(weights)["ramps"]
        odds = hyper.fraud_odds * (hyper.fraud_weight or 1)
        blind_loss = math.log1p(odds) - odds / (1 + odds) * math.log(odds)
        travel = hyper.rate(number) * (hyper.local_steps or 1) * math.sqrt(ramps.shape[1])
        # It sets in slowly, or it would remove the columns that tell only together before they do.
        onset = min(0.25 + 1.25 * number / hyper.rounds, 1)
        cuts = hyper.shrinkage * min(loss / blind_loss, 1) * onset * travel
        lengths = np.linalg.norm(ramps, axis=1)
        left = np.maximum(lengths - cuts * PiecewiseLayout(plan.features).penalties, 0)
        ramps *= (left / np.maximum(lengths, 1e-300))[:, None]
        return weights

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
        for name, bound in (
            {"ramps": 1.0, "mix": 1.5} if "mix" in block else {"ramps": 0.3}
        ).items():
            bound /= math.sqrt(len(block[name]))
            block[name][:] = rng.uniform(-bound, bound, block[name].shape)
        # So that a value that no bank trained on, such as a first missing one, changes nothing.
        block["ramps"][~PiecewiseLayout(plan.features).is_ramp] = 0
        # A random circuit has flat spots and turns, which differ by seed. With small weights, the
        # logit rises with the first angle from 0 to π.
        block["circuit"][:] = 0.1 * rng.uniform(0, 1, block["circuit"].shape)
        angle = _PRIVATE_ANGLE if statistics.noisy else math.pi / 2
        block["mix_bias" if "mix" in block else "ramp_bias"][0] = angle
        block["readout"][1:] = -_READOUT / (plan.architecture.qubits - 1)
        odds = (plan.hyperparameters.fraud_weight or 1) * statistics.frauds / statistics.legitimate
        block["readout_bias"][:] = math.log(odds) + _READOUT * math.cos(angle)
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
