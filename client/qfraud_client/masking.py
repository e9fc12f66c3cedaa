"""The ClientApp's part in secure aggregation."""

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from qfraud.core.arrays import Floats
from qfraud.federation import wire
from qfraud.privacy.secure_aggregation.member import Member
from qfraud.privacy.secure_aggregation.steps import Closing, Delivery, Invitation, Step
from qfraud_client.settings import Consent
from qfraud_client.state import ClientState


class Masking:
    def __init__(self, name: str, consent: Consent, state: ClientState | None = None) -> None:
        stored = (state.secrets(), state.keep_secrets) if state else ()
        self._name, self._member = name, Member(name, consent.min_group, *stored)

    def serve(self, app: ClientApp) -> None:
        """Have `app` answer the steps before and after the one that carries a vector."""
        member = self._member

        def reply(step: Step, message: Message) -> Message:
            return Message(wire.signed(wire.pack_step(step), self._name), reply_to=message)

        @app.query(wire.GREET_ACTION)
        def greet(message: Message, context: Context) -> Message:
            return reply(member.greet(), message)

        @app.query(wire.DEAL_ACTION)
        def deal(message: Message, context: Context) -> Message:
            return reply(member.deal(wire.unpack_step(message.content, Invitation)), message)

        @app.query(wire.UNMASK_ACTION)
        def unmask(message: Message, context: Context) -> Message:
            return reply(member.reveal(wire.unpack_step(message.content, Closing)), message)

    def peers(self, request: RecordDict) -> tuple[str, ...]:
        """The banks in the request's sum, in order of name. None if it asks for no mask."""
        return self._member.group() if wire.has_step(request) else ()

    def masked(self, values: Floats, request: RecordDict, topic: str | None) -> RecordDict:
        delivery = wire.unpack_step(request, Delivery)
        return wire.pack_masked(self._member.mask(delivery, values, topic))
