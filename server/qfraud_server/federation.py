"""The banks behind a Flower grid."""

import logging
from collections import Counter
from types import SimpleNamespace
from typing import cast

import numpy as np
from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from qfraud.arrays import Floats
from qfraud.data.names import listed
from qfraud.errors import QFraudError
from qfraud.protocol import checks, wire
from qfraud.protocol.questions import (
    BanksChangedError,
    Briefing,
    ClassCounts,
    Columns,
    Question,
    Update,
)
from qfraud.protocol.status import ClientStatus
from qfraud_server.roll_call import RollCall

log = logging.getLogger(__name__)
logging.getLogger("flwr").setLevel(logging.WARNING)

# A strategy that saw the real grid would wait without a limit for a node that left as it counted.
# It writes the request for this one node, and the roll call sends that to all.
_ONE_NODE = cast(Grid, SimpleNamespace(get_node_ids=lambda: [0]))


def query(action: str) -> str:
    return f"{MessageType.QUERY}.{action}"


class GridFederation:
    def __init__(self, roll: RollCall, run: str = "", columns: Columns | None = None) -> None:
        """`columns` are those agreed before, in a run that resumes."""
        self._roll, self._run, self._columns = roll, run, columns
        self._strategy = FedAvg(min_train_nodes=0, min_available_nodes=0)
        self._dropouts: set[str] = set()
        self.present: list[str] = []  # who took part in the last round, or else in the survey

    def columns(self) -> Columns:
        if self._columns is None:
            offers = self._roll.ask(
                "the list of columns",
                query(wire.COLUMNS_ACTION),
                RecordDict(),
                lambda content: wire.unpack_facts(content, Columns),
            )
            self._columns = _most_common(offers)
        return self._columns

    def statuses(self) -> list[ClientStatus]:
        def read(content: RecordDict) -> ClientStatus:
            status = wire.unpack_facts(content, ClientStatus)
            return status.model_copy(update={"name": wire.sender(content)})

        answers = self._roll.ask("the status report", query(wire.STATUS_ACTION), RecordDict(), read)
        return list(answers.values())

    def total(self, briefing: Briefing, question: Question, array: Floats | None = None) -> Floats:
        def read(content: RecordDict) -> Floats:
            answer = wire.unpack_numbers(content, question.shape())
            checks.check_answer(question, answer)
            return answer

        # The survey's sums are compared with each other, so all must be over the same banks.
        opens_survey = isinstance(question, ClassCounts)
        in_survey = briefing.plan is None and not opens_survey
        answers = self._roll.ask(
            f"the sum of {question.kind.replace('_', ' ')}",
            query(wire.SUM_ACTION),
            wire.pack_question(self._config(briefing), question, array),
            read,
            only=set(self.present) if in_survey else None,
            reserves=self._dropouts if opens_survey else (),
        )
        if opens_survey:
            self.present = list(answers)
        elif in_survey and (gone := set(self.present) - set(answers)):
            self._dropouts |= gone
            raise BanksChangedError(f"{listed(sorted(gone))} dropped out of the survey")
        total = np.zeros(question.shape())
        for answer in answers.values():
            total += answer
        checks.check_answer(question, total)
        return total

    def train(self, briefing: Briefing, round_number: int, weights: Floats) -> Update:
        assert briefing.plan
        weighting = briefing.plan.recipe.weighting

        def read(content: RecordDict) -> Update:
            update = wire.unpack_update(content, weights.shape)
            checks.check_update(update, weighting)
            return update

        (request,) = self._strategy.configure_train(
            round_number, wire.pack_array(weights), self._config(briefing), _ONE_NODE
        )
        updates = self._roll.ask(f"round {round_number}", MessageType.TRAIN, request.content, read)
        self.present = list(updates)
        share = sum(update.share for update in updates.values())
        if not share:
            raise QFraudError("no client has rows to train on")
        # Packed afresh, so that the strategy sees nothing that has not been checked.
        replies = [Message(wire.pack_update(u), reply_to=request) for u in updates.values()]
        arrays, metrics = self._strategy.aggregate_train(round_number, replies)
        assert arrays is not None
        assert metrics is not None
        return Update(wire.unpack_array(arrays), share, float(np.asarray(metrics["loss"])))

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
