"""One bank's side of a run. It holds that bank's rows and no others."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

import numpy as np

from qfraud.backends import make_backend
from qfraud.backends.program import Backend
from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.core.errors import QFraudError
from qfraud.core.failures import UnreadableError
from qfraud.core.seeds import stream
from qfraud.data.keys import key_numbers, keys_of
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.splits import (
    TEST_FRACTION,
    banks_test_stream,
    hold_out_independently,
    hold_out_test,
)
from qfraud.data.transactions import Transactions
from qfraud.features.history.columns import transactions_of, with_history
from qfraud.features.history.signals import Signal, Signals, signal_of
from qfraud.features.history.spec import HistorySpec
from qfraud.features.pipeline import derive
from qfraud.federation.agreement import agreed_timeline, as_agreed, check_fit, offer
from qfraud.federation.history_plan import planned_history
from qfraud.federation.messages import ClientStatus, RunConfig, Update
from qfraud.federation.private_training import noisy_answer, noisy_round
from qfraud.federation.splits import (
    for_the_refit,
    known_before_the_test,
    train_and_validation,
    warn_of_no_gap,
)
from qfraud.federation.work import Work
from qfraud.metrics.histogram import COARSE_BINS, ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.privacy.ledger import PrivacyLedger
from qfraud.privacy.resample import Resample, Resampler
from qfraud.privacy.settings import PrivacySettings
from qfraud.statistics import answers, binning, queries
from qfraud.statistics.answers import resampled
from qfraud.statistics.queries import SPLITS, Columns, Query, Split

log = logging.getLogger(__name__)

_TEST_SEED = 2**63  # which no run has


def run_digest(run_config: RunConfig) -> str:
    """Of the run's name, settings and plan."""
    return hashlib.sha256("".join((run_config.run, *run_config.texts())).encode()).hexdigest()


class Participant:
    """Also a `Federation` of one, which is how estimators and a bank alone train."""

    def __init__(self, name: str, rows: Rows, test: Rows, backend: Backend) -> None:
        self.name = name
        self.backend = backend
        self.ledger = PrivacyLedger()
        self.chose_its_test_rows = False  # from among all its rows, so that one can move another
        self.secret: bytes | None = None  # of its resamples, at a bank on its own machine
        self.exact_run: str | None = None  # the digest of a run that it began before it resampled
        self.past: Transactions | None = None  # that its rows go on from
        self.signals = Signals()
        self._resampler: Resampler | None = None
        self._rows, self._test = rows, test
        self._history: HistorySpec | None = None  # as a federation of one
        self._agreed = self.columns().changed(test_rows_by_hash=True)
        self._settings: TrainingSettings | None = None
        self._splits: dict[Split, Rows] = {}
        self._spare: list[Rows] = []  # that only the refit trains on
        self._work: Work | None = None

    def columns(self) -> Columns:
        return offer(self._rows).changed(
            history=self._history, test_is_held_out=self._test.is_held_out
        )

    @property
    def has_history(self) -> bool:
        return self._agreed.history is not None

    @property
    def refits_on_its_test_rows(self) -> bool:
        """Only in a run that takes its test metrics first."""
        return self._test.is_held_out and self._agreed.test_is_held_out

    def use_history(self, history: HistorySpec) -> None:
        if history != self._history:
            self._history = history
            self.accept(self._agreed.changed(history=history))

    def share_signals(self, settings: TrainingSettings) -> None:
        """In a federation of one, its own counts are the pooled ones."""

    def take_signals(self, signals: Signals) -> None:
        self.signals, self._settings = signals, None

    def timeline(self) -> Timeline:
        """Of the run's history."""
        return agreed_timeline(self._rows, self._agreed)

    def transactions(self, timeline: Timeline) -> Transactions:
        """All that it has, with those that neither train nor test."""
        return transactions_of([self._rows, self._test], timeline, self.past)

    def test_cards(self) -> Integers | None:
        """A number for each test row, which the rows of one card share."""
        if (timeline := self._rows.schema.timeline) is None or not self.has_history:
            return None
        frame = self._test.labelled().frame
        cards, count = key_numbers(*(keys_of(frame[column]) for column in timeline.entities[0]))
        return np.where(cards < 0, count + np.arange(len(cards)), cards)

    def signal(self, column: str) -> Signal:
        """Its part of the run's signal for a shared column."""
        assert self._agreed.history
        timeline = self.timeline()
        delay = timeline.delay(self._agreed.history.label_delay)
        return signal_of(self.transactions(timeline), column, delay)

    def accept(self, agreed: Columns) -> None:
        """Take up the run's columns, or raise if this bank's do not fit them."""
        check_fit(self._rows, agreed)
        self._agreed, self._settings = agreed, None

    def status(self) -> ClientStatus:
        backend = str(self.backend.choice)
        if self._work is not None and (rows := self._work.network.rows_per_round):
            backend += f", {rows} subgraphs a round, evaluated on exact"
        return ClientStatus(name=self.name, backend=backend, epsilon_spent=self.ledger.spent)

    def statuses(self) -> list[ClientStatus]:
        return [self.status()]

    def splits(self, settings: TrainingSettings) -> dict[Split, Rows]:
        """The bank's rows in each split, with the model's derived columns."""
        if settings != self._settings:
            derivations = model_spec(settings.model).derivations(settings)
            self._splits, self._spare, self._work, self._resampler = {}, [], None, None  # for room
            sides = (as_agreed(side, self._agreed, settings.category) for side in self._in_time())
            rows, test, *late = (derive(side, derivations) for side in sides)
            if settings.epsilon and self.chose_its_test_rows:
                whole = Rows.stack([rows, test])
                held = _tested_privately(whole)
                rows, test = whole.take(~held), whole.take(held)
            train, validation = train_and_validation(self.name, rows, settings)
            self._splits = {"train": train, "validation": validation, "test": test.labelled()}
            spare = [*late, test] if self.refits_on_its_test_rows else late
            self._spare = [for_the_refit(side, settings) for side in spare if len(side)]
            self._settings = settings
        return self._splits

    def on_its_own(self, settings: TrainingSettings) -> tuple["Participant", TrainingSettings]:
        """This bank with the same test rows, and settings for a run with nothing of the others."""
        rows, test = self._rows_and_test()
        if settings.epsilon and self.chose_its_test_rows:
            whole = replace(Rows.stack([rows, test]), period=None)
            held = _tested_privately(as_agreed(whole, self._agreed, settings.category))
            rows, test = whole.take(~held), whole.take(held)
        rows, test = (side.without_features(rows.unfit) for side in (rows, test))
        alone = Participant(self.name, rows, test, make_backend())
        alone.past, unset = self.past, {*PrivacySettings.model_fields, "start_from", "shared"}
        settings = TrainingSettings.parse(settings.model_dump(exclude=unset))
        settings = settings.changed(refit=settings.refit and not self._test.is_held_out)
        if history := planned_history(settings, alone.columns()):
            alone.use_history(history)
        return alone, settings

    def _in_time(self) -> Sequence[Rows]:
        """With their history. Third come the rows whose labels arrive after the test begins."""
        if (history := self._agreed.history) is None:
            return self._rows_and_test()
        timeline = self.timeline()
        rows, test = with_history(self._rows_and_test(), history, timeline, self.signals, self.past)
        if self.chose_its_test_rows:
            warn_of_no_gap(rows, timeline, history)
        known, late = known_before_the_test(rows, timeline, history)
        # A copy, or the test rows would keep the features of all the others in memory twice.
        return known, replace(test, frame=test.frame.copy()), late

    def _rows_and_test(self) -> tuple[Rows, Rows]:
        by_hash = self._agreed.test_rows_by_hash
        if by_hash or not self.chose_its_test_rows or self._rows.graph is not None:
            return self._rows, self._test
        whole = Rows.stack([self._rows, self._test])
        whole = whole.take(whole.frame.index.argsort())  # as in the file
        held, _ = hold_out_test(whole, banks_test_stream(), by_hash=False)
        return whole.take(~held), whole.take(held)

    def resample(self, run_config: RunConfig, query: Query | None = None) -> Resample | None:
        """The draw for a query, or else for a round. None if it is to use its rows as they are."""
        if run_config.settings.epsilon:
            return None  # a row that counted twice would break the bound on its influence
        past_statistics = query is None or isinstance(query, queries.Scores)
        if past_statistics and self.exact_run and self.exact_run == run_digest(run_config):
            return None
        splits = self.splits(run_config.settings)
        if self._resampler is None:
            self._resampler = Resampler(splits, run_config.settings.seed, self.secret)
        return self._resampler.draw(run_config.run, run_config.peers)

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        answer = self._answer(run_config, query, array, self.resample(run_config, query))
        if run_config.settings.epsilon:
            return noisy_answer(self.ledger, run_config, query, array, answer)
        return answer

    def exact_answer(self, run_config: RunConfig, query: Query, array: Floats | None) -> Floats:
        """With no resample and no noise. It is for the rows' owner, and never for a server."""
        return self._answer(run_config, query, array, None)

    def _answer(
        self, run_config: RunConfig, query: Query, array: Floats | None, draw: Resample | None
    ) -> Floats:
        splits = self.splits(run_config.settings)
        split = query.part if isinstance(query, queries.Scores) else "train"
        rows, blur = splits[split], draw.blur(split) if draw else None
        match query:
            case queries.ClassCounts():
                return np.array([self._class_counts(part, draw) for part in SPLITS])
            case queries.CellCounts():
                return answers.cell_counts(rows, query, blur)
            case queries.CountsBelow():
                return answers.counts_below(rows, query, _given(array), blur)
            case queries.CategoryCounts():
                return answers.category_counts(rows, query, blur)
            case queries.ProfileCounts():
                return binning.profile_counts(rows, query, blur)
            case queries.Moments():
                return answers.moments(rows, query, blur)
            case queries.Scores(bins=bins):
                work = self.work(run_config)
                scores = work.scores(split, work.checked(array), rough=bins == COARSE_BINS)
                scores, labels = resampled(scores, blur), resampled(rows.labels, blur)
                return ScoreHistogram.of(scores, labels, bins=bins).sums
            case _:
                assert_never(query)

    def _class_counts(self, split: Split, draw: Resample | None) -> Floats:
        times = draw.blur(split).times if draw else None
        return np.bincount(self._splits[split].labels, times, minlength=2).astype(np.float64)

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        work = self.work(run_config)
        inputs, labels, by_time = work.training_rows(round_number)
        settings, trainer, weights = run_config.settings, work.trainer, work.checked(weights)
        is_refit = round_number > work.plan.hyperparameters.rounds
        if is_refit and (settings.epsilon or not settings.refit):
            # The privacy ledger charges a round to the training rows alone.
            raise UnreadableError("the request is for a refit, which its settings rule out")
        trainer.anchor(weights, settings.proximal_weight)
        if settings.epsilon:
            batch = inputs, labels.astype(np.float64)
            return noisy_round(self.ledger, run_config, trainer, round_number, weights, *batch)
        # Every row trains. Secret batches keep two runs' updates from cancelling.
        draw, purpose = self.resample(run_config), ("batches", self.name, round_number)
        rng = draw.stream(*purpose) if draw else stream(settings.seed, *purpose)
        splits = SPLITS[: 2 + self.refits_on_its_test_rows] if is_refit else SPLITS[:1]
        counted = np.sum([self._class_counts(split, draw) for split in splits], axis=0)
        return trainer.round(weights, inputs, labels, round_number, rng, by_time, counted)

    def work(self, run_config: RunConfig) -> Work:
        splits, plan = self.splits(run_config.settings), run_config.plan
        if plan is None:
            raise QFraudError("the request needs a plan, and has none")
        if self._work is None or (self._work.plan is not plan and self._work.plan != plan):
            self._work = Work(plan, splits, self._spare, self.backend)
        return self._work


def _tested_privately(rows: Rows) -> Flags:
    return hold_out_independently(rows, TEST_FRACTION, _TEST_SEED)


def _given(array: Floats | None) -> Floats:
    if array is None:
        raise QFraudError("the request needs an array, and has none")
    return array
