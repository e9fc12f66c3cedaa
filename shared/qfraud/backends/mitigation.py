"""Error mitigation that works on any backend: zero-noise extrapolation, and pruning."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qfraud.backends.program import Backend, BackendLayer, Program, Pullback
from qfraud.circuits import Circuit
from qfraud.circuits.rewriting import prune
from qfraud.core.arrays import Floats


def extrapolation_factors(scales: Sequence[int]) -> Floats:
    """Richardson's: values at these noise scales, so weighted, give their polynomial at 0."""
    return np.array([math.prod(s / (s - own) for s in scales if s != own) for own in scales], float)


def extrapolate(scales: Sequence[int], values: Sequence[Floats] | Floats) -> Floats:
    return np.tensordot(extrapolation_factors(scales), np.asarray(values), 1)


class ExtrapolatingBackend(BackendLayer):
    def compile(self, circuit: Circuit) -> Program:
        return _Extrapolated(circuit, self.inner)


class _Extrapolated(Program):
    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        super().__init__(circuit)
        self._scales = backend.choice.noise_scales
        self._programs = [backend.compile_folded(circuit, scale) for scale in self._scales]

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return extrapolate(self._scales, [p._run(weights, inputs) for p in self._programs])

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        runs = [program._differentiate(weights, inputs, wrt_inputs) for program in self._programs]

        def pullback(grad_values: Floats) -> tuple[Floats, Floats | None]:
            grad_weights, by_rows = zip(*(own(grad_values) for _, own in runs), strict=True)
            input_gradient = extrapolate(self._scales, by_rows) if wrt_inputs else None
            return extrapolate(self._scales, grad_weights), input_gradient

        return extrapolate(self._scales, [values for values, _ in runs]), pullback


class PruningBackend(BackendLayer):
    def compile(self, circuit: Circuit) -> Program:
        return _Pruned(circuit, self.inner)


class _Pruned(Program):
    """Training keeps every gate: a pruned one would have no gradient, and could never return."""

    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        super().__init__(circuit)
        self._below = backend.choice.prune
        self._compile = lru_cache(maxsize=2)(backend.compile)

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        pruned = prune(self.circuit, weights, self._below)
        return self._compile(pruned)._run(weights[: pruned.weight_count], inputs)

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        return self._compile(self.circuit)._differentiate(weights, inputs, wrt_inputs)
