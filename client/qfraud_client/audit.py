"""A bank's own record of everything that it sends: one JSON object a line."""

import json
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import Context, Message, MessageType
from flwr.clientapp.typing import ClientAppCallable, Mod

from qfraud.core.files import PRIVATE_MODE
from qfraud.federation import wire
from qfraud.federation.messages import ClientStatus
from qfraud_client.state import writing_to

AUDIT_FILE_NAME = "audit.jsonl"
FORMAT_VERSION = 1

_KINDS = {
    wire.query_type(wire.COLUMNS_ACTION): "column_names",
    wire.query_type(wire.GREET_ACTION): "public_key",
    wire.query_type(wire.DEAL_ACTION): "sealed_shares",
    wire.query_type(wire.UNMASK_ACTION): "unmasking_shares",
    wire.query_type(wire.CHECK_ACTION): "check_passed",
    wire.query_type(wire.MODEL_ACTION): "receipt",
}


def auditing(folder: Path) -> Mod:
    def audit(message: Message, context: Context, handle: ClientAppCallable) -> Message:
        reply = handle(message, context)
        if reply.has_error():
            note_sending(folder, "error_code", 0, code=reply.error.code)
        else:
            size = sum(record.count_bytes() for record in reply.content.values())
            note_sending(folder, size=size, **_describe(message, reply))
        return reply

    return audit


def _describe(request: Message, reply: Message) -> dict[str, Any]:
    """Whether it is masked is read off the reply itself."""
    if request.metadata.message_type == wire.query_type(wire.STATUS_ACTION):
        jobs = wire.unpack_facts(reply.content, ClientStatus).device_jobs
        return {"kind": "status", "from_rows": any(job.real_rows for job in jobs)}
    if request.metadata.message_type == wire.query_type(wire.POOLED_ACTION):
        return {"kind": "signals_size", "from_rows": True}  # rounded, and of all banks together
    if kind := _KINDS.get(request.metadata.message_type):
        return {"kind": kind}
    run_config, terms = wire.unpack_run_config(request.content)
    facts: dict[str, Any] = {"from_rows": True, "masked": wire.is_masked(reply.content)}
    facts |= {"noised": run_config.settings.epsilon is not None}
    if request.metadata.message_type == MessageType.TRAIN:
        number = wire.unpack_round(request.content)
        return {"kind": "update", **facts, "run": terms.run, "round": number}
    if request.metadata.message_type == wire.query_type(wire.SIGNAL_ACTION):
        step = wire.unpack_signal_step(request.content)
        facts |= {"run": terms.run, "column": step.column, "read_by": "the other banks"}
        return {"kind": f"signals_{step.stage}", **facts}
    return {"kind": wire.unpack_query(request.content)[0].kind, **facts, "run": terms.run}


def note_peers(folder: Path, peers: Mapping[str, str | None], roster: int | None) -> None:
    """The one kind of line that stands for no message."""
    note_sending(folder, "peers", 0, to=None, peers=peers, roster=roster)


def note_sending(folder: Path, kind: str, size: int, **facts: object) -> None:
    """Called before the message leaves. One write appends a whole line."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"format_version": FORMAT_VERSION, "time": time, "to": "server", "kind": kind}
    text = json.dumps(line | {"bytes": size, "from_rows": False, "masked": False} | facts)
    with writing_to(folder), open(folder / AUDIT_FILE_NAME, "ab", opener=_for_the_owner) as file:
        file.write(f"{text}\n".encode())


def _for_the_owner(path: str, flags: int) -> int:
    return os.open(path, flags, PRIVATE_MODE)
