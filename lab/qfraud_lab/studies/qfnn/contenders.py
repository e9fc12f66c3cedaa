"""QFNN-FFD's classical twin, and its bare circuit as a variational classifier."""

from dataclasses import replace
from functools import partial

import numpy as np

from qfraud.backends.program import Backend, Program, Pullback
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.federation.progress import Progress
from qfraud_lab.studies.contenders import (
    Contender,
    Fitted,
    Setting,
    fitted,
    on,
    other_model,
    variant,
)
from qfraud_lab.studies.study import Trial
from qfraud_lab.studies.training import PlainFederation, with_hyperparameters

_ANGLES: list[Setting] = [
    {"radians a deviation": radians, "layers": layers}
    for radians, layers in ((0.25, 1), (0.1, 1), (0.5, 2), (0.25, 2), (1, 1), (0.1, 2))
]


class TanhBackend(Backend):
    """Each angle goes through tanh, and not through the circuit."""

    def compile(self, circuit: Circuit) -> Program:
        return _Tanh(circuit)


class _Tanh(Program):
    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        return np.tanh(inputs)

    def _differentiate(
        self, weights: Floats, inputs: Floats, wrt_inputs: bool
    ) -> tuple[Floats, Pullback]:
        values = np.tanh(inputs)
        return values, lambda grad_values: (np.zeros_like(weights), grad_values * (1 - values**2))


def twin(trial: Trial, start: Progress) -> Contender:
    return variant("QFNN-FFD, classical twin", trial, start, on(TanhBackend))


def guests(trial: Trial) -> list[Contender]:
    """The circuit with no classical layer around it. Tuning picks the scale of its angles."""
    starts: dict[int, Progress] = {}
    bare = partial(other_model, trial, "qfnn", preset="paper", learning_rate=0.05)

    def fit(setting: Setting) -> list[Fitted]:
        banks = PlainFederation(bare(layers=(layers := setting["layers"])))
        if layers not in starts:
            starts[layers] = with_hyperparameters(banks.start(), cosine_decay=True)
        start, gain = starts[layers], setting["radians a deviation"]
        features = tuple(f.changed(scale=f.scale / gain) for f in start.plan.features)
        return [
            fitted(banks.run(replace(start, plan=start.plan.changed(features=features))), start)
        ]

    return [Contender("Variational classifier, federated", _ANGLES, fit)]
