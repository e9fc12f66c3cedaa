"""FiD-QAE: an autoencoder that learns to compress legitimate rows. The score is 1 - fidelity."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from qfraud.backends.program import Backend
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.limits import MAX_COLUMNS
from qfraud.model_api.network import Network
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import Preset, TrainingSettings
from qfraud.model_api.spec import ModelSpec, PrivacyRecipe, Tags
from qfraud.models.qae.architecture import QaeArchitecture, QaeSettings
from qfraud.models.qae.circuit import qae_circuit, qae_swap_test_circuit
from qfraud.models.qae.features import by_energy, every_column, fullest_first, telling_sides
from qfraud.models.qae.network import AnchoredQaeNetwork, QaeNetwork
from qfraud.statistics.federated import FederatedStatistics

PAPER = Hyperparameters(
    rounds=100,
    local_steps=None,
    batch_size=64,
    learning_rate=0.001,
    fraud_fraction=0,
    loss="mean_score_legitimate",
)
_DEFAULT = Hyperparameters(
    rounds=60,
    local_steps=10,
    batch_size=256,
    learning_rate=0.004,
    cosine_decay=True,
    fraud_fraction=0,
    loss="mean_score_legitimate",
)
_PRIVATE = {
    "default": {"rounds": 10, "clip_norm": 0.1},
    "paper": {"sampling_rate": 0.05, "learning_rate": 0.1},
}
_FRAUDS_TO_PICK_FEATURES = 3
_ALERT_FRACTION = 0.01  # where no fraud can set the threshold
_MOST_QUBITS_UNASKED = 5
# The 15 weights at which the circuit's two-qubit block does nothing.
_IDENTITY_BLOCK = np.pi / 2 * np.array([0, 0, 0, 0, 0, 0, 1, 1, -1, -1, 0, 0, 1, 0, 0])


class Qae(ModelSpec):
    title = "FiD-QAE"
    tags = Tags(
        needs_labels=False,
        supports_dp=True,
        uses_history=True,
        presets=("default", "paper"),
        learning=("unsupervised",),
    )
    Settings, Architecture = QaeSettings, QaeArchitecture
    evaluations: ClassVar = {
        "fidelity_entropy": "evaluate by the fidelity and entropy of the counts, with a classifier "
        "fitted on the labelled rows of FILE"
    }

    def check(self, settings: TrainingSettings, start: Plan | None = None) -> None:
        shape = QaeArchitecture().overridden_by(settings)
        if shape.trash_qubits >= shape.qubits:
            raise InputError(f"trash_qubits must be fewer than the {shape.qubits} qubits")

    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        paper = settings.preset == "paper"
        shape = QaeArchitecture(layers=1 if paper else 3).overridden_by(settings)
        if paper:
            ranked = statistics.ranked(logs=False, time=True)
            shape = _narrow_enough(shape, settings, len(ranked), constants=0)
            chosen = (ranked if statistics.frauds else fullest_first(ranked))[: 1 << shape.qubits]
            features = by_energy(chosen, shape)
        elif statistics.frauds >= _FRAUDS_TO_PICK_FEATURES:
            ranked = statistics.ranked(logs=True, risks=not statistics.noisy)[: MAX_COLUMNS // 2]
            shape = _narrow_enough(shape, settings, len(ranked), constants=1)
            features = telling_sides(statistics, ranked, shape)
        else:
            numbers = [candidate for candidate in statistics.numbers(logs=True) if candidate.varies]
            shape = _wide_enough(settings, len(numbers) + len(statistics.categories()))
            features = every_column(statistics, numbers, shape)
        hyperparameters = _hyperparameters(settings, statistics.frauds)
        return self.make_plan(settings, statistics, features, shape, hyperparameters)

    def hyperparameters_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        return _hyperparameters(settings, float(counts[1]))

    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        shape, build = QaeArchitecture.of(plan), qae_circuit if ideal else qae_swap_test_circuit
        return build(shape.qubits, shape.layers, shape.trash_qubits)

    def network(self, plan: Plan, backend: Backend) -> Network:
        kind = QaeNetwork if plan.preset == "paper" else AnchoredQaeNetwork
        return kind(plan, self.blocks(plan), self.program(plan, backend))

    def privacy_recipe(self, preset: Preset) -> PrivacyRecipe:
        return PrivacyRecipe(hyperparameters=_PRIVATE[preset])

    def evaluation(self, name: str) -> Callable[..., dict[str, Any]]:
        from qfraud.models.qae.fidelity_entropy import evaluate_by_counts

        return evaluate_by_counts

    def initial_weights(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        """`default` starts by discarding its small features, which is close to the optimum.

        From a random start, the small gaps between the features' variances are lost in the noise.
        """
        if plan.preset == "paper":
            return super().initial_weights(plan, statistics, rng)
        size = self.blocks(plan).size
        return np.resize(_IDENTITY_BLOCK, size) + rng.normal(0, 0.001, size)


def _narrow_enough(
    shape: QaeArchitecture, settings: TrainingSettings, columns: int, constants: int
) -> QaeArchitecture:
    """If the kept qubits could hold every row whole, fidelity would be 1 for fraud too."""
    most = shape.trash_qubits + (columns + constants - 1).bit_length() - 1
    if most <= shape.trash_qubits:
        raise InputError(f"qae needs {3 - constants} features; the data has {columns} feature(s)")
    if settings.qubits is not None and settings.qubits > most:
        raise InputError(
            f"with {columns} features, {settings.qubits} qubits leave qae nothing to compress; "
            f"set qubits to {most} or fewer"
        )
    return shape.changed(qubits=min(shape.qubits, most))


def _wide_enough(settings: TrainingSettings, columns: int) -> QaeArchitecture:
    """Room for every column and the constant, of which the circuit keeps one qubit's worth."""
    trash = QaeSettings.pick(settings).trash_qubits
    for_the_columns = min(columns.bit_length(), _MOST_QUBITS_UNASKED)
    qubits = settings.qubits or max(for_the_columns, (trash or 1) + 1)
    shape = QaeArchitecture(qubits=qubits, trash_qubits=trash or qubits - 1)
    if shape.kept_amplitudes > columns:
        raise InputError(
            f"with {columns} feature(s), qae has nothing to compress; "
            f"it needs {shape.kept_amplitudes} for these qubits and trash qubits"
        )
    return shape


def _hyperparameters(settings: TrainingSettings, frauds: float) -> Hyperparameters:
    preset = PAPER if settings.preset == "paper" else _DEFAULT
    return preset if frauds else preset.changed(alert_share=_ALERT_FRACTION)
