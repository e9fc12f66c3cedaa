"""The one ClientApp."""

from collections.abc import Callable

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from qfraud.errors import InputError
from qfraud.protocol import wire
from qfraud.training.participant import Participant


def build_client_app(participant: Participant, on_error: Callable[[Exception], None]) -> ClientApp:
    """`on_error` hears of an error at the bank. The server gets only a code."""

    def hide_errors(message: Message, context: Context, handle: ClientAppCallable) -> Message:
        try:
            return handle(message, context)
        except Exception as error:
            on_error(error)
            code = wire.Failure.BAD_DATA if isinstance(error, InputError) else wire.Failure.INTERNAL
            return Message(Error(code), reply_to=message)

    app = ClientApp(mods=[hide_errors])

    @app.query(wire.COLUMNS_ACTION)
    def columns(message: Message, context: Context) -> Message:
        return Message(wire.pack_facts(participant.columns()), reply_to=message)

    @app.query(wire.STATUS_ACTION)
    def status(message: Message, context: Context) -> Message:
        return Message(wire.pack_facts(participant.status()), reply_to=message)

    @app.query(wire.SUM_ACTION)
    def answer(message: Message, context: Context) -> Message:
        total = participant.total(*wire.unpack_question(message.content))
        return Message(RecordDict({wire.ARRAYS: wire.pack_array(total)}), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        content = message.content
        number = int(str(content.config_records[wire.CONFIG][wire.ROUND]))
        weights = wire.unpack_array(content.array_records[wire.ARRAYS])
        update = participant.train(wire.unpack_briefing(content), number, weights)
        return Message(wire.pack_update(update), reply_to=message)

    return app
