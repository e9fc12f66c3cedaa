"""FiD-QAE: an autoencoder that learns to compress legitimate rows. The score is 1 - fidelity."""

from typing import ClassVar

from qfraud.circuits import Circuit, qae_circuit, qae_swap_test_circuit
from qfraud.models.description import Description
from qfraud.models.plan import Plan, Recipe
from qfraud.settings import TrainingSettings
from qfraud.training.survey import Candidate, Survey

PAPER = Recipe(
    trash_qubits=1,
    rounds=100,
    local_steps=None,
    batch_size=64,
    learning_rate=0.001,
    fraud_share=0,
    loss="mean_score_legitimate",
)
_DEFAULT = Recipe(
    trash_qubits=1,
    layers=3,
    rounds=60,
    local_steps=10,
    batch_size=256,
    learning_rate=0.02,
    cosine_decay=True,
    fraud_share=0,
    loss="mean_score_legitimate",
)


class Qae(Description):
    title = "FiD-QAE"
    networks: ClassVar = {
        "paper": "qfraud.models.qae_network:QaeNetwork",
        "default": "qfraud.models.qae_network:AnchoredQaeNetwork",
    }

    def plan(self, settings: TrainingSettings, survey: Survey) -> Plan:
        recipe = (PAPER if settings.preset == "paper" else _DEFAULT).overridden_by(settings)
        if settings.preset == "paper":
            ranked = survey.ranked(logs=False, time=True)[: 1 << recipe.qubits]
            features = [c.unscaled() if _on_unit_scale(c) else c.robust() for c in ranked]
        else:
            # With the constant, the data has one dimension more than the kept qubits can hold.
            ranked = survey.ranked(logs=True)[: 1 << recipe.qubits - recipe.trash_qubits]
            features = [candidate.standardised(legitimate_only=True) for candidate in ranked]
        return Plan(model="qae", preset=settings.preset, recipe=recipe, features=tuple(features))

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        build = qae_circuit if ideal else qae_swap_test_circuit
        return build(plan.recipe.qubits, plan.recipe.layers, plan.recipe.trash_qubits)


def _on_unit_scale(candidate: Candidate) -> bool:
    """The paper scales ULB's Time and Amount, and leaves its principal components alone."""
    standard = candidate.standardised()
    return abs(standard.centre) < standard.scale / 2 and 0.1 < standard.scale < 10
