"""FiD-QAE: an autoencoder that learns to compress legitimate rows. The score is 1 - fidelity."""

from typing import ClassVar

import numpy as np

from qfraud.arrays import Floats
from qfraud.circuits import Circuit, qae_circuit, qae_swap_test_circuit
from qfraud.data.features import Feature
from qfraud.errors import InputError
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
    learning_rate=0.004,
    cosine_decay=True,
    fraud_share=0,
    loss="mean_score_legitimate",
)
_GRADING = 0.5
# The 15 weights at which the circuit's two-qubit block does nothing.
_IDENTITY_BLOCK = np.pi / 2 * np.array([0, 0, 0, 0, 0, 0, 1, 1, -1, -1, 0, 0, 1, 0, 0])


class Qae(Description):
    title = "FiD-QAE"
    networks: ClassVar = {
        "paper": "qfraud.models.qae_network:QaeNetwork",
        "default": "qfraud.models.qae_network:AnchoredQaeNetwork",
    }

    def plan(self, settings: TrainingSettings, survey: Survey) -> Plan:
        recipe = (PAPER if settings.preset == "paper" else _DEFAULT).overridden_by(settings)
        if settings.preset == "paper":
            ranked = survey.ranked(logs=False, time=True)
            recipe = _narrow_enough(recipe, settings, len(ranked), constants=0)
            chosen = ranked[: 1 << recipe.qubits]
            features = _by_energy(chosen, recipe)
        else:
            ranked = survey.ranked(logs=True)
            recipe = _narrow_enough(recipe, settings, len(ranked), constants=1)
            # With the constant, the data has one dimension more than the kept qubits can hold.
            features = _graded(ranked[: 1 << recipe.qubits - recipe.trash_qubits])
        return Plan(model="qae", preset=settings.preset, recipe=recipe, features=tuple(features))

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        build = qae_circuit if ideal else qae_swap_test_circuit
        return build(plan.recipe.qubits, plan.recipe.layers, plan.recipe.trash_qubits)

    def start(self, plan: Plan, survey: Survey, rng: np.random.Generator) -> Floats:
        """`default` starts by discarding its strongest feature, which is close to the optimum.

        From a random start, the small gaps between the features' variances are lost in the noise.
        """
        if plan.preset == "paper":
            return super().start(plan, survey, rng)
        size = self.blocks(plan).size
        return np.resize(_IDENTITY_BLOCK, size) + rng.normal(0, 0.001, size)


def _by_energy(chosen: list[Candidate], recipe: Recipe) -> list[Feature]:
    """The paper's features, with the largest on the amplitudes where the trash qubits are 0.

    The paper gives no order. One layer cannot reach every unitary, and gets further from this one.
    """
    scaled = [(c, c.unscaled() if _on_unit_scale(c) else c.robust()) for c in chosen]

    def mean_square(pair: tuple[Candidate, Feature]) -> float:
        standard, feature = pair[0].standardised(legitimate_only=True), pair[1]
        return (standard.scale**2 + (standard.centre - feature.centre) ** 2) / feature.scale**2

    largest_first = [feature for _, feature in sorted(scaled, key=mean_square, reverse=True)]
    places = np.argsort(np.arange(len(chosen)) % (1 << recipe.trash_qubits), kind="stable")
    return [largest_first[rank] for rank in np.argsort(places)]


def _on_unit_scale(candidate: Candidate) -> bool:
    """The paper scales ULB's Time and Amount, and leaves its principal components alone."""
    standard = candidate.standardised()
    return abs(standard.centre) < standard.scale / 2 and 0.1 < standard.scale < 10


def _narrow_enough(
    recipe: Recipe, settings: TrainingSettings, columns: int, constants: int
) -> Recipe:
    """If the kept qubits could hold every row whole, fidelity would be 1 for fraud too."""
    most = recipe.trash_qubits + (columns + constants - 1).bit_length() - 1
    if most <= recipe.trash_qubits:
        raise InputError(f"qae needs {3 - constants} features; the data has {columns} feature(s)")
    if settings.qubits is not None and settings.qubits > most:
        raise InputError(
            f"with {columns} features, {settings.qubits} qubits leave qae nothing to compress; "
            f"set qubits to {most} or fewer"
        )
    return recipe.model_copy(update={"qubits": min(recipe.qubits, most)})


def _graded(ranked: list[Candidate]) -> list[Feature]:
    """The circuit discards the direction in which legitimate rows vary least.

    Standardised features tie for that, so those that say more about fraud are shrunk a little.
    """
    strongest = abs(ranked[0].correlation) or 1.0
    features = []
    for candidate in ranked:
        feature = candidate.standardised(legitimate_only=True)
        gain = 1 + _GRADING * (1 - abs(candidate.correlation) / strongest)
        features.append(feature.changed(scale=feature.scale / gain))
    return features
