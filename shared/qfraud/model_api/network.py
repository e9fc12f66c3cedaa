"""The part of a model that computes: scores, and the gradient of its loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from qfraud.backends.program import Program
from qfraud.circuits.gates import Circuit
from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import NumbersError
from qfraud.features.derivations import Batch
from qfraud.model_api.plan import Plan


class Blocks:
    """Named arrays within one flat vector, which is what banks exchange and Adam updates."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self.size = 0
        self._slices = {}
        for name, shape in shapes.items():
            self._slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def split(self, vector: Floats) -> dict[str, Floats]:
        """Views, not copies."""
        return {name: vector[at].reshape(self.shapes[name]) for name, at in self._slices.items()}

    def join(self, blocks: Mapping[str, Floats]) -> Floats:
        """One vector from an array for each block."""
        for name, shape in self.shapes.items():
            if (given := blocks[name].shape or (1,) if name in blocks else None) != shape:
                raise QFraudError(f"the block {name!r} should have the shape {shape}, not {given}")
        return np.concatenate([blocks[name].ravel() for name in self.shapes])


class Inputs(Protocol):
    """A bank's prepared rows: an array, or something that prepares them when they are indexed."""

    def __len__(self) -> int: ...

    def __getitem__(self, chosen: Integers, /) -> Floats: ...


class Network(ABC):
    """A model's arithmetic on one flat vector of weights, which `blocks.split` gives names to.

    It implements `prepare`, `scores`, `loss_and_gradient` and `device_check`. Most models run one
    circuit, and so extend `CircuitNetwork`, which leaves them only the middle two.
    """

    rows_per_round: int | None = None  # if the backend is too slow for the hyperparameters' batches

    def __init__(self, plan: Plan, blocks: Blocks, circuit: Circuit) -> None:
        self.plan, self.blocks, self.circuit = plan, blocks, circuit

    @abstractmethod
    def prepare(self, batch: Batch) -> Floats:
        """The inputs, a line for each row: all the work that needs no weights, done once."""

    @abstractmethod
    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        """A number from 0 to 1 for each row, higher being more suspicious."""

    @abstractmethod
    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        """`row_weights @ (each row's loss)`, and its gradient, which has the shape of `weights`.

        A label is 1.0 for fraud, or 0.0. The row weights add up to 1, and are equal unless the
        hyperparameters have a `fraud_weight`. With a `hard_fraction`, they do so on average.
        """

    @abstractmethod
    def device_check(
        self, weights: Floats, inputs: Inputs | None, count: int, rng: np.random.Generator
    ) -> tuple[Circuit, Floats, Floats]:
        """For the IBM role: a circuit, its weights, and `count` real or random inputs."""

    def checked_scores(self, weights: Floats, inputs: Floats) -> Floats:
        """A score outside 0 to 1 would fall out of the histograms, and so flatter the metrics."""
        scores = self.scores(weights, inputs)
        if scores.shape != (len(inputs),) or not ((scores >= 0) & (scores <= 1)).all():
            raise NumbersError(f"{self.plan.model} must give each row one score from 0 to 1")
        return scores

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        """For `supports_dp`: the sum of the rows' unweighted gradients, each cut to `bound`.

        `Program.row_gradients` gives the circuit's piece of each, and `clip_factors` the cuts.
        """
        raise InputError(f"{self.plan.model} has no clipped_gradient, which epsilon needs")

    def multipliers(self) -> tuple[Floats, Floats]:
        """For each weight, its multipliers of the learning rate and of the weight decay."""
        return np.ones(self.blocks.size), np.zeros(self.blocks.size)

    def begin_round(self) -> None:  # noqa: B027
        """Called before a bank's first step in each round."""

    def for_evaluation(self) -> "Network":
        """The network that scores a bank's validation and test rows during a run."""
        return self


class CircuitNetwork(Network):
    """A network around one compiled circuit, `program`, whose weights are the block "circuit"."""

    def __init__(self, plan: Plan, blocks: Blocks, program: Program) -> None:
        super().__init__(plan, blocks, program.circuit)
        self.program = program

    def prepare(self, batch: Batch) -> Floats:
        """A missing value becomes 0, its feature's centre, and zeros fill the circuit's width."""
        inputs = np.zeros((len(values := batch.values), self.circuit.input_count))
        np.copyto(inputs[:, : values.shape[1]], values, where=~np.isnan(values))
        return inputs

    def circuit_inputs(self, weights: Floats, inputs: Floats) -> Floats:
        """What reaches the circuit, after any classical layers."""
        return inputs

    def device_check(
        self, weights: Floats, inputs: Inputs | None, count: int, rng: np.random.Generator
    ) -> tuple[Circuit, Floats, Floats]:
        if inputs is None:
            rows = rng.uniform(-np.pi, np.pi, (count, self.circuit.input_count))
        else:
            sample = rng.choice(len(inputs), min(count, len(inputs)), replace=False)
            rows = self.circuit_inputs(weights, inputs[sample])
        return self.circuit, self.blocks.split(weights)["circuit"], rows


def clip_factors(bound: float, *pieces: Floats) -> Floats:
    """For each row of the gradient that `pieces` make side by side, what cuts it to `bound`."""
    lengths = np.sqrt(sum(np.einsum("bi,bi->b", piece, piece) for piece in pieces))
    return np.asarray(bound / np.maximum(lengths, bound))
