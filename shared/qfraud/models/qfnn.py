"""QFNN-FFD: a classifier on angle-encoded features. The score is the probability of fraud."""

import math
from typing import ClassVar

import numpy as np

from qfraud.arrays import Floats
from qfraud.circuits import Circuit, qfnn_circuit
from qfraud.data.features import Feature
from qfraud.models.description import Blocks, Description
from qfraud.models.plan import Plan, Recipe
from qfraud.models.ramp_layout import RampLayout
from qfraud.settings import TrainingSettings
from qfraud.training.survey import Survey

PAPER = Recipe(
    rounds=100,
    local_steps=10,
    batch_size=64,
    learning_rate=0.1,
    fraud_share=0.5,
    weighting="equal",
    loss="balanced_squared_error",
)
_FEW_FRAUDS = Recipe(
    rounds=60,
    local_steps=10,
    batch_size=128,
    learning_rate=0.01,
    cosine_decay=True,
    weight_decay=0.01,
    fraud_share=0.125,
    loss="log_loss",
)
_MANY_FRAUDS = _FEW_FRAUDS.model_copy(
    update={"hidden_units": 128, "batch_size": 256, "learning_rate": 0.02, "weight_decay": 0.1}
)
_FRAUDS_FOR_HIDDEN_LAYER = 2000
_FRAUD_BOOST = 1.0
_STANDARD_KNOTS = (-12.0, -6.0, -3.0, -1.5, 0.0, 1.5, 3.0, 6.0, 12.0)


class Qfnn(Description):
    title = "QFNN-FFD"
    networks: ClassVar = {
        "paper": "qfraud.models.qfnn_network:PaperQfnnNetwork",
        "default": "qfraud.models.qfnn_network:HybridQfnnNetwork",
    }

    def plan(self, settings: TrainingSettings, survey: Survey) -> Plan:
        if settings.preset == "paper":
            recipe = PAPER.overridden_by(settings)
            ranked = survey.ranked(logs=False, time=True)[: recipe.qubits]
            features = [candidate.standardised() for candidate in ranked]
        else:
            many = survey.frauds >= _FRAUDS_FOR_HIDDEN_LAYER
            weighted = {
                "fraud_weight": _FRAUD_BOOST / survey.legitimate_weight,
                "logit_offset": -math.log(_FRAUD_BOOST),
            }
            recipe = (_MANY_FRAUDS if many else _FEW_FRAUDS).model_copy(update=weighted)
            recipe = recipe.overridden_by(settings)
            features = _front_end_features(survey, many)
        return Plan(model="qfnn", preset=settings.preset, recipe=recipe, features=tuple(features))

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        measured = 1 if plan.preset == "paper" else None
        return qfnn_circuit(plan.recipe.qubits, plan.recipe.layers, measured)

    def blocks(self, plan: Plan) -> Blocks:
        if plan.preset == "paper":
            return super().blocks(plan)
        qubits, hidden = plan.recipe.qubits, plan.recipe.hidden_units
        front_end = {
            "ramps": (RampLayout(plan.features).size, hidden or qubits),
            "ramp_bias": (hidden or qubits,),
            **({"mix": (hidden, qubits), "mix_bias": (qubits,)} if hidden else {}),
        }
        readout = {"readout": (qubits,), "readout_bias": (1,)}
        return Blocks(front_end | super().blocks(plan).shapes | readout)

    def start(self, plan: Plan, survey: Survey, rng: np.random.Generator) -> Floats:
        if plan.preset == "paper":
            return super().start(plan, survey, rng)
        blocks = self.blocks(plan)
        weights = np.zeros(blocks.size)
        block = blocks.split(weights)
        last = "mix" if "mix" in block else "ramps"
        for name in dict.fromkeys(["ramps", last]):
            bound = (0.3 if name == last else 1.0) / math.sqrt(len(block[name]))
            block[name][:] = rng.uniform(-bound, bound, block[name].shape)
        # So that a value that no bank trained on, such as a first missing one, changes nothing.
        block["ramps"][~RampLayout(plan.features).is_ramp] = 0
        block["circuit"][:] = rng.uniform(0, 1, block["circuit"].shape)
        block["readout"][:] = 4 * (-1) ** np.arange(plan.recipe.qubits)
        odds = (plan.recipe.fraud_weight or 1) * survey.frauds / survey.legitimate
        block["readout_bias"][:] = math.log(odds)
        return weights


def _front_end_features(survey: Survey, many_frauds: bool) -> list[Feature]:
    """Few frauds can only pay for knots in the tails; many can pay for one at every quantile."""
    features = []
    for candidate in survey.numbers(logs=True):
        feature = candidate.standardised()
        quantiles = np.unique(feature.scaled(candidate.quantiles))
        knots = tuple(quantiles.tolist()) if many_frauds and len(quantiles) > 2 else _STANDARD_KNOTS
        features.append(feature.changed(knots=knots))
    for category in survey.categories():
        features += [category.levels(), category.frequency().changed(knots=_STANDARD_KNOTS)]
    return features
