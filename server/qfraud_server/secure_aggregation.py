"""Drives secure aggregation: who takes part in each sum, and what happens when some drop out."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flwr.app import RecordDict

from qfraud.core.arrays import Floats
from qfraud.core.errors import QFraudError
from qfraud.core.failures import NumbersError, UnreadableError
from qfraud.federation import signatures, wire
from qfraud.federation.kits import SignedRoster
from qfraud.privacy.secure_aggregation.collector import Collector, Sealed
from qfraud.privacy.secure_aggregation.fixed_point import FixedPoint
from qfraud.privacy.secure_aggregation.steps import Dealt, Greeting, Padded, Revealed
from qfraud_server.roll_call import RollCall, listed_names

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class Sum:
    """An unmasked sum, and the banks whose vectors are in it."""

    values: Floats
    survivors: list[str]


class Journal:
    """Stores each sum under its request, so that a restarted server never makes one twice.

    This base class stores nothing, for a run that cannot be resumed.
    """

    def sum_for(self, request: str) -> Sealed | Sum | None:
        return None

    def keep_sum(self, request: str, state: Sealed | Sum) -> None:
        """Store the latest state of the sum."""


@dataclass(frozen=True)
class SumRequest:
    """A request that each bank answers with `size` numbers. `topic` names it in the log."""

    topic: str
    kind: str
    content: RecordDict
    size: int
    check: Callable[[Floats], None] = lambda values: (
        None
    )  # raises NumbersError for an impossible sum
    is_round: bool = False

    @cached_property
    def digest(self) -> str:
        return wire.digest(self.content)


class SecureAggregation:
    """Runs sums over the banks of a roll call, and keeps each sum's state in `journal`."""

    def __init__(self, roll: RollCall, journal: Journal) -> None:
        self._roll, self._journal = roll, journal
        self._keys: dict[str, Greeting] = {}
        self._roster: SignedRoster | None = None  # which the banks in `_keys` have been shown

    def total(self, request: SumRequest) -> Sum:
        """The sum of the replies. A round that had to be skipped has no survivors."""
        state, again = self._journal.sum_for(request.digest), False
        while not isinstance(state, Sum):
            patience = _Patience(self._roll.patience, request.topic)
            sealed = state or self._collect(request, patience)
            try:
                state = self._finish(request, sealed, patience)
            except _GaveUpError as error:
                if again or len(self._roll.present() or ()) < self._roll.quorum:
                    raise
                again = True
                # Late shares could still open this sum, so never redo a round with other banks.
                outcome = "is skipped" if request.is_round else "is made again without them"
                log.warning("The server %s. It %s", error, outcome)
                state = Sum(np.zeros(request.size), []) if request.is_round else None
        self._journal.keep_sum(request.digest, state)
        return state

    def padded_total(
        self, request: SumRequest, among: Collection[str] = ()
    ) -> tuple[Padded, list[str]] | None:
        """A sum that only the banks can read, and those banks. None if one of them has left."""
        patience = _Patience(self._roll.patience, request.topic)
        if among:
            collector, stayed = self._try(request, {*among})
            if stayed != {*among}:
                return None
            sealed = collector.seal()
        else:
            sealed = self._collect(request, patience)
        if (total := self._unmask(request.topic, sealed, patience)) is None:
            return None
        padded = Padded(sum_id=sealed.closing.sum_id, total=total.to_bytes())
        return padded, sealed.closing.survivors

    def _finish(self, request: SumRequest, sealed: Sealed, patience: "_Patience") -> Sum:
        survivors, spoiled = sealed.closing.survivors, False
        while True:
            try:
                if (total := self._unmask(request.topic, sealed, patience)) is not None:
                    request.check(values := total.values())
                    return Sum(values, survivors)
            except NumbersError as error:
                if spoiled:
                    raise NumbersError(f"a bank has spoiled {request.topic}: {error}") from None
                spoiled = True
            # Shares have come out, so the only sum that may follow is over the same banks.
            sealed = self._collect(request, patience, exactly=survivors)

    def _collect(
        self, request: SumRequest, patience: "_Patience", exactly: Collection[str] = ()
    ) -> Sealed:
        """Deal and mask, until every bank of a try has stayed to its end.

        A failed try has unmasked nothing. The next is among those that stayed, so the tries come
        to an end, and none waits again for a bank that was late.
        """
        fewest = len(exactly) or max(self._roll.quorum, 2)
        while True:
            group = self._present()
            invited = set(exactly or group)
            group &= invited
            while len(group) >= fewest:
                collector, stayed = self._try(request, group)
                if stayed == group:
                    self._journal.keep_sum(request.digest, sealed := collector.seal())
                    return sealed
                if len(stayed) >= fewest:
                    gone = listed_names(sorted(group - stayed))
                    log.info("Beginning %s again, without %s", request.topic, gone)
                group = stayed
            patience.wait(
                f"has {len(group)} of the {fewest} replies that make a quorum; "
                f"waiting for {listed_names(sorted(invited - group)) or 'more to join'}"
            )

    def _try(self, request: SumRequest, group: set[str]) -> tuple[Collector, set[str]]:
        """Also returns the banks that stayed. It ends at the first step that one has left."""
        collector = Collector({name: self._keys[name] for name in sorted(group)}, request.size)

        def stayed(
            kind: str, content: Callable[[str], RecordDict], take: Callable[[str, RecordDict], None]
        ) -> set[str]:
            def read(reply: RecordDict) -> None:
                take(wire.sender(reply), reply)

            return set(self._roll.ask(request.topic, kind, content, read, only=group))

        present = stayed(
            wire.query_type(wire.DEAL_ACTION),
            lambda name: wire.pack_step(collector.invitation(name)),
            lambda name, reply: collector.take_shares(name, wire.unpack_step(reply, Dealt)),
        )
        for name in group - present:
            del self._keys[name]  # it may have a new one
        if present == group:
            present = stayed(
                request.kind,
                lambda name: wire.pack_step(collector.delivery(name), request.content),
                lambda name, reply: collector.take_vector(name, wire.unpack_masked(reply)),
            )
        return collector, present

    def _present(self) -> set[str]:
        """The banks that are present and whose keys are known. This waits for a quorum."""
        here = self._roll.present()
        if (roster := self._roll.signed_roster()) != self._roster:
            self._roster, self._keys = roster, {}
        if here is None or len(here) < self._roll.quorum or not here <= self._keys.keys():
            greetings = self._roll.ask(
                "the exchange of keys",
                wire.query_type(wire.GREET_ACTION),
                wire.pack_step(roster) if roster else RecordDict(),
                self._read_greeting,
            )
            self._keys |= greetings
            return set(greetings)
        return here

    def _read_greeting(self, reply: RecordDict) -> Greeting:
        """The banks check this too, but one bad signature would make them all refuse the sum."""
        greeting, name, roster = wire.unpack_step(reply, Greeting), wire.sender(reply), self._roster
        if roster and not signatures.vouches_for(roster, name, greeting.key, greeting.signature):
            raise UnreadableError("its key for sums is not signed by a key on the roster")
        return greeting

    def _unmask(self, topic: str, sealed: Sealed, patience: "_Patience") -> FixedPoint | None:
        """The unmasked sum, or None if too many banks have lost their shares."""
        if not sealed.is_whole:
            return None
        revealed: dict[str, Revealed] = {}
        waiting = set(sealed.closing.survivors)
        while True:
            if self._roll.present() is None:
                self._present()  # on upstream Flower, only a reply tells a node's name
            replies = self._roll.ask(
                f"the unmasking of {topic}",
                wire.query_type(wire.UNMASK_ACTION),
                wire.pack_step(sealed.closing),
                lambda reply: sealed.checked(wire.sender(reply), wire.unpack_step(reply, Revealed)),
                only=waiting,
                fewest=1,
            )
            waiting -= replies.keys()
            revealed |= {name: reply for name, reply in replies.items() if reply.shares}
            if sealed.can_open(revealed):
                return sealed.open(revealed)
            if not sealed.can_open(revealed.keys() | waiting):
                log.warning("Too many banks have lost their shares, so %s is masked anew", topic)
                return None
            patience.wait(f"lacks shares to unmask it; waiting for {listed_names(sorted(waiting))}")


class _GaveUpError(QFraudError):
    """A sum's time limit has passed."""


class _Patience:
    """One time limit for all the waits within a sum. It starts at the first wait."""

    def __init__(self, seconds: float, topic: str) -> None:
        self._seconds, self._topic = seconds, topic
        self._until: float | None = None
        self._said = ""

    def wait(self, state: str) -> None:
        self._until = self._until or time.monotonic() + self._seconds
        if (left := self._until - time.monotonic()) <= 0:
            raise _GaveUpError(f"gave up after {self._seconds:g} s: {self._topic} {state}")
        if state != self._said:
            self._said = state
            log.warning("%s %s, for %.0f s more", self._topic, state, left)
        time.sleep(min(_PAUSE_SECONDS, left))
