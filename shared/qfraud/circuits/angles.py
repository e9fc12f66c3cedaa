"""Many angles at once: their values, and the chain rule back to weights and inputs."""

from collections.abc import Sequence

import numpy as np

from qfraud.circuits.gates import Angle, Circuit
from qfraud.core.arrays import Floats


class AngleTable:
    """For angles that are not fixed."""

    def __init__(self, circuit: Circuit, angles: Sequence[Angle]) -> None:
        self._weight_count = circuit.weight_count
        self._width = circuit.weight_count + circuit.input_count
        starts = {"weight": 0, "input": circuit.weight_count}
        self._sources = np.array([starts[a.source] + a.index for a in angles], np.int64)
        self.scales = np.array([angle.scale for angle in angles], np.float64)

    def values(self, weights: Floats, inputs: Floats | None = None) -> Floats:
        """(rows, angles); one row if there are no inputs."""
        sources = np.zeros((1 if inputs is None else len(inputs), self._width))
        sources[:, : self._weight_count] = weights
        if inputs is not None:
            sources[:, self._weight_count :] = inputs
        return sources.take(self._sources, axis=1) * self.scales

    def gradients(self, slopes: Floats) -> tuple[Floats, Floats]:
        """From gradients by the angles, (rows, angles), to those by the weights and the inputs."""
        by_sources = np.zeros((self._width, len(slopes)))
        np.add.at(by_sources, self._sources, (slopes * self.scales).T)
        return by_sources[: self._weight_count].sum(axis=1), by_sources[self._weight_count :].T
