"""How much noise a budget calls for, and what noise has cost: Rényi DP, by dp-accounting."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qfraud.core.arrays import Floats

# Whole orders take a closed form; the high ones are for the smallest budgets.
_ORDERS = [*range(2, 64), 80, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192]


class Release(NamedTuple):
    """A sum over a Poisson sample, with Gaussian `noise`, in units of one row's largest effect."""

    noise: float
    sampling_rate: float = 1.0


Releases = Mapping[Release, int]  # how often each was made


def epsilon_of(runs: Iterable[Iterable[Releases]], delta: float) -> float:
    """Each run has releases on each part of the rows, and a row may be in its costliest part."""
    from dp_accounting.rdp import compute_epsilon

    cost = nothing = np.zeros(len(_ORDERS))
    for parts in runs:
        each = (sum((n * _cost(one) for one, n in own.items()), nothing) for own in parts)
        cost = cost + np.max([nothing, *each], axis=0)
    return float(compute_epsilon(_ORDERS, cost, delta)[0])


@lru_cache(maxsize=256)
def _cost(release: Release) -> Floats:
    import dp_accounting

    event = dp_accounting.GaussianDpEvent(release.noise)
    if release.sampling_rate < 1:
        event = dp_accounting.PoissonSampledDpEvent(release.sampling_rate, event)
    return np.array(dp_accounting.rdp.RdpAccountant(_ORDERS).compose(event).rdp)


@lru_cache(maxsize=16)
def least_noise(
    epsilon: float,
    delta: float,
    steps: int = 1,
    sampling_rate: float = 1.0,
    beside: Release | None = None,
) -> float:
    """At which `steps` releases, and one `beside` them, stay within the budget."""
    from scipy.optimize import brentq

    def excess(log_noise: float) -> float:
        releases = {Release(math.exp(log_noise), sampling_rate): steps}
        if beside:
            releases[beside] = releases.get(beside, 0) + 1
        return epsilon_of([[releases]], delta) - epsilon

    tolerance = 1e-4
    return math.exp(brentq(excess, -5, 15, xtol=tolerance) + 2 * tolerance)
