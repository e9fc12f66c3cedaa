"""live.json: how a run stands now. It holds no number from any one client's rows."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from qfraud.backends.ibm.status import DeviceJob
from qfraud.core.errors import InputError
from qfraud.report.results import StoredScores

FORMAT_VERSION = 1
RECENT_ROUNDS = 20

Stage = Literal["waiting", "surveying", "training", "testing", "refitting", "finished"]
Presence = Literal["here", "silent", "lost", "left", "absent"]


@dataclass
class Client:
    """Times are the server's, in seconds since 1970."""

    presence: Presence = "here"
    heard_at: float | None = None
    back_at: float | None = None  # after it was lost, or had left
    asked_at: float | None = None  # while it owes a reply
    problem: str | None = None  # why it was left out of the last step that it was asked to
    backend: str = ""
    jobs: tuple[DeviceJob, ...] = ()
    recent: list[float | None] = field(default_factory=list)  # seconds a round; None if it missed
    missed: int = 0


@dataclass
class Live:
    run: str
    model: str
    preset: str
    started_at: float
    updated_at: float
    expected: int  # clients
    quorum: int
    privacy: dict[str, str]
    format_version: int = FORMAT_VERSION
    stage: Stage = "waiting"
    broke_off: Literal["failed", "stopped"] | None = None
    error: str | None = None
    ended_at: float | None = None
    round: int = 0  # those that are done
    rounds: int | None = None
    epsilon_spent: float | None = None
    kept: int = 0
    kept_scores: StoredScores | None = None  # of the validation rows
    clients: dict[str, Client] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        return _FORM.dump_json(self)


_FORM = TypeAdapter(Live)


def read_live(path: Path) -> Live:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] <= FORMAT_VERSION:
            return _FORM.validate_python(fields)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    raise InputError(f"{path} was written by a newer qfraud; upgrade this one")
