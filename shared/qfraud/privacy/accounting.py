"""Rényi DP accounting with dp-accounting: the ε that noise spends, and the noise an ε needs."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qfraud.core.arrays import Floats

# Integer orders have a closed form; the high ones are for the smallest budgets.
_ORDERS = [*range(2, 64), 80, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192]


class Release(NamedTuple):
    """A noisy sum over a Poisson sample. `noise` is the Gaussian's deviation over sensitivity."""

    noise: float
    sampling_rate: float = 1.0


Releases = Mapping[Release, int]  # how often each was made


def epsilon_of(runs: Iterable[Iterable[Releases]], delta: float) -> float:
    """The ε of all runs. A run has releases for each split, and its costliest split counts."""
    from dp_accounting.rdp import compute_epsilon

    cost = nothing = np.zeros(len(_ORDERS))
    for splits in runs:
        each = (sum((n * _cost(one) for one, n in split.items()), nothing) for split in splits)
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
    """The least noise at which `steps` releases, and one `beside` them, stay within budget."""
    from scipy.optimize import brentq

    def excess(log_noise: float) -> float:
        releases = {Release(math.exp(log_noise), sampling_rate): steps}
        if beside:
            releases[beside] = releases.get(beside, 0) + 1
        return epsilon_of([[releases]], delta) - epsilon

    tolerance = 1e-4
    return math.exp(brentq(excess, -5, 15, xtol=tolerance) + 2 * tolerance)
