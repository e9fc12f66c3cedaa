"""Training many times over: the coordinator and participants of a real run, with no messages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.federation.coordinator import coordinate
from qfraud.federation.inputs import inputs_of
from qfraud.federation.messages import RunConfig, Update
from qfraud.federation.participant import Participant
from qfraud.federation.planning import agree_on_a_plan
from qfraud.federation.progress import Outcome, Progress
from qfraud.federation.status import ClientStatus
from qfraud.federation.trainer import Trainer
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.network import Network
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Columns, Query, Scores, Split
from qfraud_lab.sharding import Shard
from qfraud_lab.studies.study import Trial

PLAIN_SUMS = (
    "The banks' updates are added up in the clear, in one process. Secure sums give the same "
    "totals, and take longer."
)


MakeNetwork = Callable[[Plan], Network]


class _Bank(Participant):
    def __init__(self, shard: Shard, network: MakeNetwork | None) -> None:
        super().__init__(shard.name, shard.rows, shard.test, make_backend())
        self._make, self._made = network, list[Network]()

    def work(self, run_config: RunConfig) -> Any:
        work = super().work(run_config)
        if self._make is not None and work.network not in self._made:
            work.network = self._make(work.plan)
            self._made = [work.network]
        return work


class PlainFederation:
    """Adds up the participants' answers itself. It gives the model that `simulate` gives.

    With `network`, the banks train that in place of the one that the plan describes.
    """

    def __init__(self, trial: Trial, network: MakeNetwork | None = None) -> None:
        self.settings = TrainingSettings.pick(trial.settings)
        self.test_rate = trial.test_rate
        self.participants: Sequence[Participant] = [_Bank(own, network) for own in trial.shards]

    def columns(self) -> Columns:
        return self.participants[0].columns()

    def statuses(self) -> list[ClientStatus]:
        return [own.status() for own in self.participants]

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        answers = [own.total(run_config, query, array) for own in self.participants]
        total: Floats = np.sum(answers, axis=0)
        return total

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        updates = [own.train(run_config, round_number, weights) for own in self.participants]
        shares = np.array([update.share for update in updates])
        averaged = np.average([update.weights for update in updates], 0, shares)
        loss = np.average([update.loss for update in updates], 0, shares)
        return Update(averaged, float(shares.sum()), float(loss))

    def start(self) -> Progress:
        return agree_on_a_plan(self, self.settings)

    def warm_up(self, start: Progress) -> None:
        """A step on a few rows, so that no run's time has the loading of kernels in it."""
        bank = max(self.participants, key=lambda own: len(own.parts(self.settings)["train"]))
        network = bank.work(RunConfig(self.settings, start.plan)).network
        rows = bank.parts(self.settings)["train"]
        rows = rows.take(np.arange(min(len(rows), 4)))
        inputs = inputs_of(rows, network, "the train data")[np.arange(len(rows))]
        ones = np.ones(len(rows))
        rng = np.random.default_rng(0)
        Trainer(network).step(start.weights.copy(), inputs, 0 * ones, ones, 0.0, rng)

    def run(
        self, start: Progress | None = None, on_round: Callable[[Progress], None] = lambda _: None
    ) -> Outcome:
        """Train from `start`, which stays as it is. Optimisers keep their state under one plan."""
        fresh = replace(start or self.start(), history=[])
        outcome = coordinate(self, self.settings, resume=fresh, on_progress=on_round)
        return replace(outcome, test=ScoreHistogram(outcome.test.sums, self.test_rate))

    def histogram(
        self, plan: Plan, weights: Floats, part: Split, bins: int = FINE_BINS
    ) -> ScoreHistogram:
        query = Scores(part=part, bins=bins)
        sums = self.total(RunConfig(self.settings, plan), query, weights)
        return ScoreHistogram(sums, self.fraud_rate(part))

    def inputs(self, run_config: RunConfig, part: Split) -> tuple[Floats, Floats]:
        """The network's inputs for all banks' rows, and their labels."""
        inputs = [own.work(run_config).inputs(part) for own in self.participants]
        labels = [own.parts(self.settings)[part].labels for own in self.participants]
        held = [own[np.arange(len(own))] for own in inputs]
        return np.vstack(held), np.concatenate(labels, dtype=float)

    def fraud_rate(self, part: Split) -> float | None:
        return self.test_rate if part == "test" else self.settings.fraud_rate


def with_recipe(start: Progress, **changes: Any) -> Progress:
    """For changes that leave the weights' shapes alone."""
    recipe = start.plan.recipe.model_copy(update=changes)
    return replace(start, plan=start.plan.model_copy(update={"recipe": recipe}))
