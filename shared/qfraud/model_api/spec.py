"""The model spec: all that the rest of qfraud knows of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from qfraud.backends.program import Backend, Program
from qfraud.circuits.gates import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.options import Options, option_for
from qfraud.features.derivation import Derivation
from qfraud.features.feature import Feature
from qfraud.metrics.calibration import Calibration
from qfraud.model_api.network import Blocks, Network
from qfraud.model_api.plan import Architecture, Hyperparameters, Plan
from qfraud.model_api.registry import load_model
from qfraud.model_api.settings import Learning, Preset, TrainingSettings
from qfraud.statistics.federated import FederatedStatistics


@dataclass(frozen=True, kw_only=True)
class Tags:
    """What a model can do. Callers ask these, and never the model's name."""

    needs_labels: bool = True
    needs_graph: bool = False
    supports_dp: bool = False  # its network has `clipped_gradient`
    uses_history: bool = False  # features from the past of a table's cards and merchants
    max_qubits: int = 12
    presets: tuple[Preset, ...] = ("default",)
    learning: tuple[Learning, ...] = ()  # what `--learning` may be


@dataclass(frozen=True, kw_only=True)
class PrivacyRecipe:
    """How a model trains under differential privacy: in few, large steps."""

    hyperparameters: Mapping[str, Any] = field(default_factory=dict)  # changes to the plan's
    # What the features' means and deviations get of the budget: much, if they pick the features.
    moments_fraction: float = 0.6


class ModelSpec(ABC):
    """A model. A package registers its subclass under the entry point `qfraud.models`.

    It implements `plan`, `circuit` and `network`. The server loads it too, and has no
    simulator and no pandas, so the spec's module imports those only inside `network`.

    Attributes:
        title: The model's name in reports.
        Settings: Its own settings. Each field becomes an option, and a key of `--config`.
        Architecture: The class of `plan.architecture`.
        evaluations: Other ways to evaluate it, each fitted on a file. The key becomes an option
            of `qfraud evaluate`, the value is its help, and `evaluation` gives the function.
        circuit_note: A sentence to go under the diagram of its circuit.
    """

    title: ClassVar[str] = "Untitled model"
    tags: ClassVar[Tags] = Tags()
    Settings: ClassVar[type[Options]] = Options
    Architecture: ClassVar[type[Architecture]] = Architecture
    evaluations: ClassVar[Mapping[str, str]] = {}
    circuit_note: ClassVar[str] = ""

    @abstractmethod
    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        """Choose features, architecture and hyperparameters, and pass them to `make_plan`."""

    @abstractmethod
    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        """The circuit for an `ideal` simulator, or else the one that hardware would run."""

    @abstractmethod
    def network(self, plan: Plan, backend: Backend) -> Network:
        """The network that trains and scores on `backend`."""

    def check(self, settings: TrainingSettings, start: Plan | None = None) -> None:  # noqa: B027
        """Raise InputError for settings that conflict with each other, or with a `start` model."""

    def derivations(self, settings: TrainingSettings) -> tuple[Derivation, ...]:
        """Columns that each bank derives before the statistics, so that they can be features."""
        return ()

    def blocks(self, plan: Plan) -> Blocks:
        """The names and shapes of the weights."""
        return Blocks({"circuit": (self.circuit(plan).weight_count,)})

    def initial_weights(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        """The flat vector that the first round starts from."""
        return rng.uniform(0, 1, self.blocks(plan).size)

    def hyperparameters_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        """For a run that trains a model of `plan` further, on `counts` rows of each class."""
        return plan.hyperparameters

    def regularised(self, plan: Plan, weights: Floats, number: int, loss: float) -> Floats:
        """The server's step after round `number`, if the hyperparameters have a `shrinkage`.

        `loss` is the latest on the validation rows, and infinite until there is one.
        """
        return weights

    def privacy_recipe(self, preset: Preset) -> PrivacyRecipe:
        """Unless it changes them, a private run has 60 rounds of one step, and no calibration."""
        return PrivacyRecipe()

    def variants(self, plan: Plan, settings: TrainingSettings) -> list[Plan]:
        """Plans that take the same weights. If there are several, validation F1 picks one."""
        return []

    def calibrated(self, plan: Plan, weights: Floats, calibration: Calibration) -> Floats | None:
        """The weights that give the calibrated scores; None if the scores are no probabilities."""
        return None

    def explainer(self) -> Callable[..., Any] | None:
        """An `Explainer` class, if the columns' Shapley values are not the whole story."""
        return None

    def evaluation(self, name: str) -> Callable[..., dict[str, Any]]:
        """It takes the detector, data to fit on and to evaluate, column settings and fraud rate."""
        raise InputError(f"{self.title} has no evaluation {option_for(name)}")

    def program(self, plan: Plan, backend: Backend) -> Program:
        """The circuit, compiled for `backend`."""
        return backend.compile(self.circuit(plan, ideal=backend.ideal))

    def make_plan(
        self,
        settings: TrainingSettings,
        statistics: FederatedStatistics,
        features: Sequence[Feature],
        architecture: Options,
        hyperparameters: Hyperparameters,
        *derivations: Derivation,
    ) -> Plan:
        """The user's settings override the fields of the same names. `derivations` give arrays."""
        if (kind := type(architecture)) is not self.Architecture:
            raise QFraudError(f"the spec of {settings.model} lacks Architecture = {kind.__name__}")
        columns, schema = {feature.column for feature in features}, statistics.schema
        if statistics.history and (history := statistics.history.only(columns)).aggregates:
            derivations, columns = (history, *derivations), {*columns, *history.dates}
        else:
            schema = schema.changed(timeline=None)
        return Plan.model_validate(
            {
                "model": settings.model,
                "preset": settings.preset,
                "data_schema": schema.only(columns),
                "derivations": (*self.derivations(settings), *derivations),
                "features": features,
                "architecture": architecture.overridden_by(settings),
                "hyperparameters": hyperparameters.overridden_by(settings),
            }
        )


def model_spec(name: str) -> ModelSpec:
    spec: ModelSpec = load_model(name)
    return spec
