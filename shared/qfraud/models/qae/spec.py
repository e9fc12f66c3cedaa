"""FiD-QAE: an autoencoder that learns to compress legitimate rows. The score is 1 - fidelity."""

from typing import ClassVar

import numpy as np

from qfraud.circuits import Circuit, qae_circuit, qae_swap_test_circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.limits import MAX_COLUMNS
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import ModelSpec
from qfraud.models.qae.features import (
    by_energy,
    every_column,
    fullest_first,
    kept_amplitudes,
    telling_sides,
)
from qfraud.statistics.federated import FederatedStatistics

PAPER = Hyperparameters(
    trash_qubits=1,
    rounds=100,
    local_steps=None,
    batch_size=64,
    learning_rate=0.001,
    fraud_share=0,
    loss="mean_score_legitimate",
)
_DEFAULT = Hyperparameters(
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
_FRAUDS_TO_PICK_FEATURES = 3
_ALERT_SHARE = 0.01  # where no fraud can set the threshold
_MOST_QUBITS_UNASKED = 5
# The 15 weights at which the circuit's two-qubit block does nothing.
_IDENTITY_BLOCK = np.pi / 2 * np.array([0, 0, 0, 0, 0, 0, 1, 1, -1, -1, 0, 0, 1, 0, 0])


class Qae(ModelSpec):
    title = "FiD-QAE"
    needs_labels = False
    networks: ClassVar = {
        "paper": "qfraud.models.qae.network:QaeNetwork",
        "default": "qfraud.models.qae.network:AnchoredQaeNetwork",
    }

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        recipe = _recipe(settings, statistics.frauds)
        guided = statistics.frauds >= _FRAUDS_TO_PICK_FEATURES
        if settings.preset == "paper":
            ranked = statistics.ranked(logs=False, time=True)
            recipe = _narrow_enough(recipe, settings, len(ranked), constants=0)
            chosen = (ranked if statistics.frauds else fullest_first(ranked))[: 1 << recipe.qubits]
            features = by_energy(chosen, recipe)
        elif guided:
            ranked = statistics.ranked(logs=True)[: MAX_COLUMNS // 2]
            recipe = _narrow_enough(recipe, settings, len(ranked), constants=1)
            features = telling_sides(statistics, ranked, recipe)
        else:
            numbers = [own for own in statistics.numbers(logs=True) if own.varies]
            recipe = _wide_enough(recipe, settings, len(numbers) + len(statistics.categories()))
            features = every_column(statistics, numbers, recipe)
        return Plan(model="qae", preset=settings.preset, recipe=recipe, features=tuple(features))

    def recipe_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        return _recipe(settings, float(counts[1]))

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        build = qae_circuit if ideal else qae_swap_test_circuit
        return build(plan.recipe.qubits, plan.recipe.layers, plan.recipe.trash_qubits)

    def start(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        """`default` starts by discarding its small features, which is close to the optimum.

        From a random start, the small gaps between the features' variances are lost in the noise.
        """
        if plan.preset == "paper":
            return super().start(plan, statistics, rng)
        size = self.blocks(plan).size
        return np.resize(_IDENTITY_BLOCK, size) + rng.normal(0, 0.001, size)


def _recipe(settings: TrainingSettings, frauds: float) -> Hyperparameters:
    recipe = PAPER if settings.preset == "paper" else _DEFAULT
    if not frauds:
        recipe = recipe.model_copy(update={"alert_share": _ALERT_SHARE})
    return recipe.overridden_by(settings)


def _narrow_enough(
    recipe: Hyperparameters, settings: TrainingSettings, columns: int, constants: int
) -> Hyperparameters:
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


def _wide_enough(
    recipe: Hyperparameters, settings: TrainingSettings, columns: int
) -> Hyperparameters:
    """Room for every column and the constant, of which the circuit keeps one qubit's worth."""
    fitting = min(columns.bit_length(), _MOST_QUBITS_UNASKED)
    qubits = settings.qubits or max(fitting, (settings.trash_qubits or 1) + 1)
    changes = {"qubits": qubits, "trash_qubits": settings.trash_qubits or qubits - 1}
    recipe = recipe.model_copy(update=changes | {"layers": settings.layers or 1})
    if kept_amplitudes(recipe) > columns:
        raise InputError(
            f"with {columns} feature(s), qae has nothing to compress; "
            f"it needs {kept_amplitudes(recipe)} for these qubits and trash qubits"
        )
    return recipe
