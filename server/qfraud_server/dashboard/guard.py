"""Access control for the dashboard."""

import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # plotly writes styles into the page, but no scripts.
    "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data: blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
_WRONG_HOST = "This dashboard does not answer to that host name; --allow-host NAME adds one."
_NO_TOKEN = "This dashboard needs its token: open the whole address that it printed when it began."


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """ASGI middleware that checks the Host header and the token, and adds security headers."""

    def __init__(self, app: ASGIApp, token: str | None, names: Collection[str]) -> None:
        self._app, self._token = app, token
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        try:
            named = urlsplit(f"//{request.headers.get('host', '')}")
            host, port = named.hostname or "", named.port
        except ValueError:
            return PlainTextResponse(_WRONG_HOST, 400)
        # A foreign site can point its own name at this machine, but it cannot be an IP address.
        is_address = self._token is not None and _ip_address(host) is not None
        if not (is_loopback(host) or is_address or host in self._names):
            return PlainTextResponse(_WRONG_HOST, 400)
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("This dashboard is read-only.", 405, {"allow": "GET, HEAD"})
        if self._token is None or request.scope["path"] == "/healthz":
            return None
        cookie = f"qfraud-{port or 0}"  # a browser shares cookies among a host's ports
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            # The token leaves the address bar, so that it is in no screenshot or bookmark.
            redirect = RedirectResponse("./", 303)
            redirect.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return redirect
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(cookie, "")):
            return None
        return PlainTextResponse(_NO_TOKEN, 401, {"www-authenticate": "Bearer"})

    def _is_token(self, text: str) -> bool:
        assert self._token
        return secrets.compare_digest(text.encode(), self._token.encode())
