"""Noise and samples from the operating system's secure source. No seed reaches them."""

import math
import secrets

import numpy as np

from qfraud.core.arrays import Flags, Floats

_DRAWS = 4
_GRID_BITS = 12


def with_noise(values: Floats, deviations: Floats | float) -> Floats:
    """Add Gaussian noise without revealing `values` through the gaps between floats.

    The noise is a sum of several draws, and the result is rounded to a grid set by `deviations`.
    """
    radii, turns = _uniform(2 * _DRAWS * values.size).reshape(2, _DRAWS, *values.shape)
    draws = np.sqrt(-2 * np.log1p(-radii)) * np.cos(2 * np.pi * turns)
    grid = 2.0 ** (np.floor(np.log2(deviations)) - _GRID_BITS)
    noisy = values + deviations * draws.sum(axis=0) / math.sqrt(_DRAWS)
    return np.asarray(np.rint(noisy / grid) * grid)


def poisson_sample(rows: int, rate: float) -> Flags:
    """Pick each row independently, with a probability of at most `rate`."""
    return np.frombuffer(secrets.token_bytes(4 * rows), "<u4") < int(rate * 2**32)


def _uniform(count: int) -> Floats:
    return np.asarray((np.frombuffer(secrets.token_bytes(8 * count), "<u8") >> 11) * 2.0**-53)
