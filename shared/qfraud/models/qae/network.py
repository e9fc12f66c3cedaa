"""FiD-QAE's arithmetic."""

import numpy as np

from qfraud.backends.program import Program
from qfraud.core.arrays import Floats
from qfraud.features.derivations import Batch
from qfraud.model_api.network import Blocks, CircuitNetwork, clip_factors
from qfraud.model_api.plan import Plan
from qfraud.models.qae.architecture import QaeArchitecture

_ANCHOR = 10.0


class QaeNetwork(CircuitNetwork):
    """The features are the amplitudes, and the loss is the score."""

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        return np.clip(1 - self.program.run(weights, inputs)[:, 0], 0, 1)

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        fidelities, pullback = self.program.differentiate(weights, inputs)
        return float(row_weights @ (1 - fidelities[:, 0])), -pullback(row_weights[:, None])[0]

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

    def __init__(self, plan: Plan, blocks: Blocks, program: Program) -> None:
        super().__init__(plan, blocks, program)
        self._gains = np.array([feature.gain for feature in plan.features])
        # The last features go where the trash qubits are all 0; the others, where they are not.
        places = np.arange(1, 1 << plan.architecture.qubits)
        kept = places % (1 << QaeArchitecture.of(plan).trash_qubits) == 0
        self._places = np.append(places[~kept][: len(plan.features) - kept.sum()], places[kept])

    def prepare(self, batch: Batch) -> Floats:
        inputs = np.zeros((len(batch.values), self.circuit.input_count))
        inputs[:, 0] = _ANCHOR
        inputs[:, self._places] = self._gains * np.arcsinh(np.nan_to_num(batch.values))
        return inputs
