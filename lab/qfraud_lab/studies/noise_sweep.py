"""Scoring a paper preset's rows again, under noise or with shots."""

from functools import cached_property

import numpy as np

from qfraud.backends import BackendChoice, make_backend
from qfraud.circuits import Circuit, Gate, Readout, feature
from qfraud.core.arrays import Floats
from qfraud.core.seeds import stream
from qfraud.federation.messages import RunConfig
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Split
from qfraud_lab.studies.training import PlainFederation

ONCE, EACH_GATE = PLACES = ("once", "after each gate")
WHERE_NOISE_ACTS = (
    "The model is trained without noise, and scores under a channel of probability p, in "
    "PennyLane's convention. The paper does not say where it acts, so two places are tried: 'once' "
    "on each qubit when the trained gates are done, and 'after each gate' on two or more wires, on "
    "each of them. The second is the nearer to hardware."
)
# One qubit, and a gate that does nothing to it but call up the channel.
_ONE_CHANNEL = Circuit(
    2, (Gate("RY", (0,), feature(0)), Gate("CZ", (0, 1))), (Readout("zeros", (0,)),)
)


def probabilities(points: int | None) -> list[float]:
    return [round(p, 6) for p in np.linspace(0, 1, points or 11).tolist()]


class Rescorer:
    """A model, and one part of all banks' rows."""

    def __init__(self, banks: PlainFederation, plan: Plan, weights: Floats, part: Split) -> None:
        self._plan, self._weights, self._part = plan, weights, part
        self._seed, self.fraud_rate = banks.settings.seed, banks.fraud_rate(part)
        self.inputs, self.labels = banks.inputs(RunConfig(banks.settings, plan), part)

    def scores(self, noise: str | None, place: str, shots: int | None = None) -> Floats:
        if place == EACH_GATE:
            return self._on(BackendChoice(noise=noise, shots=shots))
        # Either paper's score is the chance that one qubit reads 1, which a channel maps linearly.
        channel = make_backend(BackendChoice(noise=noise)).compile(_ONE_CHANNEL)
        from_zero, from_one = 1 - channel.run([], [[0.0], [np.pi]])[:, 0]
        scores: Floats = (from_zero + (from_one - from_zero) * self._ideal).clip(0, 1)
        if shots is None:
            return scores
        assert self._plan.model == "qae"  # its SWAP test reads 1 with the chance (1 - F)/2
        ones = stream(self._seed, self._part, str(noise), shots).binomial(shots, scores / 2)
        return np.minimum(2 * ones / shots, 1.0)

    def histogram(self, noise: str | None, place: str, shots: int | None = None) -> ScoreHistogram:
        # Noise can leave all scores equal, and then rounding errors must not rank the rows.
        scores = self.scores(noise, place, shots).round(10)
        return ScoreHistogram.of(scores, self.labels, self.fraud_rate)

    @cached_property
    def _ideal(self) -> Floats:
        return self._on(BackendChoice())

    def _on(self, choice: BackendChoice) -> Floats:
        backend = make_backend(choice)
        backend.reseed(self._seed, self._part, str(choice))
        network = model_spec(self._plan.model).network(self._plan, backend)
        return network.scores(self._weights, self.inputs)
