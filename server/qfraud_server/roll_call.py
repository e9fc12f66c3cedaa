"""Whom the server waits for: the start, the quorum, the deadline, and the last handover."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing

from flwr.app import RecordDict
from flwr.serverapp import Grid

from qfraud.core.errors import QFraudError
from qfraud.data.names import listed
from qfraud.federation.events import Events
from qfraud_server.exchange import TICK_SECONDS, Answer, Content, Directory, Exchange
from qfraud_server.local_grid import LocalGrid
from qfraud_server.settings import Attendance

log = logging.getLogger(__name__)

_REMINDER_SECONDS = 30.0
_NAMES_SHOWN = 20


class RollCall:
    def __init__(self, grid: Grid, attendance: Attendance, events: Events) -> None:
        assert attendance.clients
        assert attendance.quorum
        self._grid, self._directory, self._rules = grid, Directory(grid, events), attendance
        self.clients, self.quorum = attendance.clients, attendance.quorum
        self.patience = attendance.patience
        self.max_message_mb = (grid if isinstance(grid, LocalGrid) else LocalGrid).max_message_mb
        self.signed_roster = grid.signed_roster if isinstance(grid, LocalGrid) else lambda: None

    def gather(self, regulars: Collection[str] = ()) -> None:
        """Wait for all clients or, in a run that resumes, for the `regulars` of its last round."""
        began, reminder = time.monotonic(), _Reminder(first_after=2)
        while True:
            online, vouched = self._online(), self._directory.vouched()
            missing = set(vouched) - online
            if regulars and vouched:
                missing = {node for node in missing if vouched[node] in regulars}
                wanted = len(online) + len(missing)
            else:
                wanted = len(regulars) or self.clients
            if len(online) >= wanted:
                return
            state = f"{len(online)} of {wanted} clients are here; {self._waiting_for(missing)}"
            if time.monotonic() - began >= self._rules.join_wait:
                log.warning("After %g s, %s. A quorum will now do", self._rules.join_wait, state)
                return
            reminder.say(logging.INFO, state)
            time.sleep(TICK_SECONDS)

    def present(self) -> set[str] | None:
        """Who could start on a request now; None if one of them has yet to say its name."""
        online, known = self._online(), self._directory.known()
        return {known[node] for node in online} if online <= known.keys() else None

    def ask(
        self,
        topic: str,
        kind: str,
        content: Content,
        read: Callable[[RecordDict], Answer],
        *,
        only: Collection[str] | None = None,
        fewest: int = 0,
    ) -> dict[str, Answer]:
        """The answers in order of name, because the order of a sum changes its last digits.

        It waits for a quorum, or for the `fewest` that will do. If `only` some are asked, and
        they cannot make that many, their answers come back all the same.
        """
        fewest = fewest or self.quorum
        deadline, short_since = time.monotonic() + self._rules.round_deadline, math.inf
        slow, short = _Reminder(first_after=_REMINDER_SECONDS), _Reminder(first_after=0)
        with closing(Exchange(self._directory, topic, kind, content, read)) as exchange:
            online = self._online(only)
            exchange.invite(online)
            while True:
                exchange.collect(online)
                online, now, have = self._online(only), time.monotonic(), len(exchange.answers)
                in_time = len(exchange.awaited & online) if now < deadline else 0
                if have + in_time < fewest:
                    exchange.invite(online)
                expected = exchange.awaited & online
                hopeless = have + len(expected) < fewest
                if have >= fewest and (not expected or now >= deadline):
                    break
                if hopeless and only is not None:
                    break
                if not hopeless and now < deadline:
                    short_since = math.inf
                    slow.say(logging.INFO, f"For {topic}, {self._waiting_for(expected)}")
                    continue
                short_since = min(short_since, now)
                missing = (set(self._directory.known()) | exchange.awaited) - exchange.answered
                state = (
                    f"{topic} has {have} of the {fewest} replies that make a quorum; "
                    + self._waiting_for(missing)
                )
                if (left := short_since + self._rules.patience - now) <= 0:
                    raise QFraudError(f"gave up after {self._rules.patience:g} s: {state}")
                short.say(logging.WARNING, f"{state}, for {left:.0f} s more")
            self._report_absent(topic, exchange.awaited, online)
        return dict(sorted(exchange.answers.items()))

    def deliver(
        self, kind: str, content: RecordDict, owed: set[str], on_receipt: Callable[[str], None]
    ) -> set[str]:
        """Send to whoever is here, and wait for those it is `owed`. Returns who did not take it."""
        began, reminder = time.monotonic(), _Reminder(first_after=5)
        receipts: set[str] = set()
        exchange = Exchange(self._directory, "the handover", kind, content, lambda content: None)
        with closing(exchange):
            while True:
                online, vouched = self._online(), self._directory.vouched()
                exchange.invite(online)
                left = (owed & set(vouched.values()) if vouched else owed) - receipts
                busy = exchange.awaited & online
                limit = max(self._rules.handover_wait, self._rules.round_deadline if busy else 0)
                if not (left or busy) or time.monotonic() - began >= limit:
                    return left
                reminder.say(logging.INFO, f"The model waits for {listed_names(sorted(left))}")
                exchange.collect(online)
                for name in exchange.answers.keys() - receipts:
                    on_receipt(name)
                    receipts.add(name)

    def _online(self, only: Collection[str] | None = None) -> set[int]:
        online = set(self._grid.get_node_ids())
        return online if only is None else online & self._nodes(only)

    def _nodes(self, names: Collection[str]) -> set[int]:
        return {node for node, name in self._directory.known().items() if name in names}

    def _waiting_for(self, nodes: Iterable[int]) -> str:
        return f"waiting for {listed_names(self._directory.names(nodes)) or 'more to join'}"

    def _report_absent(self, topic: str, absent: set[int], online: set[int]) -> None:
        for nodes, why in ((absent & online, "past the deadline"), (absent - online, "gone")):
            if nodes:
                names = listed_names(self._directory.names(nodes))
                log.warning("Closed %s without %s (%s)", topic, names, why)


def listed_names(names: list[str]) -> str:
    return listed(names, _NAMES_SHOWN, str)


class _Reminder:
    """Says what the server waits for, but not at every tick."""

    def __init__(self, first_after: float) -> None:
        self._due = time.monotonic() + first_after

    def say(self, level: int, text: str) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REMINDER_SECONDS
            log.log(level, "%s", text)
