"""A node's calls to the hub's Fleet API. Flower's private parts are all imported here."""

import logging
import secrets
import ssl
import time
from contextlib import closing
from typing import Any

import httpx
from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.proto.node_pb2 import Node
from flwr.supercore.protobuf.client import ProtobufRequestContext
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import LimitError, UnreadableError
from qfraud.federation import kits, link
from qfraud.federation.link import Address, Refusal
from qfraud_client.proxy import proxy_for

log = logging.getLogger(__name__)

_NOT_YET_VALID, _EXPIRED, _OTHER_HOST = (9,), (10,), (62, 64)  # OpenSSL's verification codes
_PARTING_SECONDS = 2.0
# A proxy's answers that would only come again. Trying on with a wrong password locks accounts.
_PROXY_REMEDIES = {
    "403": "ask for CONNECT to that host and port to be allowed, or add the host to NO_PROXY",
    "407": "put a user and password that it accepts in HTTPS_PROXY",
}


class UnreachableError(QFraudError):
    """The call did not get through, and the next one may."""


class RefusedError(InputError):
    """The hub refused the call. `refusal` is the reason, a value of `link.Refusal`."""

    def __init__(self, refusal: str, words: str) -> None:
        super().__init__(words)
        self.refusal = refusal


class Connection:
    """Signed calls over TLS to the hub at `address`. Answers are limited to `max_bytes`."""

    def __init__(self, kit: kits.ClientKit, address: Address, max_bytes: int) -> None:
        self.address, self._kit, self._max_bytes = address, kit, max_bytes
        tls = ssl.create_default_context(cadata=kit.authority)
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        headers = {
            "content-type": PROTOBUF_MEDIA_TYPE,
            "accept-encoding": "identity",
            link.VERSION_HEADER: link.VERSION,
            link.SESSION_HEADER: secrets.token_hex(16),
        }
        self._proxy = proxy = proxy_for(address)
        if proxy:
            log.info("Calls to the server go through the proxy %s", proxy.url)
        # A proxy only carries the TLS stream. No redirect: the node dials its server and no other.
        self._http = httpx.Client(
            base_url=f"https://{address}", verify=tls, headers=headers, proxy=proxy, trust_env=False
        )
        self._signer = NodeAuthHttpInterceptor(kit.key, kit.key.public_key())
        self._server_max_bytes = max_bytes
        self.node = 0
        self.beat_seconds = 1.0
        self.heard_at = time.monotonic()

    def join(self) -> None:
        key = kits.public_text(self._kit.key.public_key()).encode()
        call = fleet_pb2.ActivateNodeRequest(public_key=key)
        self.node = self._call(link.JOIN, call, fleet_pb2.ActivateNodeResponse).node_id

    def pull(self) -> Message | None:
        call = fleet_pb2.PullMessagesRequest(node=Node(node_id=self.node))
        messages = self._call(link.PULL, call, fleet_pb2.PullMessagesResponse).messages_list
        try:
            return message_from_proto(messages[0]) if messages else None
        except (ValueError, TypeError):
            raise UnreadableError("the server's request cannot be read") from None

    def push(self, reply: Message) -> None:
        call = fleet_pb2.PushMessagesRequest(
            node=Node(node_id=self.node), messages_list=[message_to_proto(reply)]
        )
        # The hub would close the connection, which looks like a network fault.
        if (size := call.ByteSize()) > self._server_max_bytes:
            raise LimitError(
                f"a reply of {size:,} bytes is over the server's --max-message-mb, "
                f"which allows {self._server_max_bytes:,}"
            )
        self._call(link.PUSH, call, fleet_pb2.PushMessagesResponse)

    def beat(self) -> None:
        call = heartbeat_pb2.SendNodeHeartbeatRequest(node=Node(node_id=self.node))
        self._call(link.BEAT, call, heartbeat_pb2.SendNodeHeartbeatResponse)

    def leave(self) -> None:
        call = fleet_pb2.DeactivateNodeRequest(node_id=self.node)
        self._call(link.LEAVE, call, fleet_pb2.DeactivateNodeResponse, _PARTING_SECONDS)

    def close(self) -> None:
        self._http.close()

    def _call(self, path: str, call: Any, answer: Any, seconds: float | None = None) -> Any:
        request = self._http.build_request(
            "POST",
            path,
            content=call.SerializeToString(),
            timeout=seconds or 5 + 3 * self.beat_seconds,
        )
        try:
            response = self._signer.intercept(
                ProtobufRequestContext(path, call, request),
                lambda context: self._http.send(context.request, stream=True),
            )
            with closing(response):
                body = self._bounded(response)
        except httpx.HTTPError as error:
            raise self._explained(error) from None
        if refusal := response.headers.get(link.REFUSAL_HEADER):
            words = body[:500].decode(errors="replace")
            if refusal == Refusal.NOT_JOINED:
                raise UnreachableError("it has been restarted")
            raise RefusedError(refusal, f"the server refuses {self._kit.name}: {words}")
        try:
            response.raise_for_status()
            self.beat_seconds = max(0.1, min(60.0, float(response.headers[link.BEAT_HEADER])))
            self._server_max_bytes = int(response.headers[link.LIMIT_HEADER])
            parsed = answer.FromString(body)
        except (httpx.HTTPStatusError, KeyError, ValueError, DecodeError):
            status = response.status_code
            raise UnreachableError(f"its answer, HTTP {status}, is not a hub's") from None
        self.heard_at = time.monotonic()
        return parsed

    def _bounded(self, response: httpx.Response) -> bytes:
        body = bytearray()
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > self._max_bytes:
                raise LimitError("the server's message is over this client's --max-message-mb")
        return bytes(body)

    def _explained(self, error: httpx.HTTPError) -> QFraudError:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        route = f"through the proxy {self._proxy.url}" if self._proxy else ""
        if cause is None:
            words = str(error)[:200] or type(error).__name__
            if isinstance(error, httpx.ProxyError) and (remedy := _PROXY_REMEDIES.get(words[:3])):
                return InputError(f"cannot reach {self.address} {route}: {words}; {remedy}")
            return UnreachableError(f"{route}: {words}" if route else words)
        clock = f"this machine's clock, which says {time.strftime('%Y-%m-%d %H:%M %Z')}"
        if cause.verify_code in _EXPIRED:
            why = f"has expired; ask its operator to renew it, or check {clock}"
        elif cause.verify_code in _NOT_YET_VALID:
            why = f"is not valid yet; check {clock}"
        elif cause.verify_code in _OTHER_HOST:
            why = f"is not for {self.address.host!r}; its operator can add that with --host"
        else:
            why = f"is not signed by the authority in this kit ({cause.verify_message})"
        if self._proxy:
            why += f". The call went {route}, which must pass TLS on unopened"
            if self._proxy.url.scheme == "https":
                why += ", and have a certificate of its own that this machine trusts"
        return InputError(f"the certificate of the server at {self.address} {why}")
