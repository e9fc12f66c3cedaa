"""The local training loop, which clients and estimators both run."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import QFraudError
from qfraud.core.jit import kernel
from qfraud.federation.messages import Update
from qfraud.federation.sampling import HARD_ROWS, HardRows, RowPool, with_hard_rows
from qfraud.model_api.network import Inputs, Network

_BOTH_CLASSES = 0.8


class Trainer:
    """AdamW on a network. Its `state` carries over from round to round."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._proximal_mu, self._anchor = 0.0, np.empty(0)
        self._hyper = network.plan.hyperparameters
        if network.rows_per_round is not None:
            self._hyper = self._hyper.changed(local_steps=1, batch_size=network.rows_per_round)
        self._rates, decays = network.multipliers()
        self._decays = self._hyper.weight_decay * decays
        # The steps taken, then the running means of the gradient and of its square.
        # With `stall_decay`, then the running mean of the rounds' losses, and the stalls so far.
        # With a `hard_fraction`, then the hard rows.
        ends = np.cumsum([1 + 2 * network.blocks.size, 2 * self._hyper.stall_decay])
        self.state = np.zeros(ends[-1] + HARD_ROWS * bool(self._hyper.hard_fraction))
        self._adam, self._stalls, hard = np.split(self.state, ends)
        self._hard = HardRows(hard)

    def step(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Floats,
        row_weights: Floats,
        rate: float,
        rng: np.random.Generator,
    ) -> float:
        """Update `weights` in place from one batch, and return the batch's loss before that."""
        loss, gradient = self.network.loss_and_gradient(weights, inputs, labels, row_weights, rng)
        self.descend(weights, gradient, rate)
        return loss

    def anchor(self, weights: Floats, proximal_mu: float) -> None:
        """Add FedProx's term to the loss: μ / 2 times the squared distance to `weights`."""
        self._proximal_mu, self._anchor = proximal_mu, weights

    def descend(self, weights: Floats, gradient: Floats, rate: float) -> None:
        if gradient.shape != weights.shape:  # the compiled step checks no bounds
            raise QFraudError(f"the gradient has the shape {gradient.shape}, not {weights.shape}")
        if self._proximal_mu:
            gradient = gradient + self._proximal_mu * (weights - self._anchor)
        if not (self._hyper.tolerance and np.linalg.norm(gradient) < self._hyper.tolerance):
            epsilon = self._hyper.adam_epsilon
            _adamw(weights, gradient, self._adam, rate, self._rates, self._decays, epsilon)

    def rate(self, number: int) -> float:
        """The learning rate in round `number`."""
        rate = self._hyper.rate(number)
        return rate / math.sqrt(1 + self._stalls[1]) if self._hyper.stall_decay else rate

    def round(
        self,
        weights: Floats,
        inputs: Inputs,
        labels: NDArray[Any],
        number: int,
        rng: np.random.Generator,
        by_time: Integers | None = None,
        counted: Floats | None = None,
    ) -> Update:
        """Round `number`, from 1, on one bank's rows. Batches are drawn with replacement.

        `by_time` lists the rows from the earliest, so that later ones can be drawn more often.
        The aggregation weight goes by the `counted` rows of each class, if they are given.
        """
        hyper = self._hyper
        order = np.arange(len(labels)) if by_time is None else by_time
        recency = 0.0 if by_time is None else hyper.recency
        legitimate = order[labels[order] == 0]
        frauds = order[labels[order] == 1] if hyper.fraud_fraction else legitimate[:0]
        rows = len(legitimate) + len(frauds)
        if rows == 0:
            return Update(weights, 0.0, 0.0)

        batch_labels, row_weights = self._batch_make_up(len(legitimate), len(frauds))
        fraud_places = int(batch_labels.sum())
        steps = hyper.local_steps or math.ceil(rows / hyper.batch_size)
        pool, places = RowPool(legitimate, recency), hyper.batch_size - fraud_places
        drawn, row_weights = pool.draw((steps, places), rng), np.tile(row_weights, (steps, 1))
        if hyper.hard_fraction and places:
            hard = self._hard.search(
                pool, number, drawn.size, lambda rows: self.network.scores(weights, inputs[rows])
            )
            chances = pool.chances(len(labels))
            drawn, importance = with_hard_rows(drawn, chances, *hard, hyper.hard_fraction, rng)
            row_weights[:, :places] *= importance
        batches = np.hstack([drawn, RowPool(frauds, recency).draw((steps, fraud_places), rng)])
        weights, loss, rate = weights.copy(), 0.0, self.rate(number)
        self.network.begin_round()
        for batch, of_rows in zip(batches, row_weights, strict=True):
            loss += self.step(weights, inputs[batch], batch_labels, of_rows, rate, rng)
        if hyper.stall_decay:
            self._note_stall(loss / steps)
        classes = (len(legitimate), len(frauds)) if counted is None else counted.tolist()
        return Update(weights, self._aggregation_weight(*classes), loss / steps)

    def _aggregation_weight(self, legitimate: float, frauds: float) -> float:
        """By classes, a bank at the usual fraud rate counts by its rows, and a lopsided one less.

        It takes both classes to learn where they differ, and Adam hides from the average how little
        of one class a bank had.
        """
        hyper = self._hyper
        if hyper.weighting == "equal":
            return 1.0
        if not hyper.fraud_fraction:
            return float(legitimate)
        if hyper.weighting == "rows":
            return float(legitimate + frauds)
        worth = frauds / hyper.fraud_odds  # in legitimate rows
        geometric_mean, mean = math.sqrt(legitimate * worth), (legitimate + worth) / 2
        return _BOTH_CLASSES * geometric_mean + (1 - _BOTH_CLASSES) * mean

    def _note_stall(self, loss: float) -> None:
        """A round stalls if its loss is no lower than those of the last few."""
        usual, stalls = self._stalls
        self._stalls[:] = (usual + loss) / 2 if usual else loss, stalls + (0 < usual <= loss)

    def _batch_make_up(self, legitimate: int, frauds: int) -> tuple[Floats, Floats]:
        """Each place's label and weight in the loss. Fraud is over-sampled, then weighted back."""
        hyper, size = self._hyper, self._hyper.batch_size
        if legitimate and frauds:
            fraud_places = min(max(round(hyper.fraud_fraction * size), 1), size - 1)
        else:
            fraud_places = size if frauds else 0
        labels = (np.arange(size) >= size - fraud_places).astype(np.float64)
        row_weights = np.ones(size)
        if hyper.fraud_weight is not None and legitimate and frauds:
            row_weights[labels == 0] = legitimate / (size - fraud_places)
            row_weights[labels == 1] = hyper.fraud_weight * frauds / fraud_places
        return labels, row_weights / row_weights.sum()


@kernel
def _adamw(
    weights: Floats,
    gradient: Floats,
    state: Floats,
    rate: float,
    rates: Floats,
    decays: Floats,
    epsilon: float,
) -> None:
    state[0] += 1
    means, squares = state[1 : 1 + len(weights)], state[1 + len(weights) :]
    mean_gain, square_gain = 1 / (1 - 0.9 ** state[0]), 1 / (1 - 0.999 ** state[0])
    for i in range(len(weights)):
        means[i] = 0.9 * means[i] + 0.1 * gradient[i]
        squares[i] = 0.999 * squares[i] + 0.001 * gradient[i] * gradient[i]
        step = mean_gain * means[i] / (math.sqrt(square_gain * squares[i]) + epsilon)
        weights[i] -= rate * rates[i] * (step + decays[i] * weights[i])
