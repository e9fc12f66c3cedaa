"""Each strategy against clients that send flipped, scaled or random updates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.failures import NumbersError
from qfraud.core.seeds import stream
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.participant import Participant
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.settings import ROBUST_STRATEGIES
from qfraud_lab.simulation import federate
from qfraud_lab.studies import charts
from qfraud_lab.studies.findings import Findings, Measurements
from qfraud_lab.studies.study import Study, Trial

Attack = Callable[[Floats, np.random.Generator], Floats]  # from the honest step to the one sent

_ATTACKS: dict[str, Attack] = {
    "none": lambda step, rng: step,
    "flipped": lambda step, rng: -5 * step,
    "scaled": lambda step, rng: 50 * step,
    "random": lambda step, rng: rng.normal(size=step.shape),
}
_LIARS_ONE_IN = 5


class _Liar(Participant):
    def __init__(self, attack: Attack, *bank: Any) -> None:
        super().__init__(*bank)
        self.attack = attack

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        honest = super().train(run_config, round_number, weights)
        rng = stream(run_config.settings.seed, "attack", self.name, round_number)
        return replace(honest, weights=weights + self.attack(honest.weights - weights, rng))


def run(study: Study) -> Findings:
    table = Measurements("Test rows", "strategy", "attack")
    banks = len(study.banks.shards)
    if not (liars := banks // _LIARS_ONE_IN):
        raise InputError(f"one client in {_LIARS_ONE_IN} lies, so {banks} clients are too few")
    for trial in study.trials():
        clean = None
        for strategy in ("fedavg", *ROBUST_STRATEGIES):
            for name, attack in _ATTACKS.items():
                precision = _attacked(trial.changed(strategy=strategy), liars, attack)
                clean = clean or precision
                kept = None if precision is None or not clean else precision / clean
                table.add((strategy, name), {"average_precision": precision, "share_kept": kept})
    method = [
        f"In every round, {liars} of {banks} clients send their honest step times -5 (flipped) "
        "or times 50 (scaled), or standard normal noise (random). They answer all other queries "
        "truthfully, and do not adapt to the strategy.",
        "The share kept is of FedAvg's average precision with no attack, seed by seed. Each run "
        "keeps its best round on the validation rows. A run whose weights leave the allowed range "
        "stops, and has no metric.",
        "Robust strategies need the updates in the clear, and so all runs here have them so.",
    ]
    chart = charts.columns(
        "Under attack", table, "strategy", "average_precision", "attack", xaxis=charts.UNIT_AXIS
    )
    return Findings("Clients that lie", method, [table], [chart])


def _attacked(trial: Trial, liars: int, attack: Attack) -> float | None:
    banks = [(shard.name, shard.rows, shard.test, make_backend()) for shard in trial.shards]
    participants: list[Participant] = [_Liar(attack, *bank) for bank in banks[:liars]]
    participants += [Participant(*bank) for bank in banks[liars:]]
    settings = TrainingSettings.pick(trial.changed(secure_sums=False).settings)
    try:
        sums = federate(participants, settings).test.sums
    except NumbersError:
        return None
    return ScoreHistogram(sums, trial.test_rate).ranking()["average_precision"]
