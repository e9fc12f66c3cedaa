"""The hub's mailboxes, which lie between the ServerApp and the Fleet API.

Flower's own LinkState hands a request out once, and locks a restarted node out for a minute. Here
a request stays in its mailbox until it is answered or withdrawn, and a node may always join again.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from uuid import uuid4

from flwr.app import Message

from qfraud.federation.kits import SignedRoster
from qfraud_server.hub.roster import Roster
from qfraud_server.local_grid import FIRST_NODE, LocalGrid, set_message_id
from qfraud_server.record.live import Presence

log = logging.getLogger(__name__)

_LONGEST_BEAT_SECONDS = 10.0


@dataclass
class Mailbox:
    """One client's session and open requests. Times are by the monotonic clock."""

    node: int
    name: str
    session: str | None = None
    heard_at: float = 0.0
    lost: bool = False
    requests: dict[str, Message] = field(default_factory=dict)
    asked_at: float = 0.0
    working_on: str | None = None
    wake: Callable[[], object] = lambda: None  # ends the node's long poll


class HubGrid(LocalGrid):
    """A Flower grid of mailboxes. A node that is silent for `lost_after` seconds is lost."""

    def __init__(self, roster: Roster, lost_after: float) -> None:
        super().__init__()
        self._roster, self._lost_after = roster, lost_after
        self.beat_seconds = min(lost_after / 4, _LONGEST_BEAT_SECONDS)
        self._changed = threading.Condition()
        self._by_name: dict[str, Mailbox] = {}
        self._by_node: dict[int, Mailbox] = {}
        self._open: dict[str, Mailbox] = {}
        self._replies: dict[str, Message] = {}
        self._awaited: set[str] = set()

    def mailbox(self, name: str) -> Mailbox:
        with self._changed:
            if name not in self._by_name:
                box = Mailbox(FIRST_NODE + len(self._by_name), name)
                self._by_name[name] = self._by_node[box.node] = box
            return self._by_name[name]

    # The nodes' side.

    def join(self, box: Mailbox, session: str) -> None:
        if box.session != session:
            log.info("%s has %s", box.name, "joined again" if box.heard_at else "joined")
        with self._changed:
            box.heard_at, box.lost = time.monotonic(), False
            box.session, box.working_on = session, None

    def leave(self, box: Mailbox) -> None:
        box.session = None
        log.info("%s has left", box.name)

    def hear_from(self, box: Mailbox) -> None:
        box.heard_at = time.monotonic()
        if box.lost:
            box.lost = False
            log.info("%s is back", box.name)

    def next_request(self, box: Mailbox) -> Message | None:
        with self._changed:
            box.working_on = next(iter(box.requests), None)
            return None if box.working_on is None else box.requests[box.working_on]

    def take_reply(self, box: Mailbox, reply: Message) -> None:
        key = reply.metadata.reply_to_message_id
        with self._changed:
            late = box.working_on == key and key not in box.requests
            box.working_on = None
            if box.requests.pop(key, None) is not None:
                del self._open[key]
                self._replies[key] = reply
                self.seconds_taken[box.node] = time.monotonic() - box.asked_at
                self._awaited.discard(key)
                if not self._awaited:
                    self._changed.notify_all()
        if late:
            log.warning("%s replied after its step had closed; the reply is dropped", box.name)

    # The ServerApp's side.

    def names(self) -> dict[int, str]:
        return {self.mailbox(name).node: name for name in self._roster.current().names}

    def signed_roster(self) -> SignedRoster | None:
        return self._roster.current().signed

    def presence(self) -> dict[str, tuple[Presence, float | None]]:
        """Each allowed client's presence, and the seconds since it was last heard from."""
        now = time.monotonic()

        def presence_of(box: Mailbox) -> Presence:
            if box.session is None:
                return "left" if box.heard_at else "absent"
            if now - box.heard_at > self._lost_after:
                return "lost"
            return "silent" if now - box.heard_at > 2 * self.beat_seconds else "here"

        boxes = map(self.mailbox, self._roster.current().names)
        return {b.name: (presence_of(b), now - b.heard_at if b.heard_at else None) for b in boxes}

    def get_node_ids(self) -> list[int]:
        """The nodes that could start a request now, so none still busy with a closed step."""
        allowed, now = self._roster.current().names, time.monotonic()
        with self._changed:
            boxes = [box for box in self._by_name.values() if box.session and box.name in allowed]
            for box in boxes:
                if not box.lost and now - box.heard_at > self._lost_after:
                    box.lost = True
                    log.warning("%s is lost: no word for %g s", box.name, self._lost_after)
            return [
                box.node
                for box in boxes
                if not box.lost and (box.working_on is None or box.working_on in box.requests)
            ]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        keys = []
        with self._changed:
            for message in messages:
                key, box = uuid4().hex, self._by_node[message.metadata.dst_node_id]
                set_message_id(message, key)
                box.requests[key], self._open[key] = message, box
                box.asked_at = time.monotonic()
                box.wake()
                keys.append(key)
        return keys

    def await_replies(self, message_ids: Collection[str], seconds: float | None) -> None:
        with self._changed:
            self._awaited = self._open.keys() & message_ids
            self._changed.wait_for(lambda: not self._awaited, seconds)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        with self._changed:
            return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def withdraw(self, message_ids: Iterable[str]) -> None:
        with self._changed:
            for key in message_ids:
                self._replies.pop(key, None)
                if box := self._open.pop(key, None):
                    del box.requests[key]
