"""Both apps on the in-process grid, and ways to spoil a client's replies."""

from flwr.app import Error, Message

from qfraud.core.failures import Failure
from qfraud.federation.events import Events
from qfraud.model_api.settings import TrainingSettings
from qfraud_lab import grid
from qfraud_server.app import build_server_app
from qfraud_server.settings import Attendance

SETTINGS = TrainingSettings(rounds=4, local_steps=2, secure_sums=False)
TWO_OF_THREE = Attendance(clients=3, quorum=2, patience=0, handover_wait=0)


def run(apps, attendance=TWO_OF_THREE, settings=SETTINGS, store=None):
    outcomes = []
    attendance = attendance.model_copy(update={"clients": len(apps)})
    server = build_server_app(
        settings, Events(), outcomes.append, attendance=attendance, store=store
    )
    grid.run_in_process(server, apps)
    return outcomes[0] if outcomes else None


def tampering(app, when, change):
    def tampered(message, context):
        reply = app(message, context)
        return change(message, reply) if when(message) else reply

    return tampered


def is_training(message):
    return message.metadata.message_type == "train"


def failing(message, reply):
    return Message(Error(Failure.INTERNAL.value), reply_to=message)


class Crash(BaseException):
    pass
