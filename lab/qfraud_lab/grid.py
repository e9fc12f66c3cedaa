"""A Flower grid whose nodes are threads of this process."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from uuid import uuid4

from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from qfraud_server.local_grid import FIRST_NODE, LocalGrid, node_context, set_message_id


def run_in_process(server: ServerApp, clients: Sequence[ClientApp]) -> None:
    """Run `server` to its end, with a node for each of `clients`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(cores)
    try:
        _ThreadGrid(clients, pool).serve(server)
    finally:
        pool.shutdown(cancel_futures=True)


class _ThreadGrid(LocalGrid):
    def __init__(self, clients: Sequence[ClientApp], pool: ThreadPoolExecutor) -> None:
        super().__init__()
        numbered = enumerate(clients, FIRST_NODE)
        self._nodes = {node: (app, node_context(node)) for node, app in numbered}
        self._pool = pool
        self._pending: dict[str, Future[Message]] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {}
        for message in messages:
            set_message_id(message, key := uuid4().hex)
            pushed[key] = self._pool.submit(self._answer, message)
        self._pending |= pushed
        return list(pushed)

    def _answer(self, message: Message) -> Message:
        """Timed here, so that the wait for a free thread does not count against a client."""
        node, began = message.metadata.dst_node_id, time.monotonic()
        app, context = self._nodes[node]
        reply = app(message, context)
        self.seconds_taken[node] = time.monotonic() - began
        return reply

    def await_replies(self, message_ids: Collection[str], seconds: float | None) -> None:
        wait([self._pending[key] for key in message_ids], seconds)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        done = [key for key in message_ids if self._pending[key].done()]
        return [self._pending.pop(key).result() for key in done]

    def withdraw(self, message_ids: Iterable[str]) -> None:
        for key in message_ids:
            if work := self._pending.pop(key, None):
                work.cancel()
