"""Flower grids that live in the ServerApp's own process, and so need not be polled."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping

from flwr.app import Context, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from threadpoolctl import threadpool_limits

from qfraud.federation.kits import SignedRoster
from qfraud.federation.link import DEFAULT_MESSAGE_MEGABYTES

FIRST_NODE = SUPERLINK_NODE_ID + 1
_RUN_ID = 1


def node_context(node: int) -> Context:
    return Context(_RUN_ID, node, node_config={}, state=RecordDict(), run_config={})


class LocalGrid(Grid):
    """A Flower grid that adds waiting for replies and withdrawing requests."""

    max_message_mb = DEFAULT_MESSAGE_MEGABYTES

    def __init__(self) -> None:
        TaskIdentity.run_id, TaskIdentity.task_id = _RUN_ID, 1
        TaskIdentity.node_id = SUPERLINK_NODE_ID
        self._run = Run.create_empty(_RUN_ID)
        self.seconds_taken: dict[int, float] = {}  # for each node's last reply

    def serve(self, app: ServerApp) -> None:
        # Threads within BLAS would fight the clients for cores, and change a sum's last digits.
        with threadpool_limits(1):
            app(self, node_context(SUPERLINK_NODE_ID))

    @abstractmethod
    def await_replies(self, message_ids: Collection[str], seconds: float | None) -> None:
        """Return once all have replies, or else after `seconds`."""

    @abstractmethod
    def withdraw(self, message_ids: Iterable[str]) -> None:
        """Forget these requests, and drop any reply to them."""

    def names(self) -> Mapping[int, str]:
        """Every node that may join, if the grid can vouch for their names."""
        return {}

    def signed_roster(self) -> SignedRoster | None:
        """What the banks check each other's keys against, if they have kits."""
        return None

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

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        keys = list(self.push_messages(messages))
        self.await_replies(keys, timeout)
        replies = list(self.pull_messages(keys))
        self.withdraw(keys)
        return replies


def set_message_id(message: Message, key: str) -> None:
    """Set the id as Flower's grids do, since there is no setter."""
    message.metadata.__dict__["_message_id"] = key
