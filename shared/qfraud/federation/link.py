"""What the hub and its nodes agree on, beside the messages of Flower's Fleet API."""

from enum import StrEnum
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from qfraud.core.errors import InputError

VERSION = "4"
DEFAULT_PORT = 9092
MEGABYTE = 1 << 20
DEFAULT_MESSAGE_MEGABYTES = 64
CLOCK_TOLERANCE_SECONDS = 300

JOIN, PULL, PUSH, BEAT, LEAVE = (
    f"/v1/fleet/{call}"
    for call in (
        "activate-node",
        "pull-messages",
        "push-messages",
        "send-node-heartbeat",
        "deactivate-node",
    )
)

# From the node. A session is one process's stay, so that two with the same kit are told apart.
VERSION_HEADER, SESSION_HEADER = "qfraud-protocol", "qfraud-session"
# From the hub.
BEAT_HEADER, LIMIT_HEADER, REFUSAL_HEADER = "qfraud-beat", "qfraud-limit", "qfraud-refusal"


class Refusal(StrEnum):
    """Why the hub turned a call down. The response's body says it in words."""

    VERSION = "version"
    SIGNATURE = "signature"
    UNKNOWN_KEY = "unknown-key"
    REVOKED_KEY = "revoked-key"
    CLOCK = "clock"
    NOT_JOINED = "not-joined"
    REPLACED = "replaced"
    IMPERSONATION = "impersonation"
    TOO_LARGE = "too-large"
    MALFORMED = "malformed"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int = DEFAULT_PORT) -> Self:
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.netloc == text and "@" not in text and " " not in text:
                parts.hostname.encode("idna")
                return cls(parts.hostname, default_port if parts.port is None else parts.port)
        except ValueError:
            pass
        raise InputError(f"{text!r} is not an address; write HOST:PORT, or [IPV6]:PORT")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
