"""The banks behind a Flower grid."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ConfigRecord, MessageType, RecordDict

from qfraud.arrays import Floats
from qfraud.data.names import listed
from qfraud.protocol import checks, wire
from qfraud.protocol.questions import Briefing, Columns, Question, Update, answer_shape
from qfraud.protocol.status import ClientStatus
from qfraud_server.roll_call import RollCall
from qfraud_server.secure_sums import Journal, Request, SecureSums, Sum
from qfraud_server.strategies import Aggregator

log = logging.getLogger(__name__)


@dataclass
class Standing:
    """What a federation must remember from one round to the next."""

    columns: Columns | None = None
    present: list[str] = field(default_factory=list)  # in the last round, or else in the survey
    momenta: Floats = field(default_factory=lambda: np.empty(0))  # of the strategy


class GridFederation:
    def __init__(
        self,
        roll: RollCall,
        run: str = "",
        standing: Standing | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._roll, self._run, self._journal = roll, run, journal or Journal()
        self._secure = SecureSums(roll, self._journal)
        self.standing = standing or Standing()

    def columns(self) -> Columns:
        if self.standing.columns is None:
            offers = self._roll.ask(
                "the list of columns",
                wire.query(wire.COLUMNS_ACTION),
                RecordDict(),
                lambda content: wire.unpack_facts(content, Columns),
            )
            self.standing.columns = _most_common(offers)
        return self.standing.columns

    def statuses(self) -> list[ClientStatus]:
        def read(content: RecordDict) -> ClientStatus:
            status = wire.unpack_facts(content, ClientStatus)
            return status.model_copy(update={"name": wire.sender(content)})

        kind = wire.query(wire.STATUS_ACTION)
        return list(self._roll.ask("the status report", kind, RecordDict(), read).values())

    def total(self, briefing: Briefing, question: Question, array: Floats | None = None) -> Floats:
        settings, shape = briefing.settings, answer_shape(briefing.settings, question)

        def check(values: Floats) -> None:
            checks.check_answer(settings, question, values.reshape(shape))

        request = Request(
            f"the sum of {question.kind.replace('_', ' ')}",
            wire.query(wire.SUM_ACTION),
            wire.pack_question(self._config(briefing), question, array),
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
        if briefing.plan is None:
            self.standing.present = total.survivors
        return total.values.reshape(shape)

    def train(self, briefing: Briefing, round_number: int, weights: Floats) -> Update:
        assert briefing.plan
        settings, weighting = briefing.settings, briefing.plan.recipe.weighting
        standing, topic = self.standing, f"round {round_number}"
        aggregator = Aggregator(
            settings, round_number, weights, self._config(briefing), standing.momenta
        )
        content = aggregator.request.content

        def read(content: RecordDict) -> Update:
            update = wire.unpack_update(content, weights.shape)
            checks.check_update(update, weighting)
            return update

        def check(terms: Floats) -> None:
            checks.check_update(Update.mean_of(terms, weights), "rows")

        if settings.masks_updates(self._roll.clients):
            size = len(weights) + Update.EXTRA_TERMS
            total = self._secure.total(
                Request(topic, MessageType.TRAIN, content, size, check, is_round=True)
            )
            if not total.survivors:
                return Update(weights, 0.0, 0.0, lost=True)
            updates, standing.present = [Update.mean_of(total.values, weights)], total.survivors
        else:
            answers = self._roll.ask(topic, MessageType.TRAIN, content, read)
            updates, standing.present = list(answers.values()), list(answers)
        if not (share := sum(update.share for update in updates)):
            return Update(weights, 0.0, 0.0)
        combined, loss = aggregator.combine(updates)
        standing.momenta = aggregator.momenta()
        return Update(combined, share, loss)

    def _config(self, briefing: Briefing) -> ConfigRecord:
        return wire.pack_briefing(briefing, wire.Terms(self._run, self.columns()))


def _most_common(offers: dict[str, Columns]) -> Columns:
    """In a tie the shorter list wins, since a bank with columns to spare can still take part."""
    votes = Counter(offers.values())
    agreed = max(votes, key=lambda columns: (votes[columns], -len(columns.names)))
    for name, offer in offers.items():
        if missing := sorted(set(agreed.names) - set(offer.names)):
            log.warning("%s lacks the columns %s", name, listed(missing))
        elif spare := sorted(set(offer.names) - set(agreed.names)):
            log.warning("%s has columns that the run will not use: %s", name, listed(spare))
    return agreed
