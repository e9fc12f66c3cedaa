"""Shots on any simulator: each row's counts are drawn from its exact probabilities."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qfraud.backends.outcomes import outcome_probabilities, with_parity_readouts
from qfraud.backends.program import Backend, BackendLayer, Differentiated, Gradients, Program
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats

# Past this many measured wires, each readout is sampled separately.
_MAX_JOINT_WIRES = 6


def shot_variances(circuit: Circuit, values: Floats) -> Floats:
    """Each readout's variance in one shot, whose result is either 1 or `_lowest`."""
    return np.asarray(np.maximum((1 - values) * (values - _lowest(circuit)), 0))


def _lowest(circuit: Circuit) -> Floats:
    return np.array([-1.0 if readout.kind == "z" else 0.0 for readout in circuit.readouts])


class SamplingBackend(BackendLayer):
    """Adds the noise of `choice.shots` shots to the values and gradients of a simulator."""

    def compile(self, circuit: Circuit) -> Program:
        return _Sampled(circuit, self.inner.compile, self.base)

    def compile_folded(self, circuit: Circuit, scale: int) -> Program:
        return _Sampled(circuit, partial(self.inner.compile_folded, scale=scale), self.base)


class _Sampled(Program):
    def __init__(
        self, circuit: Circuit, build: Callable[[Circuit], Program], base: Backend
    ) -> None:
        super().__init__(circuit)
        self._exact, self._base, self._shots = build(circuit), base, base.choice.shots or 1
        self._joint = None
        if len(circuit.readouts) > 1 and len(circuit.measured_wires) <= _MAX_JOINT_WIRES:
            self._joint = build(with_parity_readouts(circuit, circuit.measured_wires))
        # The sum of squared scales of the gates that read each weight and each input.
        self._weight_gain = np.zeros(circuit.weight_count)
        self._input_gain = np.zeros(circuit.input_count)
        for gate in circuit.gates:
            if gate.angle is not None and gate.angle.source != "fixed":
                gains = self._input_gain if gate.reads_input else self._weight_gain
                gains[gate.angle.index] += gate.angle.scale**2

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        if self._joint is None:
            return self._sample_each(self._exact._run(weights, inputs))
        probabilities = outcome_probabilities(self._joint._run(weights, inputs))
        counts = self._base.rng.multinomial(self._shots, probabilities)
        return np.asarray(counts @ self.circuit.outcome_values().T / self._shots)

    def _sample_each(self, exact: Floats) -> Floats:
        lowest = _lowest(self.circuit)
        ones = self._base.rng.binomial(self._shots, np.clip((exact - lowest) / (1 - lowest), 0, 1))
        return np.asarray(lowest + (1 - lowest) * ones / self._shots)

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        exact, exact_pullback = self._exact._differentiate(weights, inputs, wrt_inputs)

        # The parameter-shift rule halves the difference of two sampled values. Its error is drawn
        # here as a Gaussian, from each row's variance at the unshifted angles.
        def pullback(grad_values: Floats) -> Gradients:
            grad_weights, grad_inputs = exact_pullback(grad_values)
            spread = (grad_values**2 * shot_variances(self.circuit, exact)).sum(axis=1)
            variances, rng = spread / (2 * self._shots), self._base.rng
            grad_weights = rng.normal(grad_weights, np.sqrt(variances.sum() * self._weight_gain))
            if grad_inputs is not None:
                deviations = np.sqrt(np.outer(variances, self._input_gain))
                grad_inputs = rng.normal(grad_inputs, deviations)
            return grad_weights, grad_inputs

        sampled = self._sample_each(exact) if self._joint is None else self._run(weights, inputs)
        return sampled, pullback
