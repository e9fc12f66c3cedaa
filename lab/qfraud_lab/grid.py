"""A Flower grid whose nodes are threads of this process."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from threadpoolctl import threadpool_limits

_RUN_ID = 1


def run_in_process(server: ServerApp, clients: Sequence[ClientApp]) -> None:
    """Run `server` to its end, with a node for each of `clients`."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = _RUN_ID, SUPERLINK_NODE_ID, 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(cores)
    try:
        # The clients fill the cores; threads within BLAS would only fight them for it.
        with threadpool_limits(1):
            server(_ThreadGrid(clients, pool), _context(SUPERLINK_NODE_ID))
    finally:
        pool.shutdown(cancel_futures=True)


def _context(node: int) -> Context:
    return Context(_RUN_ID, node, node_config={}, state=RecordDict(), run_config={})


class _ThreadGrid(Grid):
    def __init__(self, clients: Sequence[ClientApp], pool: ThreadPoolExecutor) -> None:
        numbered = enumerate(clients, SUPERLINK_NODE_ID + 1)
        self._nodes = {node: (app, _context(node)) for node, app in numbered}
        self._pool = pool
        self._run = Run.create_empty(_RUN_ID)
        self._pending: dict[str, Future[Message]] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {}
        for message in messages:
            app, context = self._nodes[message.metadata.dst_node_id]
            pushed[uuid4().hex] = self._pool.submit(app, message, context)
        self._pending |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        done = [key for key in message_ids if self._pending[key].done()]
        return [self._pending.pop(key).result() for key in done]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        keys = self.push_messages(messages)
        wait([self._pending[key] for key in keys], timeout)
        return self.pull_messages(keys)
