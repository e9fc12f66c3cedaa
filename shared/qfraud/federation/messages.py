"""What the coordinator and a bank say to each other, whatever carries it."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from pydantic import Field

from qfraud.backends.ibm.status import DeviceJob
from qfraud.core.arrays import Floats
from qfraud.core.options import Options
from qfraud.features.history.spec import HistorySpec
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.privacy.ledger import Budget
from qfraud.statistics.profile import Profile
from qfraud.statistics.queries import Columns, Query

# The names under which `RunConfig.fingerprint` spells an object, if not by its key.
_NAMES = {"settings": "TrainingSettings", "features": "Feature", "graph": "GraphPlan"}


@dataclass(frozen=True)
class RunConfig:
    """What comes with every request, so that a bank needs no memory of earlier ones."""

    settings: TrainingSettings
    plan: Plan | None = None  # once the features are agreed
    received: tuple[str, str] | None = field(default=None, compare=False)
    run: str = field(default="", compare=False)  # the server's name for it; none in a simulation
    peers: tuple[str, ...] = field(default=(), compare=False)  # the banks in this masked sum

    def texts(self) -> tuple[str, str]:
        """The settings and the plan as JSON, as the server spelled them.

        Checkpoints and ledgers know a run by digests of this. The server keeps a run's spelling
        from start to end, so they still know it after an upgrade.
        """
        if self.received:
            return self.received
        return self.settings.model_dump_json(), self.plan.model_dump_json() if self.plan else ""

    def fingerprint(self) -> str:
        """`texts` in the form whose digests the privacy ledger and the job ledger hold."""
        settings, plan = (json.loads(text or "null") for text in self.texts())
        return _spelled({"settings": settings, "plan": plan}, "Briefing")

    @property
    def budget(self) -> Budget | None:
        epsilon = self.settings.epsilon
        return Budget(epsilon, self.settings.budget_delta, self.texts()[0]) if epsilon else None

    @property
    def moments_fraction(self) -> float:
        return model_spec(self.settings.model).privacy_recipe(self.settings.preset).moments_fraction

    def answer_shape(self, query: Query) -> tuple[int, ...]:
        """A noisy answer is flat, and ends with the variance of its noise."""
        return (math.prod(query.shape()) + 1,) if self.settings.epsilon else query.shape()


def _spelled(value: Any, name: str) -> str:
    if name == "table":
        return repr({int(bucket): number for bucket, number in value.items()})
    if isinstance(value, dict):
        fields = (f"{key}={_spelled(inner, key)}" for key, inner in value.items())
        return f"{_NAMES.get(name, name.capitalize())}({', '.join(fields)})"
    if isinstance(value, list):
        return f"({', '.join(_spelled(item, name) for item in value)}{',' * (len(value) == 1)})"
    return repr(value)


@dataclass(frozen=True)
class Update:
    """The weights after a round: one bank's, or the average."""

    weights: Floats
    aggregation_weight: float  # what they count for in the average
    loss: float
    lost: bool = False  # secure aggregation could not unmask the sum
    clients: int = 1

    EXTRA_TERMS: ClassVar = 2

    def terms(self, start: Floats) -> Floats:
        """What a bank adds to the sum, for a round that began at the weights `start`."""
        return self.aggregation_weight * np.append(self.weights - start, [1.0, self.loss])

    @classmethod
    def mean_of(cls, terms: Floats, start: Floats) -> Self:
        mean = terms / (float(terms[-2]) or 1)
        return cls(start + mean[:-2], float(terms[-2]), float(mean[-1]))


class Pool(Options):
    """What a bank checks its rows against: the profile, and the banks whose rows are in it."""

    profile: Profile
    banks: tuple[str, ...]


class ClientStatus(Options):
    """What a client says of itself. Only the gaps of a job on real rows depend on its rows."""

    name: str = Field(max_length=64)
    backend: str = Field(max_length=400)
    epsilon_spent: float | None = Field(None, ge=0)
    device_jobs: tuple[DeviceJob, ...] = Field((), max_length=1000)


class Federation(Protocol):
    """The banks, as whoever coordinates a run sees them."""

    def columns(self) -> Columns: ...

    def use_history(self, history: HistorySpec) -> None:
        """Have the banks derive these features from now on."""

    def share_signals(self, settings: TrainingSettings) -> None:
        """Have the banks pool their counts for the history's shared columns."""

    def statuses(self) -> list[ClientStatus]: ...

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        """The sum of the answers of the banks that are there, which may differ each time."""

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        """The average of the banks' updates after one round from `weights`."""
