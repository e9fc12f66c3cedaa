"""The banks behind a Flower grid."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ConfigRecord, MessageType, RecordDict

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError, QFraudError
from qfraud.features.history.spec import HistorySpec
from qfraud.federation import checks, wire
from qfraud.federation.link import DEFAULT_MESSAGE_MEGABYTES, MEGABYTE
from qfraud.federation.messages import ClientStatus, Pool, RunConfig, Update
from qfraud.federation.planning import pooled_profile
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.secure_aggregation import NUMBER_BYTES
from qfraud.statistics.profile import Profile
from qfraud.statistics.queries import Columns, DivisibleQuery, Query
from qfraud_server.agreement import agreed_columns
from qfraud_server.roll_call import RollCall, listed_names
from qfraud_server.secure_aggregation import Journal, SecureAggregation, Sum, SumRequest
from qfraud_server.signals import exchange_signals
from qfraud_server.strategies import Aggregator

log = logging.getLogger(__name__)

_MOST_SURVEYS = 5


@dataclass
class FederationState:
    """What a federation must remember from one round to the next."""

    columns: Columns | None = None
    present: list[str] = field(default_factory=list)  # in the last round, or else in the statistics
    momenta: Floats = field(default_factory=lambda: np.empty(0))  # of the strategy
    pool: Pool | None = None


class GridFederation:
    def __init__(
        self,
        roll: RollCall,
        run: str = "",
        state: FederationState | None = None,
        journal: Journal | None = None,
        as_stored: Callable[[str], str] = str,
    ) -> None:
        self._roll, self._run, self._journal = roll, run, journal or Journal()
        self._secure = SecureAggregation(roll, self._journal)
        self.state, self._as_stored = state or FederationState(), as_stored
        # A client's own limit is not known here. Half is left for all else in the message.
        megabytes = min(roll.max_message_mb, DEFAULT_MESSAGE_MEGABYTES)
        self._most_numbers = megabytes * MEGABYTE // (2 * NUMBER_BYTES)

    def columns(self) -> Columns:
        if self.state.columns is None:
            offers = self._roll.ask(
                "the list of columns",
                wire.query_type(wire.COLUMNS_ACTION),
                RecordDict(),
                lambda content: wire.unpack_facts(content, Columns),
            )
            self.state.columns = agreed_columns(offers)
        return self.state.columns

    def use_history(self, history: HistorySpec) -> None:
        self.state.columns = self.columns().changed(history=history)

    def share_signals(self, settings: TrainingSettings) -> None:
        history, config = self.columns().history, self._config(RunConfig(settings))
        for column in history.shared if history else ():
            banks = exchange_signals(self._roll, config, column)
            log.info("%d banks have pooled their signals for %r", len(banks), column)

    def statuses(self) -> list[ClientStatus]:
        def read(content: RecordDict) -> ClientStatus:
            status = wire.unpack_facts(content, ClientStatus)
            return status.model_copy(update={"name": wire.sender(content)})

        kind = wire.query_type(wire.STATUS_ACTION)
        return list(self._roll.ask("the status report", kind, RecordDict(), read).values())

    def survey(self, settings: TrainingSettings) -> Profile | None:
        """The profile of those banks that pass their own check against it.

        Until there is a new one, the last goes with each request, and keeps the others out.
        """
        too_few = ""
        for _ in range(_MOST_SURVEYS):
            try:
                profile = pooled_profile(self, settings)
            except QFraudError as error:
                if not too_few:
                    raise
                raise InputError(f"{too_few}. The server {error}") from None
            if profile is None:
                return None
            self.state.pool = Pool(profile=profile, banks=tuple(banks := self.state.present))
            passed = self._roll.ask(
                "the check of the data",
                wire.query_type(wire.CHECK_ACTION),
                RecordDict({wire.CONFIG: self._config(RunConfig(settings))}),
                lambda content: None,
                only=banks,
                fewest=1,
            )
            if not (failed := {*banks} - passed.keys()):
                break
            names = listed_names(sorted(failed))
            too_few = self._too_few_without(names) if len(passed) < self._roll.quorum else ""
            log.warning("%s", too_few or f"The run goes on without {names}")
            if settings.epsilon:  # the budget pays for one profile
                break
        return profile

    def _too_few_without(self, names: str) -> str:
        return (
            f"{names} did not pass the check of the data, and the rest are "
            f"fewer than the quorum of {self._roll.quorum}. The run needs that data mended, or "
            "its client started with --allow-different, or else a lower --quorum"
        )

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        if not isinstance(query, DivisibleQuery) or math.prod(query.shape()) <= self._most_numbers:
            return self._in_one_message(run_config, query, array)
        totals = [
            self._in_one_message(run_config, piece, None if array is None else array[place])
            for place, piece in query.pieces(self._most_numbers)
        ]
        if not run_config.settings.epsilon:
            return np.concatenate(totals)
        # Each ends with its variance, which differs only if banks came or went between the pieces.
        return np.concatenate([*(total[:-1] for total in totals), [max(t[-1] for t in totals)]])

    def _in_one_message(self, run_config: RunConfig, query: Query, array: Floats | None) -> Floats:
        settings, shape = run_config.settings, run_config.answer_shape(query)

        def check(values: Floats) -> None:
            checks.check_answer(settings, query, values.reshape(shape))

        request = SumRequest(
            f"the sum of {query.kind.replace('_', ' ')}",
            wire.query_type(wire.SUM_ACTION),
            wire.pack_query(self._config(run_config), query, array),
            math.prod(shape),
            check,
        )

        def read(content: RecordDict) -> Floats:
            check(answer := wire.unpack_numbers(content, shape))
            return answer.ravel()

        if settings.masks_sums(self._roll.clients):
            total = self._secure.total(request)
        elif isinstance(kept := self._journal.sum_for(request.digest), Sum):
            total = kept
        else:
            answers = self._roll.ask(request.topic, request.kind, request.content, read)
            total = Sum(sum(answers.values(), np.zeros(request.size)), list(answers))
            check(total.values)
            self._journal.keep_sum(request.digest, total)
        if run_config.plan is None:
            self.state.present = total.survivors
        return total.values.reshape(shape)

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        assert run_config.plan
        settings, weighting = run_config.settings, run_config.plan.hyperparameters.weighting
        state, topic = self.state, f"round {round_number}"
        config = self._config(run_config)
        aggregator = Aggregator(settings, round_number, weights, config, state.momenta)
        content = aggregator.request.content

        def read(content: RecordDict) -> Update:
            update = wire.unpack_update(content, weights.shape)
            checks.check_update(update, weighting)
            return update

        def check(terms: Floats) -> None:
            checks.check_update(Update.mean_of(terms, weights), "rows")

        if settings.masks_updates(self._roll.clients):
            size = len(weights) + Update.EXTRA_TERMS
            request = SumRequest(topic, MessageType.TRAIN, content, size, check, is_round=True)
            total = self._secure.total(request)
            if not total.survivors:
                return Update(weights, 0.0, 0.0, lost=True, clients=0)
            updates, state.present = [Update.mean_of(total.values, weights)], total.survivors
        else:
            answers = self._roll.ask(topic, MessageType.TRAIN, content, read)
            updates, state.present = list(answers.values()), list(answers)
        if not (total_weight := sum(update.aggregation_weight for update in updates)):
            return Update(weights, 0.0, 0.0)
        absent = max(self._roll.clients - len(state.present), 0)
        combined, loss = aggregator.combine(updates, absent)
        state.momenta = aggregator.momenta()
        return Update(combined, total_weight, loss, clients=len(state.present))

    def _config(self, run_config: RunConfig) -> ConfigRecord:
        terms = wire.Terms(self._run, self.columns(), self.state.pool)
        return wire.pack_run_config(run_config, terms, self._as_stored)
