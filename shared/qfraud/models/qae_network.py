"""FiD-QAE's arithmetic."""

import numpy as np

from qfraud.arrays import Floats
from qfraud.models.network import Network, clip_factors

_ANCHOR = 10.0


class QaeNetwork(Network):
    """The features are the amplitudes, and the loss is the score."""

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        return np.clip(1 - self.program.run(weights, inputs)[:, 0], 0, 1)

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        shares: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        fidelities, pullback = self.program.differentiate(weights, inputs)
        return float(shares @ (1 - fidelities[:, 0])), -pullback(shares[:, None])[0]

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        gradients = self.program.row_gradients(weights, inputs, -np.ones((len(inputs), 1)))
        return clip_factors(bound, gradients) @ gradients


class AnchoredQaeNetwork(QaeNetwork):
    """Normalising throws away a row's length, which is most of the sign of fraud.

    One constant amplitude beside the features keeps it: the longer the row, the further the state
    turns away from that amplitude.
    """

    def prepare(self, values: Floats) -> Floats:
        """The first feature goes where a trash qubit is 1; all else, where they are all 0."""
        features = np.arcsinh(np.nan_to_num(values))
        inputs = np.zeros((len(values), self.program.circuit.input_count))
        inputs[:, :: 1 << self.plan.recipe.trash_qubits] = features
        inputs[:, 0], inputs[:, 1] = _ANCHOR, features[:, 0]
        return inputs
