"""What every backend makes of a circuit."""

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

# From the loss's gradient by each value, to its gradients by the weights and by the inputs.
Pullback = Callable[[Floats], tuple[Floats, Floats | None]]


class Program(ABC):
    """One circuit, ready to run. Values have the shape (rows, readouts)."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def run(self, weights: ArrayLike, inputs: ArrayLike) -> Floats:
        return self._run(*self._checked(weights, inputs))

    def differentiate(
        self, weights: ArrayLike, inputs: ArrayLike, *, wrt_inputs: bool = False
    ) -> tuple[Floats, Pullback]:
        """The values, and their pullback, whose second result is None unless `wrt_inputs`."""
        return self._differentiate(*self._checked(weights, inputs), wrt_inputs)

    def row_gradients(self, weights: Floats, inputs: Floats, grad_values: Floats) -> Floats:
        """Each row's own gradient by the weights, (rows, weights), by the parameter-shift rule.

        On a folded circuit, two shifted folds give ∂M/∂θ, and so that weight's slope in every row.
        """
        uses = [gate for gate in self.circuit.gates if gate.angle and gate.angle.source == "weight"]
        plain = all(g.angle and abs(g.angle.scale) == 1 and g.name[0] != "C" for g in uses)
        if not plain or len(uses) > len(weights):
            raise InputError("each weight must be the angle of one plain rotation")
        gradients = np.empty((len(weights), len(inputs)))
        for slopes, shift in zip(gradients, np.eye(len(weights)) * np.pi / 2, strict=True):
            change = self.run(weights + shift, inputs) - self.run(weights - shift, inputs)
            slopes[:] = np.einsum("bk,bk->b", change, grad_values) / 2
        return gradients.T

    @abstractmethod
    def _run(self, weights: Floats, inputs: Floats) -> Floats: ...

    @abstractmethod
    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]: ...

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
    """A way to run circuits."""

    rng: np.random.Generator  # of `base`, for shot noise

    def __init__(self, choice: BackendChoice) -> None:
        self.choice = choice
        self.reseed(0)

    @property
    def ideal(self) -> bool:
        """False if there is noise or there are shots: models then measure as on hardware."""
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
        """The circuit with each noisy gate run `scale` times: forwards, back, forwards…"""
        return self.compile(fold_gates(circuit, scale, self.choice.noise_after == "every"))


class BackendLayer(Backend):
    """A backend that adds something to another."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        super().__init__(inner.choice)

    @property
    def ideal(self) -> bool:
        return self.inner.ideal

    @property
    def base(self) -> Backend:
        return self.inner.base
