"""The five calls of Flower's Fleet API that a resident node needs, with the hub's own guards.

No call serves code, and a message travels whole instead of as a tree of objects. All the private
parts of Flower that the hub's protocol needs are imported here.
"""

import asyncio
import logging
import time
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from flwr.common.constant import TIMESTAMP_HEADER
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import verify_signature
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from qfraud.federation import link
from qfraud.federation.link import Refusal
from qfraud_server.hub.grid import HubGrid, Mailbox
from qfraud_server.hub.roster import Roster

log = logging.getLogger(__name__)

_UPLOAD_SECONDS = 600
_SMALL_CALL_BYTES = 4096
_QUIET_SECONDS = 60  # between log lines about the same refusal
_STATUS = {
    Refusal.VERSION: 400,
    Refusal.MALFORMED: 400,
    Refusal.IMPERSONATION: 403,
    Refusal.NOT_JOINED: 409,
    Refusal.REPLACED: 409,
    Refusal.TOO_LARGE: 413,
}


class _RefusedError(Exception):
    def __init__(self, refusal: Refusal, words: str, name: str = "a caller") -> None:
        super().__init__(words)
        self.refusal, self.name = refusal, name


class FleetApi:
    """An ASGI app that checks each call against `roster`, and serves it from `grid`."""

    def __init__(self, grid: HubGrid, roster: Roster, max_bytes: int) -> None:
        self._grid, self._roster, self._max_bytes = grid, roster, max_bytes
        self._headers = {
            link.BEAT_HEADER: str(grid.beat_seconds),
            link.LIMIT_HEADER: str(max_bytes),
        }
        self._logged_at: dict[tuple[Refusal, str], float] = {}
        self._calls: dict[str, tuple[Any, Any]] = {
            link.JOIN: (fleet_pb2.ActivateNodeRequest, self._join),
            link.PULL: (fleet_pb2.PullMessagesRequest, self._pull),
            link.PUSH: (fleet_pb2.PushMessagesRequest, self._push),
            link.BEAT: (heartbeat_pb2.SendNodeHeartbeatRequest, self._beat),
            link.LEAVE: (fleet_pb2.DeactivateNodeRequest, self._leave),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._respond(request)
        except _RefusedError as error:
            self._log(error)
            headers = {link.REFUSAL_HEADER: error.refusal.value, "connection": "close"}
            response = Response(str(error), _STATUS.get(error.refusal, 401), headers, "text/plain")
        except (ClientDisconnect, TimeoutError):
            response = Response(status_code=408, headers={"connection": "close"})
        except Exception as error:  # uvicorn's own log is off: strangers could fill it
            log.error("A call to the hub failed: %r", error, exc_info=error)
            response = Response(status_code=500, headers={"connection": "close"})
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        path = request.scope["path"]
        if request.method != "POST" or path not in self._calls:
            return Response(status_code=404, headers={"connection": "close"})
        # Authenticate first, so that a stranger's body is never read.
        box = self._grid.mailbox(self._authenticate(request))
        if path != link.JOIN:
            self._check_session(box, request)
            self._grid.hear_from(box)
        kind, handle = self._calls[path]
        limit = self._max_bytes if path == link.PUSH else _SMALL_CALL_BYTES
        call = _parsed(kind.FromString, await _body(request, limit, box.name), box.name)
        if path != link.JOIN:
            _check_node(box, call.node_id if path == link.LEAVE else call.node.node_id)
        answer = await handle(box, call, request)
        return Response(answer.SerializeToString(), 200, self._headers, PROTOBUF_MEDIA_TYPE)

    def _authenticate(self, request: Request) -> str:
        """Check Flower's signed timestamp, and return the client's name or say why not."""
        headers, members = request.headers, self._roster.current()
        if headers.get(link.VERSION_HEADER) != link.VERSION:
            words = f"the server speaks qfraud's protocol {link.VERSION}; use the same release"
            raise _RefusedError(Refusal.VERSION, words)
        try:
            pem = b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER], validate=True).decode()
            signature = b64decode(headers[FLEET_HTTP_SIGNATURE_HEADER], validate=True)
            stamp = headers[TIMESTAMP_HEADER]
            ahead = (datetime.fromisoformat(stamp) - datetime.now(UTC)).total_seconds()
        except (KeyError, ValueError, TypeError):
            raise _RefusedError(Refusal.SIGNATURE, "the call is not signed") from None
        if pem in members.revoked:
            raise _RefusedError(Refusal.REVOKED_KEY, "its key is revoked", members.revoked[pem])
        if pem not in members.by_key:
            raise _RefusedError(Refusal.UNKNOWN_KEY, "its key is not on the server's list")
        name, key = members.by_key[pem]
        if not verify_signature(key, stamp.encode(), signature):
            raise _RefusedError(Refusal.SIGNATURE, "the signature is not that of the key")
        if abs(ahead) > link.CLOCK_TOLERANCE_SECONDS:
            words = (
                f"its clock is {abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'} the "
                f"server's, and {link.CLOCK_TOLERANCE_SECONDS} s is the limit; set both clocks"
            )
            raise _RefusedError(Refusal.CLOCK, words, name)
        return name

    def _check_session(self, box: Mailbox, request: Request) -> None:
        if box.session is None:
            raise _RefusedError(Refusal.NOT_JOINED, "it has to join first", box.name)
        if box.session != request.headers.get(link.SESSION_HEADER):
            words = "another process has joined with the same kit"
            raise _RefusedError(Refusal.REPLACED, words, box.name)

    async def _join(self, box: Mailbox, call: Any, request: Request) -> Any:
        if not (session := request.headers.get(link.SESSION_HEADER)):
            raise _RefusedError(Refusal.MALFORMED, "the call names no session", box.name)
        self._grid.join(box, session)
        return fleet_pb2.ActivateNodeResponse(node_id=box.node)

    async def _pull(self, box: Mailbox, call: Any, request: Request) -> Any:
        """A long poll of up to one heartbeat, so that a request leaves as soon as it exists."""
        arrived, loop = asyncio.Event(), asyncio.get_running_loop()
        box.wake = lambda: loop.call_soon_threadsafe(arrived.set)
        if (message := self._grid.next_request(box)) is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._grid.beat_seconds):
                    await arrived.wait()
            self._check_session(box, request)
            if box.name in self._roster.current().names:  # it may have been revoked meanwhile
                message = self._grid.next_request(box)
        messages = [] if message is None else [message_to_proto(message)]
        return fleet_pb2.PullMessagesResponse(messages_list=messages)

    async def _push(self, box: Mailbox, call: Any, request: Request) -> Any:
        if len(call.messages_list) != 1 or not call.messages_list[0].metadata.reply_to_message_id:
            raise _RefusedError(Refusal.MALFORMED, "a node may push one reply, no more", box.name)
        _check_node(box, call.messages_list[0].metadata.src_node_id)
        self._grid.take_reply(box, _parsed(message_from_proto, call.messages_list[0], box.name))
        return fleet_pb2.PushMessagesResponse()

    async def _beat(self, box: Mailbox, call: Any, request: Request) -> Any:
        return heartbeat_pb2.SendNodeHeartbeatResponse(success=True)

    async def _leave(self, box: Mailbox, call: Any, request: Request) -> Any:
        self._grid.leave(box)
        return fleet_pb2.DeactivateNodeResponse()

    def _log(self, error: _RefusedError) -> None:
        if error.refusal is Refusal.NOT_JOINED:  # every node's first call to a restarted server
            return
        key, now = (error.refusal, error.name), time.monotonic()
        if key not in self._logged_at or now - self._logged_at[key] >= _QUIET_SECONDS:
            self._logged_at[key] = now
            log.warning("Refused %s: %s", error.name, error)


def _check_node(box: Mailbox, claimed: int) -> None:
    if claimed != box.node:
        raise _RefusedError(Refusal.IMPERSONATION, "it spoke in another client's name", box.name)


def _parsed(parse: Any, source: Any, name: str) -> Any:
    try:
        return parse(source)
    except Exception:  # protobuf and Flower's records raise many kinds
        raise _RefusedError(Refusal.MALFORMED, "its message cannot be read", name) from None


async def _body(request: Request, limit: int, name: str) -> bytes:
    words = f"its message is larger than the limit of {limit:,} bytes"
    if int(request.headers.get("content-length", 0)) > limit:
        raise _RefusedError(Refusal.TOO_LARGE, words, name)
    body = bytearray()
    async with asyncio.timeout(_UPLOAD_SECONDS):
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise _RefusedError(Refusal.TOO_LARGE, words, name)
    return bytes(body)
