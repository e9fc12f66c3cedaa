"""What the coordinator of a run needs to know of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.metrics.calibration import Calibration
from qfraud.model_api.plan import Hyperparameters, Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.federated import FederatedStatistics

if TYPE_CHECKING:
    from qfraud.backends.program import Backend
    from qfraud.model_api.network import Network


class Blocks:
    """Named arrays within one flat vector, which is what banks exchange and Adam updates."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self.size = 0
        self._slices = {}
        for name, shape in shapes.items():
            self._slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def split(self, vector: Floats) -> dict[str, Floats]:
        """Views, not copies."""
        return {name: vector[at].reshape(self.shapes[name]) for name, at in self._slices.items()}

    def join(self, blocks: Mapping[str, Floats]) -> Floats:
        return np.concatenate([blocks[name].ravel() for name in self.shapes])


class ModelSpec(ABC):
    title: ClassVar[str]
    networks: ClassVar[dict[str, str]]  # for each preset, "module:class"
    needs_labels: ClassVar[bool] = True
    detector: ClassVar[str] = "qfraud.inference.detector:Detector"

    @abstractmethod
    def plan(self, settings: TrainingSettings, statistics: FederatedStatistics) -> Plan:
        """Choose features and a recipe from the banks' summed statistics."""

    def recipe_after(
        self, plan: Plan, settings: TrainingSettings, counts: Floats
    ) -> Hyperparameters:
        """For a run that goes on from a model of `plan`, on `counts` rows of each class."""
        return plan.recipe.overridden_by(settings)

    @abstractmethod
    def circuit(self, plan: Plan, *, ideal: bool = True) -> Circuit:
        """The circuit for an `ideal` simulator, or the one that hardware would run."""

    def variants(self, plan: Plan, settings: TrainingSettings) -> list[Plan]:
        """Plans that take the same weights. If there are several, validation F1 picks one."""
        return []

    def blocks(self, plan: Plan) -> Blocks:
        return Blocks({"circuit": (self.circuit(plan).weight_count,)})

    def start(
        self, plan: Plan, statistics: FederatedStatistics, rng: np.random.Generator
    ) -> Floats:
        return rng.uniform(0, 1, self.blocks(plan).size)

    def calibrated(self, plan: Plan, weights: Floats, calibration: Calibration) -> Floats | None:
        """The weights that give the calibrated scores; None if the scores are no probabilities."""
        return None

    def network(self, plan: Plan, backend: "Backend") -> "Network":
        program = backend.compile(self.circuit(plan, ideal=backend.ideal))
        network: Network = resolve_name(self.networks[plan.preset])(
            plan, self.blocks(plan), program
        )
        return network
