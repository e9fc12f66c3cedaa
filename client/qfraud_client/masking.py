"""The ClientApp's part in secure aggregation."""

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from qfraud.core.arrays import Floats
from qfraud.federation import wire
from qfraud.federation.kits import SignedRoster
from qfraud.privacy.secure_aggregation.fixed_point import Words
from qfraud.privacy.secure_aggregation.member import Member
from qfraud.privacy.secure_aggregation.steps import Closing, Delivery, Invitation, Step
from qfraud_client.peer_share import PeerShare
from qfraud_client.peers import Peers
from qfraud_client.settings import Consent
from qfraud_client.state import ClientState


class Masking:
    """A real bank has `peers` and a `share` to check. In a simulation, one person owns them all."""

    def __init__(
        self,
        name: str,
        consent: Consent,
        state: ClientState | None = None,
        peers: Peers | None = None,
        share: PeerShare | None = None,
    ) -> None:
        stored = (state.secrets(), state.keep_secrets) if state else ()
        self._name, self._member = name, Member(name, consent.min_group, *stored)
        self._peers, self._share = peers, share

    def serve(self, app: ClientApp) -> None:
        """Have `app` answer the steps before and after the one that carries a vector."""
        member, peers, share = self._member, self._peers, self._share

        def reply(step: Step, message: Message) -> Message:
            return Message(wire.signed(wire.pack_step(step), self._name), reply_to=message)

        @app.query(wire.GREET_ACTION)
        def greet(message: Message, context: Context) -> Message:
            greeting, request = member.greet(), message.content
            roster = wire.unpack_step(request, SignedRoster) if wire.has_step(request) else None
            return reply(peers.greeting(greeting, roster) if peers else greeting, message)

        @app.query(wire.DEAL_ACTION)
        def deal(message: Message, context: Context) -> Message:
            invitation = wire.unpack_step(message.content, Invitation)
            if peers:
                peers.check(invitation)
            return reply(member.deal(invitation, share.classes if share else b""), message)

        @app.query(wire.UNMASK_ACTION)
        def unmask(message: Message, context: Context) -> Message:
            return reply(member.reveal(wire.unpack_step(message.content, Closing)), message)

    def peers(self, request: RecordDict) -> tuple[str, ...]:
        """The banks in the request's sum, in order of name. None if it asks for no mask.

        They are checked here, before any work is done or any privacy budget is spent on them.
        """
        if not wire.has_step(request):
            return ()
        group = self._member.group()
        if self._share:
            classes = self._member.size_classes(wire.unpack_step(request, Delivery))
            needs_labels = wire.unpack_run_config(request)[0].settings.needs_labels
            others = [name for name in group if name != self._name]
            self._share.check(classes, others, needs_labels=needs_labels)
        if self._peers:
            self._peers.note(group)
        return group

    def padded(self, words: Words, request: RecordDict) -> RecordDict:
        delivery = wire.unpack_step(request, Delivery)
        return wire.pack_masked(self._member.mask_and_pad(delivery, words))

    def opened(self, request: RecordDict, size: int) -> tuple[tuple[str, ...], Words]:
        """The banks in the padded sum that the request brings, and that sum."""
        return self._member.group(), self._member.without_pad(wire.unpack_padded(request), size)

    def masked(self, values: Floats, request: RecordDict, topic: str | None) -> RecordDict:
        delivery = wire.unpack_step(request, Delivery)
        return wire.pack_masked(self._member.mask(delivery, values, topic))
