"""The rules that every detector in `baselines` is tuned and judged by."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qfraud.metrics.histogram import ScoreHistogram

Setting = Mapping[str, Any]
PER_ROWS = 100_000


@dataclass(frozen=True)
class Fitted:
    """One trained detector. Its test rows are scored only once its setting has been chosen."""

    validation: ScoreHistogram
    test: Callable[[], ScoreHistogram]
    size: int  # trained numbers, or a forest's nodes
    other_tests: Mapping[str, Callable[[], ScoreHistogram]] = field(default_factory=dict)


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Sequence[Setting]  # the likeliest first
    fit: Callable[[Setting], list[Fitted]]  # several, if each bank trains its own
    cost_factor: float = 1.0  # if `fit` does only a share of the work


@dataclass(frozen=True)
class Attempt:
    setting: Setting
    fitted: list[Fitted]
    seconds: float

    @classmethod
    def of(cls, contender: Contender, setting: Setting) -> "Attempt":
        began = time.process_time()
        fitted = contender.fit(setting)
        return cls(setting, fitted, (time.process_time() - began) * contender.cost_factor)

    @property
    def merit(self) -> float:
        """Average precision on validation rows."""
        found = (own.validation.ranking()["average_precision"] for own in self.fitted)
        return float(np.mean([own for own in found if own is not None] or [0.0]))


def benefits(
    validation: ScoreHistogram, test: ScoreHistogram, fraud_loss: float, alert_cost: float
) -> dict[str, float]:
    """For PER_ROWS test rows, at the threshold that earns most on the validation rows."""

    def earned(histogram: ScoreHistogram) -> tuple[Any, Any]:
        false, true = np.pad(histogram.alerts(), ((0, 0), (0, 1)))  # the last: no alerts at all
        scale = PER_ROWS / (false[0] + true[0])
        return scale * fraud_loss * true, scale * alert_cost * (false + true)

    net = np.subtract(*earned(validation))
    tied = np.flatnonzero(net == net.max())
    saved, spent = (float(own[tied[len(tied) // 2]]) for own in earned(test))
    return {"losses_prevented": saved, "cost_of_alerts": spent, "net_benefit": saved - spent}


def in_words(setting: Setting) -> str:
    return ", ".join(f"{name} {value}" for name, value in setting.items()) or "the preset"
