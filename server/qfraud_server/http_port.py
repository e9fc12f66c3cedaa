"""An HTTP server on a thread of its own."""

import asyncio
import logging
import socket
import ssl
import time
from threading import Thread
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from qfraud.core.errors import InputError
from qfraud.federation.link import Address

_FIRST_CALL_SECONDS = 60
_IDLE_SECONDS = 75
_STALLED_SECONDS = 30


class _Connection(H11Protocol):
    """Closes a connection that sends no request. h11 limits header size, but not the wait."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._silent = self.loop.call_later(_FIRST_CALL_SECONDS, self._close_if_silent)

    def connection_lost(self, exc: Exception | None) -> None:
        self._silent.cancel()
        super().connection_lost(exc)

    def _close_if_silent(self) -> None:
        if self.cycle is None:
            self.transport.abort()


class _Server(uvicorn.Server):
    ticked_at = 0.0

    async def on_tick(self, counter: int) -> bool:
        self.ticked_at = time.monotonic()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Nodes and pages retry whatever is cut off, so nothing here is worth waiting for."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)


class HttpPort:
    """Serves an ASGI app. It binds its port at once, so that a clash shows early."""

    def __init__(self, app: ASGIApp, address: Address, **tls: Any) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.CRITICAL,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            **tls,
        )
        config.load()
        if config.ssl:
            config.ssl.minimum_version = ssl.TLSVersion.TLSv1_3
        self._socket = _bind(address)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._server = _Server(config)
        self._thread = Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def start(self) -> None:
        self._server.ticked_at = time.monotonic()
        self._thread.start()

    def is_healthy(self) -> bool:
        return time.monotonic() - self._server.ticked_at < _STALLED_SECONDS

    def close(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(5)
        self._socket.close()


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listening = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
