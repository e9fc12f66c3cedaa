"""The probability of each measurement outcome, from any backend.

The expectations of all products of Z on some wires determine those wires' outcome probabilities.
"""

from dataclasses import replace

import numpy as np

from qfraud.circuits import Circuit, Readout
from qfraud.core.arrays import Floats


def with_parity_readouts(circuit: Circuit, wires: tuple[int, ...]) -> Circuit:
    """The circuit with a readout for each non-empty subset of `wires`."""
    subsets = (
        tuple(wire for bit, wire in enumerate(reversed(wires)) if subset >> bit & 1)
        for subset in range(1, 1 << len(wires))
    )
    return replace(circuit, readouts=tuple(Readout("z", subset) for subset in subsets))


def outcome_probabilities(parities: Floats) -> Floats:
    """Probabilities, (rows, outcomes), from those parities. The first wire is the highest bit."""
    outcomes = np.arange(parities.shape[1] + 1)
    signs = (-1.0) ** np.bitwise_count(outcomes[1:, None] & outcomes)
    # Rounding or extrapolation can leave a probability below 0.
    weights = np.maximum(1 + parities @ signs, 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
