"""Relays an exchange of fraud signals, of which the server can read nothing."""

import logging

from flwr.app import ConfigRecord

from qfraud.core.errors import InputError, QFraudError
from qfraud.federation import wire
from qfraud.federation.link import MEGABYTE
from qfraud.privacy.secure_aggregation import NUMBER_BYTES
from qfraud.privacy.signals import SignalStep
from qfraud_server.roll_call import RollCall
from qfraud_server.secure_aggregation import Journal, SecureAggregation, SumRequest

log = logging.getLogger(__name__)

_MOST_TRIES, _MOST_STEPS = 5, 8


def exchange_signals(roll: RollCall, config: ConfigRecord, column: str) -> list[str]:
    """Returns the banks that took part. If one of them leaves, the others begin again."""
    secure = SecureAggregation(roll, Journal())  # a pad lasts for one sum, so none is stored
    for _ in range(_MOST_TRIES):
        if banks := _exchange(roll, secure, config, SignalStep(column=column)):
            return banks
        log.warning("A bank has left the exchange of signals for %r, which begins again", column)
    raise QFraudError(f"gave up the exchange of signals for {column!r} after {_MOST_TRIES} tries")


def _exchange(
    roll: RollCall, secure: SecureAggregation, config: ConfigRecord, step: SignalStep
) -> list[str] | None:
    banks: list[str] = []
    for _ in range(_MOST_STEPS):
        if (megabytes := step.size * NUMBER_BYTES / MEGABYTE) >= roll.max_message_mb:
            raise InputError(
                f"the signals for {step.column!r} need messages of {megabytes:.0f} MiB; raise "
                "--max-message-mb at the server and at each client, or train on a shorter period"
            )
        topic, kind = f"the signals' {step.stage}", wire.query_type(wire.SIGNAL_ACTION)
        request = SumRequest(topic, kind, wire.pack_signal_step(config, step), step.size)
        if (found := secure.padded_total(request, banks)) is None:
            return None
        total, banks = found
        steps = roll.ask(
            f"the handing out of {topic}",
            wire.query_type(wire.POOLED_ACTION),
            wire.pack_signal_step(config, step, total),
            lambda reply: wire.unpack_step(reply, SignalStep),
            only=banks,
            fewest=1,
        )
        if len(steps) < len(banks) or len({*steps.values()}) > 1:
            return None
        if (step := steps[banks[0]]).stage == "done":
            return banks
    raise QFraudError(f"a bank has spoiled the signals for {step.column!r}: they cannot be read")
