"""Rounding for all that a plan takes from the rows, so that two plans do not show one row.

Every step is a power of two. Whole numbers up to 15 therefore stay as they are.
"""

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.statistics.quantiles import LEVELS, at_level

_STEPS = 16
_QUANTILE_STEPS = 8


def coarse(value: float, unit: float | None = None) -> float:
    """In steps of a 16th to a 32nd of `unit`, which is by default the value's own size."""
    return float(in_steps(np.array(value), np.array(abs(unit or value) / _STEPS)))


def coarse_quantiles(quantiles: Floats) -> Floats:
    """A quantile is some row's cell. Each moves a part of the way to the next, but not to 0."""
    distinct, places = np.unique(quantiles, return_inverse=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    # Among few rows the outer quantiles are neighbours, and the gap between them is too fine.
    from_median = abs(distinct - at_level(quantiles, 0.5))
    room = np.minimum(np.maximum(np.minimum(gaps[:-1], gaps[1:]), from_median / 2), abs(distinct))
    # An eighth of the rows share such a value, and a knot that misses it would cost them all work.
    is_shared = np.bincount(places[(LEVELS >= 0.25) & (LEVELS <= 0.75)], minlength=len(room)) > 1
    rounded = np.where(is_shared, distinct, in_steps(distinct, room / _QUANTILE_STEPS))
    return np.sort(rounded)[places]


def in_steps(values: Floats, largest_steps: Floats) -> Floats:
    steps = np.ldexp(0.5, np.frexp(largest_steps)[1])
    return np.asarray(np.rint(values / steps) * steps + 0.0)  # -0.0 would show a sign
