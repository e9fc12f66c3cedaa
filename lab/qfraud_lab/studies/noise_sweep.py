"""Scoring a paper preset's rows again, under noise or with shots."""

from functools import cached_property
from typing import Any

import numpy as np

from qfraud.backends import BackendChoice, make_backend
from qfraud.circuits import Circuit, Gate, Readout, feature
from qfraud.core.arrays import Floats
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.spec import model_spec
from qfraud.report.style import Figure
from qfraud.statistics.queries import Split
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Measurements, label
from qfraud_lab.studies.training import Snapshot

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
    """Scores one split of all banks' rows, for a model whose score is the chance of reading 1."""

    def __init__(self, run: Snapshot, split: Split) -> None:
        self._run, self.split, self.seed = run, split, run.banks.settings.seed
        self.fraud_rate = run.banks.trial.fraud_rate(split)
        self.inputs, self.labels = run.inputs(split)

    def scores(self, noise: str | None, place: str, shots: int | None = None) -> Floats:
        if place == EACH_GATE:
            return self._on(BackendChoice(noise=noise, shots=shots))
        assert shots is None  # how they scatter the score depends on the model
        # A channel on the measured qubit maps the chance of reading 1 linearly.
        channel = make_backend(BackendChoice(noise=noise)).compile(_ONE_CHANNEL)
        from_zero, from_one = 1 - channel.run([], [[0.0], [np.pi]])[:, 0]
        return np.asarray((from_zero + (from_one - from_zero) * self._ideal).clip(0, 1))

    def histogram(self, noise: str | None, place: str, shots: int | None = None) -> ScoreHistogram:
        # Noise can leave all scores equal, and then rounding errors must not rank the rows.
        scores = self.scores(noise, place, shots).round(10)
        return ScoreHistogram.of(scores, self.labels, self.fraud_rate)

    @cached_property
    def _ideal(self) -> Floats:
        return self._on(BackendChoice())

    def _on(self, choice: BackendChoice) -> Floats:
        backend, plan = make_backend(choice), self._run.plan
        backend.reseed(self.seed, self.split, str(choice))
        return model_spec(plan.model).network(plan, backend).scores(self._run.weights, self.inputs)


def noise_curves(
    table: Measurements, along: str, metric: str, place: str, detail: str = "", **layout: Any
) -> Figure:
    """A line for each channel, with the noise in one `place`. The `detail` goes in the title."""
    title, table = f"{label(metric)}: {detail}noise {place}", table.where(noise=place)
    return charts.curves(title, table, along, metric, "channel", yaxis=charts.UNIT_AXIS, **layout)
