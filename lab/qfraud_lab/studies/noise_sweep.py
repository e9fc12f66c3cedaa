"""Scoring a trained model's rows again, under noise or with shots."""

from collections.abc import Mapping

import numpy as np

from qfraud.arrays import Floats
from qfraud.backends import BackendChoice, make_backend
from qfraud.data.extract import Extractor
from qfraud.data.rows import Rows
from qfraud.metrics import ScoreHistogram
from qfraud.models import describe
from qfraud.models.plan import Plan
from qfraud.protocol.questions import PARTS, Part
from qfraud_lab.studies.training import PlainFederation

WHERE_NOISE_ACTS = (
    "The model is trained without noise. When it scores, the channel follows each gate on two or "
    "more wires, on each of those wires, with probability p in PennyLane's convention."
)


def probabilities(points: int | None) -> list[float]:
    return [round(p, 6) for p in np.linspace(0, 1, points or 11).tolist()]


class Rescorer:
    """A model and all banks' validation and test rows, ready for any backend."""

    def __init__(self, banks: PlainFederation, plan: Plan, weights: Floats) -> None:
        self.plan, self.weights, self._banks = plan, weights, banks
        own = [participant.parts(banks.settings) for participant in banks.participants]
        rows = {part: Rows.stack([parts[part] for parts in own]) for part in PARTS[1:]}
        network, extract = (
            describe(plan.model).network(plan, make_backend()),
            Extractor(plan.features),
        )
        self.inputs = {part: network.prepare(extract(own.frame)) for part, own in rows.items()}
        self.labels = {part: own.labels for part, own in rows.items()}

    def scores(self, *parts: Part, **choice: object) -> Mapping[Part, Floats]:
        backend = make_backend(BackendChoice.parse(choice))
        backend.reseed(self._banks.settings.seed, *map(str, choice.values()))
        network = describe(self.plan.model).network(self.plan, backend)
        return {part: network.scores(self.weights, self.inputs[part]) for part in parts}

    def histograms(self, *parts: Part, **choice: object) -> list[ScoreHistogram]:
        # Noise can leave all scores equal, and then rounding errors must not rank the rows.
        return [
            ScoreHistogram.of(scores.round(10), self.labels[part], self._banks.fraud_rate(part))
            for part, scores in self.scores(*parts, **choice).items()
        ]
