"""The banks behind a Flower grid."""

import logging
from collections.abc import Iterable

import numpy as np
from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from qfraud.arrays import Floats
from qfraud.errors import QFraudError
from qfraud.protocol import wire
from qfraud.protocol.questions import Briefing, Columns, Question, Update
from qfraud.protocol.status import ClientStatus

logging.getLogger("flwr").setLevel(logging.WARNING)

_REPLY_SECONDS = 3600.0


class GridFederation:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        # With no minimum, the strategy never waits for nodes, which it would do without a limit.
        self._strategy = FedAvg(min_train_nodes=0, min_available_nodes=0)

    def columns(self) -> Columns:
        replies = self._ask_all(RecordDict(), wire.COLUMNS_ACTION)
        first, *others = (wire.unpack_facts(reply.content, Columns) for reply in replies)
        if any(other != first for other in others):
            raise QFraudError("the clients' columns differ")
        return first

    def statuses(self) -> list[ClientStatus]:
        replies = self._ask_all(RecordDict(), wire.STATUS_ACTION)
        return [wire.unpack_facts(reply.content, ClientStatus) for reply in replies]

    def total(self, briefing: Briefing, question: Question, array: Floats | None = None) -> Floats:
        total = np.zeros(question.shape())
        for reply in self._ask_all(wire.pack_question(briefing, question, array), wire.SUM_ACTION):
            total += wire.unpack_array(reply.content.array_records[wire.ARRAYS])
        return total

    def train(self, briefing: Briefing, round_number: int, weights: Floats) -> Update:
        requests = self._strategy.configure_train(
            round_number, wire.pack_array(weights), wire.pack_briefing(briefing), self._grid
        )
        replies = self._exchange(requests)
        shares = [reply.content.metric_records[wire.METRICS][wire.SHARE] for reply in replies]
        if not any(shares):
            raise QFraudError("no client has rows to train on")
        arrays, metrics = self._strategy.aggregate_train(round_number, replies)
        assert arrays is not None
        assert metrics is not None
        loss = float(np.asarray(metrics["loss"]))
        return Update(wire.unpack_array(arrays), float(np.sum(shares)), loss)

    def _ask_all(self, content: RecordDict, action: str) -> list[Message]:
        kind = f"{MessageType.QUERY}.{action}"
        return self._exchange(Message(content, node, kind) for node in self._grid.get_node_ids())

    def _exchange(self, requests: Iterable[Message]) -> list[Message]:
        """The replies in a fixed order, because the order of a sum changes its last digits."""
        requests = list(requests)
        replies = list(self._grid.send_and_receive(requests, timeout=_REPLY_SECONDS))
        failed = len(requests) - sum(not reply.has_error() for reply in replies)
        if failed:
            raise QFraudError(f"{failed} of {len(requests)} clients failed or did not answer")
        return sorted(replies, key=lambda reply: reply.metadata.src_node_id)
