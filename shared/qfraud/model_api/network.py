"""The part of a model that computes: scores, and the gradient of its loss."""

from abc import ABC, abstractmethod

import numpy as np

from qfraud.backends.program import Program
from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.graph import TransferGraph
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import Blocks


class Network(ABC):
    rows_per_round: int | None = None  # if the backend is too slow for the recipe's

    def __init__(self, plan: Plan, blocks: Blocks, program: Program) -> None:
        self.plan = plan
        self.blocks = blocks
        self.program = program

    def prepare(self, values: Floats) -> Floats:
        """The network's inputs from feature values: all the work that needs no weights.

        Here a missing value becomes 0, its feature's centre, and zeros fill the circuit's width.
        """
        inputs = np.zeros((len(values), self.program.circuit.input_count))
        np.copyto(inputs[:, : values.shape[1]], values, where=~np.isnan(values))
        return inputs

    def prepare_units(self, values: Floats, graph: TransferGraph | None, units: Integers) -> Floats:
        """As `prepare`, for rows that may be `units` of a graph."""
        return self.prepare(values)

    def judge(self) -> "Network":
        """The network that scores a bank's validation and test rows during a run."""
        return self

    @abstractmethod
    def scores(self, weights: Floats, inputs: Floats) -> Floats:
        """From 0 to 1, higher being more suspicious."""

    @abstractmethod
    def loss_and_gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        shares: Floats,
        rng: np.random.Generator,
    ) -> tuple[float, Floats]:
        """The rows' losses, summed with the weights `shares`, and its gradient by `weights`."""

    def begin_round(self) -> None:  # noqa: B027
        """Called before a bank's first step in each round."""

    def clipped_gradient(
        self, weights: Floats, inputs: Floats, labels: Floats, bound: float
    ) -> Floats:
        """The sum of the rows' gradients, each cut to a length of at most `bound`."""
        raise InputError(f"{self.plan.model} does not train under differential privacy")

    def pace(self) -> tuple[Floats, Floats]:
        """For each weight, its factors on the learning rate and on the weight decay."""
        return np.ones(self.blocks.size), np.zeros(self.blocks.size)


def clip_factors(bound: float, *pieces: Floats) -> Floats:
    """For each row of the gradient that `pieces` make side by side, what cuts it to `bound`."""
    lengths = np.sqrt(sum(np.einsum("bi,bi->b", piece, piece) for piece in pieces))
    return np.asarray(bound / np.maximum(lengths, bound))
