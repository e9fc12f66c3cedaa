"""QFNN-FFD's arithmetic.

The few classical layers are differentiated by hand: torch's bookkeeping for a step would take
longer than the whole circuit. The tests check them against torch.
"""

import numpy as np

from qfraud.arrays import Floats, tiles
from qfraud.backends.program import Program
from qfraud.models.description import Blocks
from qfraud.models.network import Network, clip_factors
from qfraud.models.plan import Plan
from qfraud.models.ramps import Ramps

FEATURE_DROPOUT, HIDDEN_DROPOUT = 0.1, 0.3  # only with a hidden layer
_QUANTUM_PACE = 10.0
_SCORING_ROWS = 8192


class PaperQfnnNetwork(Network):
    """The features are the angles, the score is (1 - ⟨Z₀⟩)/2, and the loss its squared error."""

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        return np.clip(0.5 - 0.5 * self.program.run(weights, inputs)[:, 0], 0, 1)

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        shares: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        values, pullback = self.program.differentiate(weights, inputs)
        errors = 0.5 - 0.5 * values[:, 0] - labels
        weighted = shares * errors
        return float(weighted @ errors), -pullback(weighted[:, None])[0]

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        by_values = labels - self.scores(weights, inputs)
        gradients = self.program.row_gradients(weights, inputs, by_values[:, None])
        return clip_factors(bound, gradients) @ gradients


class HybridQfnnNetwork(Network):
    """features → ramps (→ ReLU → mix) → angles → circuit → ⟨Z⟩ → logit; cross-entropy."""

    def __init__(self, plan: Plan, blocks: Blocks, program: Program) -> None:
        super().__init__(plan, blocks, program)
        self._ramps = Ramps(plan.features)
        self._has_hidden_layer = plan.recipe.hidden_units > 0

    def prepare(self, values: Floats) -> Floats:
        return self._ramps.positions(values)

    def angles(self, weights: Floats, inputs: Floats) -> Floats:
        """What the front end hands to the circuit."""
        block = self.blocks.split(weights)
        angles = np.empty((len(inputs), self.plan.recipe.qubits))
        for rows in tiles(len(inputs), _SCORING_ROWS):
            sums = self._ramps.apply(block["ramps"], inputs[rows]) + block["ramp_bias"]
            if self._has_hidden_layer:
                sums = np.maximum(sums, 0) @ block["mix"] + block["mix_bias"]
            angles[rows] = sums
        return angles

    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        block = self.blocks.split(weights)
        values = self.program.run(block["circuit"], self.angles(weights, inputs))
        logits = values @ block["readout"] + (block["readout_bias"] + self.plan.recipe.logit_offset)
        return _sigmoid(logits)

    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        shares: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        block, by = self.blocks.split(weights), {}
        gain = 1.0
        if self._has_hidden_layer:
            inputs = inputs * (rng.random(inputs.shape, np.float32) >= FEATURE_DROPOUT)
            gain = 1 / (1 - FEATURE_DROPOUT)
        angles = sums = gain * self._ramps.apply(block["ramps"], inputs) + block["ramp_bias"]
        if self._has_hidden_layer:
            kept = (sums > 0) & (rng.random(sums.shape, np.float32) >= HIDDEN_DROPOUT)
            slopes = kept / (1 - HIDDEN_DROPOUT)
            hidden = sums * slopes
            angles = hidden @ block["mix"] + block["mix_bias"]
        values, pullback = self.program.differentiate(block["circuit"], angles, by_inputs=True)
        logits = values @ block["readout"] + block["readout_bias"]
        loss = shares @ (np.logaddexp(0, logits) - labels * logits)

        by_logits = shares * (_sigmoid(logits) - labels)
        by["readout"], by["readout_bias"] = by_logits @ values, by_logits.sum()
        by["circuit"], by_sums = pullback(by_logits[:, None] * block["readout"])
        assert by_sums is not None
        if self._has_hidden_layer:
            by["mix"], by["mix_bias"] = hidden.T @ by_sums, by_sums.sum(axis=0)
            by_sums = (by_sums @ block["mix"].T) * slopes
        by["ramp_bias"] = by_sums.sum(axis=0)
        by["ramps"] = self._ramps.gradient(inputs, gain * by_sums)
        return float(loss), self.blocks.join(by)

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        if self._has_hidden_layer:
            return super().clipped_gradient(weights, inputs, labels, bound)
        block, angles = self.blocks.split(weights), self.angles(weights, inputs)
        values, pullback = self.program.differentiate(block["circuit"], angles, by_inputs=True)
        errors = (_sigmoid(values @ block["readout"] + block["readout_bias"]) - labels)[:, None]
        by_values = errors * block["readout"]
        _, by_angles = pullback(by_values)
        assert by_angles is not None
        rows = {
            "circuit": self.program.row_gradients(block["circuit"], angles, by_values),
            "readout": errors * values,
            "readout_bias": errors,
            "ramp_bias": by_angles,
        }
        # A row's gradient by the ramps is an outer product, whose length is its factors' product.
        by_ramps = by_angles * self._ramps.lengths(inputs)[:, None]
        factors = clip_factors(bound, by_ramps, *rows.values())
        by = {name: factors @ own for name, own in rows.items()}
        by["ramps"] = self._ramps.gradient(inputs, by_angles * factors[:, None])
        return self.blocks.join(by)

    def pace(self) -> tuple[Floats, Floats]:
        rates, decays = super().pace()
        quantum_pace = 1 if self.plan.recipe.clip_norm else _QUANTUM_PACE  # noise would spin them
        for name, block in self.blocks.split(rates).items():
            block[:] = quantum_pace if name.startswith(("circuit", "readout")) else 1
        for name, block in self.blocks.split(decays).items():
            block[:] = name in ("ramps", "mix")
        return rates, decays


def _sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-np.maximum(logits, -700)))
    return probabilities
