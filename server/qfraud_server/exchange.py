"""One request, sent to many clients, and the replies that pass their checks."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from qfraud.core.failures import NumbersError, UnreadableError, explain_failure
from qfraud.federation import wire
from qfraud.federation.events import Asked, Events, Replied, StepClosed
from qfraud_server.local_grid import LocalGrid

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Content = RecordDict | Callable[[str], RecordDict]  # the same for all, or by the client's name

TICK_SECONDS = 0.25
_POLL_SECONDS = 1.0  # each look at a SuperLink is a call over HTTP
_RETRY_SECONDS = 5.0
_TIME_TO_LIVE = 30 * 86_400.0  # longer than any deadline: the server closes a step, not Flower


class Directory:
    """The nodes' names: those that the grid vouches for, or else those that replies give."""

    def __init__(self, grid: Grid, events: Events) -> None:
        self.grid, self.events = grid, events
        self._claimed: dict[int, str] = {}

    def vouched(self) -> dict[int, str]:
        return dict(self.grid.names()) if isinstance(self.grid, LocalGrid) else {}

    def known(self) -> dict[int, str]:
        return self.vouched() or self._claimed

    def names(self, nodes: Iterable[int]) -> list[str]:
        known = self._claimed | self.vouched()
        return sorted(known.get(node, f"node {node}") for node in nodes)

    def name(self, node: int) -> str:
        return self._claimed.get(node) or self.names([node])[0]

    def accept(self, node: int, name: str) -> None:
        if self._claimed.get(node) != name:
            if self.vouched().get(node, name) != name:
                raise UnreadableError(f"it is in the name of {name!r}")
            self._claimed[node] = name


class Exchange(Generic[Answer]):
    def __init__(
        self,
        directory: Directory,
        topic: str,
        kind: str,
        content: Content,
        read: Callable[[RecordDict], Answer],
    ) -> None:
        self._directory, self._grid = directory, directory.grid
        self._topic, self._kind, self._content, self._read = topic, kind, content, read
        self._pending: dict[str, int] = {}
        self._retry_at: dict[int, float] = {}
        self._asked_at: dict[int, float] = {}
        self.answered: set[int] = set()
        self.answers: dict[str, Answer] = {}

    @property
    def awaited(self) -> set[int]:
        return set(self._pending.values())

    def invite(self, nodes: set[int]) -> None:
        """Ask those that have not been asked. One that failed gets a pause first."""
        now = time.monotonic()
        fresh = [
            node
            for node in sorted(nodes - self.answered - self.awaited)
            if self._retry_at.get(node, now) <= now
        ]
        if fresh:
            content, names = self._content, self._directory.known()
            contents = [content(names[node]) if callable(content) else content for node in fresh]
            requests = [
                Message(records, node, self._kind, ttl=_TIME_TO_LIVE)
                for node, records in zip(fresh, contents, strict=True)
            ]
            self._asked_at |= dict.fromkeys(fresh, now)
            self._directory.events.emit(Asked(self._directory.names(fresh)))
            keys = self._grid.push_messages(requests)
            # SuperLink gives no key for a node that has just gone.
            self._pending |= {key: node for key, node in zip(keys, fresh, strict=False) if key}

    def collect(self, online: set[int]) -> None:
        """Wait a moment for the `online` nodes' replies, and take in all that have come."""
        expected = [key for key, node in self._pending.items() if node in online]
        if not isinstance(self._grid, LocalGrid):
            time.sleep(_POLL_SECONDS)
        elif expected:
            self._grid.await_replies(expected, TICK_SECONDS)
        else:
            time.sleep(TICK_SECONDS)
        for reply in self._grid.pull_messages(list(self._pending)) if self._pending else ():
            node = self._pending.pop(reply.metadata.reply_to_message_id, None)
            if node is None:
                continue
            problem = self._take(node, reply)
            name = self._directory.name(node)
            is_update, seconds = self._kind == MessageType.TRAIN, self._seconds_taken(node)
            self._directory.events.emit(Replied(name, is_update, seconds, problem))
            if problem:
                log.warning("%s is left out of %s: %s", name, self._topic, problem)
                self._retry_at[node] = time.monotonic() + _RETRY_SECONDS

    def _seconds_taken(self, node: int) -> float:
        """Replies are collected in batches, so only a grid knows when each one came."""
        timed = self._grid.seconds_taken if isinstance(self._grid, LocalGrid) else {}
        return timed.get(node, time.monotonic() - self._asked_at[node])

    def _take(self, node: int, reply: Message) -> str | None:
        if reply.has_error():
            return explain_failure(reply.error.code)
        try:
            name = wire.sender(reply.content)
            self._directory.accept(node, name)
            if name in self.answers:
                raise UnreadableError("another node has answered in the same name")
            self.answers[name] = self._read(reply.content)
        except (UnreadableError, NumbersError) as error:
            return f"its reply is refused, as {error}"
        self.answered.add(node)
        return None

    def close(self) -> None:
        """A reply that comes after this matches no request, and is dropped."""
        self._directory.events.emit(StepClosed())
        if isinstance(self._grid, LocalGrid):
            self._grid.withdraw(self._pending)
