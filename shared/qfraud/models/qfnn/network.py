"""QFNN-FFD's arithmetic.

The few classical layers are differentiated by hand: torch's bookkeeping for a step would take
longer than the whole circuit. The tests check them against torch.
"""

import numpy as np

from qfraud.backends.program import Program
from qfraud.core.arrays import Floats, chunks
from qfraud.features.derivations import Batch
from qfraud.metrics.histogram import sigmoid
from qfraud.model_api.network import Blocks, CircuitNetwork, clip_factors
from qfraud.model_api.plan import Plan
from qfraud.models.qfnn.architecture import QfnnArchitecture
from qfraud.models.qfnn.piecewise_linear import PiecewiseLinear

_MULTIPLIERS = {"circuit": 10.0, "readout": 10.0, "readout_bias": 10.0}
_HIDDEN_MULTIPLIERS = {"circuit": 3.0, "readout": 3.0, "readout_bias": 3.0}
_OFFSETS = np.linspace(-6, 6, 49)
_SCORING_ROWS = 2048


class PaperQfnnNetwork(CircuitNetwork):
    """The features are the angles, the score is (1 - ⟨Z₀⟩)/2, and the loss its squared error."""

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        return np.clip(0.5 - 0.5 * self.program.run(weights, inputs)[:, 0], 0, 1)

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        values, pullback = self.program.differentiate(weights, inputs)
        errors = 0.5 - 0.5 * values[:, 0] - labels
        weighted = row_weights * errors
        return float(weighted @ errors), -pullback(weighted[:, None])[0]

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        grad_values = labels - self.scores(weights, inputs)
        gradients = self.program.row_gradients(weights, inputs, grad_values[:, None])
        return clip_factors(bound, gradients) @ gradients


class HybridQfnnNetwork(CircuitNetwork):
    """Piecewise-linear encoding, perhaps a hidden layer, the circuit, and a logistic readout."""

    def __init__(self, plan: Plan, blocks: Blocks, program: Program) -> None:
        super().__init__(plan, blocks, program)
        self._encoding = PiecewiseLinear(plan.features)
        self._architecture = QfnnArchitecture.of(plan)
        self._has_hidden_layer = self._architecture.hidden_units > 0
        self._local_offset: float | None = 0.0

    def prepare(self, batch: Batch) -> Floats:
        return self._encoding.positions(batch.values)

    def circuit_inputs(self, weights: Floats, inputs: Floats) -> Floats:
        """What the front end hands to the circuit."""
        block = self.blocks.split(weights)
        angles = np.empty((len(inputs), self._architecture.qubits))
        for rows in chunks(len(inputs), _SCORING_ROWS):
            sums = self._encoding.apply(block["ramps"], inputs[rows])
            sums += block["ramp_bias"]
            if self._has_hidden_layer:
                np.maximum(sums, self._architecture.hidden_slope * sums, out=sums)
                sums = sums @ block["mix"] + block["mix_bias"]
            angles[rows] = sums
        return angles

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        block = self.blocks.split(weights)
        values = self.program.run(block["circuit"], self.circuit_inputs(weights, inputs))
        logits = values @ block["readout"] + (
            block["readout_bias"] + self.plan.hyperparameters.logit_offset
        )
        return sigmoid(logits)

    def begin_round(self) -> None:
        self._local_offset = None if self.plan.hyperparameters.local_offset else 0.0

    def _offset(self, logits: Floats, labels: Floats, row_weights: Floats) -> float:
        """A bank with an unusual fraud rate would spend its steps on shifting every score.

        Most of the shift that a round's first batch asks for becomes an offset, which never leaves
        the bank. The rest stays in the loss, so features that explain a bank's rate are learned.
        """
        if self._local_offset is None:
            means = sigmoid(logits + _OFFSETS[:, None]) @ row_weights
            shift = float(np.interp(row_weights @ labels, means, _OFFSETS))
            self._local_offset = self.plan.hyperparameters.local_offset * shift
        return self._local_offset

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        block, grads = self.blocks.split(weights), {}
        angles = sums = self._encoding.apply(block["ramps"], inputs) + block["ramp_bias"]
        if self._has_hidden_layer:
            below, dropout = self._architecture.hidden_slope, self._architecture.dropout
            kept = rng.random(sums.shape, np.float32) >= dropout
            slopes = (below + (1 - below) * (sums > 0)) * (kept / (1 - dropout))
            hidden = sums * slopes
            angles = hidden @ block["mix"] + block["mix_bias"]
        values, pullback = self.program.differentiate(block["circuit"], angles, wrt_inputs=True)
        logits = values @ block["readout"] + block["readout_bias"]
        logits += self._offset(logits, labels, row_weights)
        loss = row_weights @ (np.logaddexp(0, logits) - labels * logits)

        grad_logits = row_weights * (sigmoid(logits) - labels)
        grads["readout"], grads["readout_bias"] = grad_logits @ values, grad_logits.sum()
        grads["circuit"], grad_sums = pullback(grad_logits[:, None] * block["readout"])
        assert grad_sums is not None
        if self._has_hidden_layer:
            grads["mix"], grads["mix_bias"] = hidden.T @ grad_sums, grad_sums.sum(axis=0)
            grad_sums = (grad_sums @ block["mix"].T) * slopes
        grads["ramp_bias"] = grad_sums.sum(axis=0)
        grads["ramps"] = self._encoding.gradient(inputs, grad_sums)
        return float(loss), self.blocks.join(grads)

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        if self._has_hidden_layer:
            return super().clipped_gradient(weights, inputs, labels, bound)
        block, angles = self.blocks.split(weights), self.circuit_inputs(weights, inputs)
        values, pullback = self.program.differentiate(block["circuit"], angles, wrt_inputs=True)
        errors = (sigmoid(values @ block["readout"] + block["readout_bias"]) - labels)[:, None]
        grad_values = errors * block["readout"]
        _, grad_angles = pullback(grad_values)
        assert grad_angles is not None
        rows = {
            "circuit": self.program.row_gradients(block["circuit"], angles, grad_values),
            "readout": errors * values,
            "readout_bias": errors,
            "ramp_bias": grad_angles,
        }
        # A row's gradient of the encoding is an outer product, so its factors' lengths multiply.
        grad_encoding = grad_angles * self._encoding.lengths(inputs)[:, None]
        factors = clip_factors(bound, grad_encoding, *rows.values())
        grads = {name: factors @ per_row for name, per_row in rows.items()}
        grads["ramps"] = self._encoding.gradient(inputs, grad_angles * factors[:, None])
        return self.blocks.join(grads)

    def multipliers(self) -> tuple[Floats, Floats]:
        rates, decays = super().multipliers()
        multipliers = _HIDDEN_MULTIPLIERS if self._has_hidden_layer else _MULTIPLIERS
        multipliers = multipliers | {"mix": self._architecture.mix_rate}
        if self.plan.hyperparameters.clip_norm:
            multipliers = {}  # noise would spin the circuit
        for name, block in self.blocks.split(rates).items():
            block[:] = multipliers.get(name, 1)
            if name == "ramps" and self._has_hidden_layer:
                block[:] = self._encoding.multipliers()[:, None]
        for name, block in self.blocks.split(decays).items():
            block[:] = name in ("ramps", "mix")
        return rates, decays
