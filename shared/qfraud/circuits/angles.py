"""The values of many angles at once, and the chain rule back to the weights and the inputs."""

from collections.abc import Sequence

import numpy as np

from qfraud.circuits.gates import Angle, Circuit
from qfraud.core.arrays import Floats


class AngleTable:
    """A list of angles that each read a weight or an input. Fixed angles are not allowed."""

    def __init__(self, circuit: Circuit, angles: Sequence[Angle]) -> None:
        self._weight_count = circuit.weight_count
        self._width = circuit.weight_count + circuit.input_count
        starts = {"weight": 0, "input": circuit.weight_count}
        self._sources = np.array([starts[a.source] + a.index for a in angles], np.int64)
        self.scales = np.array([angle.scale for angle in angles], np.float64)

    def values(self, weights: Floats, inputs: Floats | None = None) -> Floats:
        """The angles in radians, (rows, angles). Without inputs there is one row."""
        sources = np.zeros((1 if inputs is None else len(inputs), self._width))
        sources[:, : self._weight_count] = weights
        if inputs is not None:
            sources[:, self._weight_count :] = inputs
        return sources.take(self._sources, axis=1) * self.scales

    def gradients(self, grad_angles: Floats) -> tuple[Floats, Floats]:
        """Turn the gradient of the angles, (rows, angles), into those of weights and inputs."""
        grad_sources = np.zeros((self._width, len(grad_angles)))
        np.add.at(grad_sources, self._sources, (grad_angles * self.scales).T)
        grad_weights = grad_sources[: self._weight_count].sum(axis=1)
        return grad_weights, grad_sources[self._weight_count :].T
