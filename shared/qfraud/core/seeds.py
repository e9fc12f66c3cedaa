"""Random streams that depend on the run's seed and on their purpose, and on nothing else."""

import numpy as np


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """The same generator for the same arguments, in any process and in any order of calls."""
    return np.random.default_rng([seed, int.from_bytes(repr(purpose).encode())])
