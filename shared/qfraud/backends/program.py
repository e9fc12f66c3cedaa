"""The interfaces that every backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from qfraud.backends.choice import BackendChoice
from qfraud.circuits import Circuit
from qfraud.circuits.rewriting import fold_gates
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.seeds import stream

Gradients = tuple[Floats, Floats | None]  # with respect to the weights and to the inputs
Pullback = Callable[[Floats], Gradients]  # takes the gradient with respect to the values
Differentiated = tuple[Floats, Pullback]


class Program(ABC):
    """A `circuit` compiled for one backend.

    It maps weights, (weight_count,), and inputs, (rows, input_count), to values, (rows, readouts).
    A subclass implements `_run` and `_differentiate`, which get checked float64 arrays.
    """

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def run(self, weights: ArrayLike, inputs: ArrayLike) -> Floats:
        return self._run(*self._checked(weights, inputs))

    def differentiate(
        self, weights: ArrayLike, inputs: ArrayLike, *, wrt_inputs: bool = False
    ) -> Differentiated:
        """The values and their pullback. The gradient of the inputs is None unless `wrt_inputs`."""
        return self._differentiate(*self._checked(weights, inputs), wrt_inputs)

    def row_gradients(self, weights: Floats, inputs: Floats, grad_values: Floats) -> Floats:
        """Each row's gradient of the weights, (rows, weights), by the parameter-shift rule.

        With readout matrices, a weight costs two passes through the gates for the whole batch.
        """
        uses = [gate for gate in self.circuit.gates if gate.angle and gate.angle.source == "weight"]
        plain = all(g.angle and abs(g.angle.scale) == 1 and g.name[0] != "C" for g in uses)
        if not plain or len(uses) > len(weights):
            raise InputError("each weight must be the angle of one plain rotation")
        gradients = np.empty((len(weights), len(inputs)))
        for gradient, shift in zip(gradients, np.eye(len(weights)) * np.pi / 2, strict=True):
            change = self.run(weights + shift, inputs) - self.run(weights - shift, inputs)
            gradient[:] = np.einsum("bk,bk->b", change, grad_values) / 2
        return gradients.T

    @abstractmethod
    def _run(self, weights: Floats, inputs: Floats) -> Floats: ...

    @abstractmethod
    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> Differentiated: ...

    def _checked(self, weights: ArrayLike, inputs: ArrayLike) -> tuple[Floats, Floats]:
        # Compiled kernels check no bounds, so nothing reaches them unchecked.
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        inputs = np.ascontiguousarray(inputs, dtype=np.float64)
        weight_count, input_count = self.circuit.weight_count, self.circuit.input_count
        if weights.shape != (weight_count,):
            raise InputError(f"the circuit takes {weight_count} weights, not {weights.shape}")
        if inputs.shape[1:] != (input_count,):
            raise InputError(f"the circuit takes (rows, {input_count}) inputs, not {inputs.shape}")
        return weights, inputs


class Backend(ABC):
    """A simulator or device that runs circuits, with the settings in `choice`.

    To add one, implement `compile` to return a `Program`, and name the class in `BACKENDS`.
    `make_backend` adds shots, ZNE and pruning on top of it.
    """

    rng: np.random.Generator  # draws the shot noise; only `base` has one

    def __init__(self, choice: BackendChoice) -> None:
        self.choice = choice
        self.reseed(0)

    @property
    def ideal(self) -> bool:
        """Whether values are exact: no noise and no shots. If not, measure as on hardware."""
        return not (self.choice.is_noisy or self.choice.shots)

    @property
    def base(self) -> "Backend":
        """The backend that runs the gates."""
        return self

    def reseed(self, seed: int, *purpose: str | int) -> None:
        """From here on, shot noise depends on these arguments and not on earlier calls."""
        self.base.rng = stream(seed, "shots", self.choice.shot_seed, *purpose)

    @abstractmethod
    def compile(self, circuit: Circuit) -> Program: ...

    def compile_folded(self, circuit: Circuit, scale: int) -> Program:
        """Compile for ZNE, with each noisy gate run `scale` times: G G† G…"""
        return self.compile(fold_gates(circuit, scale, self.choice.noise_after == "every"))


class BackendLayer(Backend):
    """A backend that wraps `inner` to add one thing, such as shots or error mitigation.

    A subclass implements `compile`, and returns a program that calls those of `inner`.
    """

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        super().__init__(inner.choice)

    @property
    def ideal(self) -> bool:
        return self.inner.ideal

    @property
    def base(self) -> Backend:
        return self.inner.base
