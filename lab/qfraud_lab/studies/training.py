"""Training many times over: the coordinator and participants of a real run, with no messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats
from qfraud.core.errors import QFraudError
from qfraud.features.history.spec import HistorySpec
from qfraud.federation.coordinator import coordinate
from qfraud.federation.events import Event, Events, Planned, RoundEnded
from qfraud.federation.inputs import inputs_of
from qfraud.federation.messages import ClientStatus, RunConfig, Update
from qfraud.federation.participant import Participant
from qfraud.federation.planning import agree_on_a_plan
from qfraud.federation.progress import Progress
from qfraud.federation.trainer import Trainer
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.model_file import Model
from qfraud.model_api.network import Network
from qfraud.model_api.plan import Plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Columns, Query, Scores, Split
from qfraud_lab.sharding import Shard
from qfraud_lab.simulation import exact_total, with_exact_figures
from qfraud_lab.studies.study import Trial

PLAIN_SUMS = (
    "The banks' updates are added up in the clear, in one process. Secure aggregation gives the "
    "same totals, and takes longer."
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
    """Adds up the participants' answers itself. It gives the model of `simulate --no-refit`.

    With `network`, the banks train that in place of the one that the plan describes.
    """

    def __init__(self, trial: Trial, network: MakeNetwork | None = None) -> None:
        # Studies tune on the validation rows, and their other learners do not train on those.
        self.trial, self.settings = (
            trial,
            TrainingSettings.pick(trial.settings).changed(refit=False),
        )
        self.participants = [_Bank(shard, network) for shard in trial.shards]

    def columns(self) -> Columns:
        return self.participants[0].columns()

    def use_history(self, history: HistorySpec) -> None:
        raise QFraudError("a study's rows have their history as plain columns")

    def share_signals(self, settings: TrainingSettings) -> None:
        raise QFraudError("a study shares no signals")

    def statuses(self) -> list[ClientStatus]:
        return [bank.status() for bank in self.participants]

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        run_config = self._among_peers(run_config, self.settings.masks_sums)
        answers = [bank.total(run_config, query, array) for bank in self.participants]
        return np.asarray(np.sum(answers, axis=0))

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        run_config = self._among_peers(run_config, self.settings.masks_updates)
        updates = [bank.train(run_config, round_number, weights) for bank in self.participants]
        aggregation_weights = np.array([update.aggregation_weight for update in updates])
        averaged = np.average([update.weights for update in updates], 0, aggregation_weights)
        loss = np.average([update.loss for update in updates], 0, aggregation_weights)
        return Update(averaged, float(aggregation_weights.sum()), float(loss))

    def _among_peers(self, run_config: RunConfig, is_masked: Callable[[int], bool]) -> RunConfig:
        """So that each bank draws the resample that it would in `simulate`."""
        names = sorted(bank.name for bank in self.participants)
        return replace(run_config, peers=tuple(names) if is_masked(len(names)) else ())

    def start(self) -> Progress:
        return agree_on_a_plan(self, self.settings)

    def warm_up(self, start: Progress) -> None:
        """Take a step on a few rows, so that no timed run has to load the kernels."""
        bank = max(self.participants, key=lambda bank: len(bank.splits(self.settings)["train"]))
        network = bank.work(RunConfig(self.settings, start.plan)).network
        rows = bank.splits(self.settings)["train"].take(slice(4))
        inputs, ones = inputs_of(rows, network)[np.arange(len(rows))], np.ones(len(rows))
        rng = np.random.default_rng(0)
        Trainer(network).step(start.weights.copy(), inputs, 0 * ones, ones, 0.0, rng)

    def run(self, start: Progress | None = None) -> "Trained":
        """Train from `start`, which stays as it is. Optimisers keep their state under one plan."""
        rounds = []

        def keep(event: Event) -> None:
            if isinstance(event, Planned | RoundEnded):
                rounds.append(Snapshot(self, event.progress.plan, event.progress.weights))

        fresh = replace(start or self.start(), history=[])
        outcome = coordinate(self, self.settings, Events(keep), resume=fresh)
        outcome = with_exact_figures(outcome, self.participants, self.settings)
        model, test = outcome.model, ScoreHistogram(outcome.test.sums, self.trial.test_rate)
        return Trained(self, model.card.plan, model.weights, model, test, rounds)


@dataclass(frozen=True)
class Snapshot:
    """A plan and its weights, to evaluate on the rows of `banks`."""

    banks: PlainFederation
    plan: Plan
    weights: Floats

    def histogram(self, split: Split, bins: int = FINE_BINS) -> ScoreHistogram:
        run_config, query = RunConfig(self.banks.settings, self.plan), Scores(part=split, bins=bins)
        sums = exact_total(self.banks.participants, run_config, query, self.weights)
        return ScoreHistogram(sums, self.banks.trial.fraud_rate(split))

    def inputs(self, split: Split) -> tuple[Floats, Floats]:
        """The network's inputs for all banks' rows, and their labels."""
        banks, settings = self.banks.participants, self.banks.settings
        inputs = [bank.work(RunConfig(settings, self.plan)).inputs(split) for bank in banks]
        labels = np.concatenate(
            [bank.splits(settings)[split].labels for bank in banks], dtype=float
        )
        return np.vstack([rows[np.arange(len(rows))] for rows in inputs]), labels


@dataclass(frozen=True)
class Trained(Snapshot):
    """The model that a run keeps."""

    model: Model
    test: ScoreHistogram
    rounds: Sequence[Snapshot]  # before the first round, and after each


def with_hyperparameters(start: Progress, **changes: Any) -> Progress:
    hyperparameters = start.plan.hyperparameters.changed(**changes)
    return replace(start, plan=start.plan.changed(hyperparameters=hyperparameters))
