"""Error mitigation that works on any backend: zero-noise extrapolation, and pruning."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qfraud.backends.program import Backend, BackendLayer, Differentiated, Gradients, Program
from qfraud.circuits import Circuit
from qfraud.circuits.rewriting import prune
from qfraud.core.arrays import Floats


def extrapolation_factors(scales: Sequence[int]) -> Floats:
    """Richardson's weights, which extrapolate values at these noise scales to zero noise."""
    return np.array([math.prod(s / (s - at) for s in scales if s != at) for at in scales], float)


def extrapolate(scales: Sequence[int], values: Sequence[Floats] | Floats) -> Floats:
    return np.tensordot(extrapolation_factors(scales), np.asarray(values), 1)


class ExtrapolatingBackend(BackendLayer):
    """Zero-noise extrapolation: runs the circuit folded to each of `choice.noise_scales`."""

    def compile(self, circuit: Circuit) -> Program:
        return _Extrapolated(circuit, self.inner)


class _Extrapolated(Program):
    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        super().__init__(circuit)
        self._scales = backend.choice.noise_scales
        self._programs = [backend.compile_folded(circuit, scale) for scale in self._scales]

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return extrapolate(self._scales, [p._run(weights, inputs) for p in self._programs])

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        runs = [program._differentiate(weights, inputs, wrt_inputs) for program in self._programs]

        def pullback(grad_values: Floats) -> Gradients:
            weight_grads, input_grads = zip(*(pull(grad_values) for _, pull in runs), strict=True)
            grad_inputs = extrapolate(self._scales, input_grads) if wrt_inputs else None
            return extrapolate(self._scales, weight_grads), grad_inputs

        return extrapolate(self._scales, [values for values, _ in runs]), pullback


class PruningBackend(BackendLayer):
    """Scores without the trained rotations that are smaller than `choice.prune`.

    Training keeps every gate, because a pruned one would have no gradient and could never return.
    """

    def compile(self, circuit: Circuit) -> Program:
        return _Pruned(circuit, self.inner)


class _Pruned(Program):
    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        super().__init__(circuit)
        self._below = backend.choice.prune
        self._compile = lru_cache(maxsize=2)(backend.compile)

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        pruned = prune(self.circuit, weights, self._below)
        return self._compile(pruned)._run(weights[: pruned.weight_count], inputs)

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        return self._compile(self.circuit)._differentiate(weights, inputs, wrt_inputs)
