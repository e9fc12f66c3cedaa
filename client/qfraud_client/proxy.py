"""The HTTP proxy, if any, that the environment names for a server."""

import ipaddress
import logging
import ssl
from contextlib import suppress
from urllib import request

import httpx

from qfraud.core.errors import InputError
from qfraud.federation.link import Address

log = logging.getLogger(__name__)


def proxy_for(server: Address) -> httpx.Proxy | None:
    """Its `url` has no user or password, and may be printed.

    httpx would read the variables itself, but it does not say what it chose, and it fails on
    values that are meant for other programs.
    """
    variables = request.getproxies_environment()
    if "https" not in variables or _is_exempt(server, variables.get("no", "")):
        return None
    text = variables["https"].strip()
    with suppress(httpx.InvalidURL, ValueError):  # whose words may quote the password
        url = httpx.URL(text if "://" in text else f"http://{text}")
        is_bare = url.raw_path == b"/" and not url.fragment and 0 <= (url.port or 0) < 1 << 16
        if url.scheme in ("http", "https") and url.host and is_bare:
            if _is_local(server.host) and not _is_local(url.host):  # it would dial its own machine
                log.info("The server is on this machine, so HTTPS_PROXY is not used")
                return None
            tls = ssl.create_default_context() if url.scheme == "https" else None
            return httpx.Proxy(url, ssl_context=tls)
    raise InputError(
        "HTTPS_PROXY is not the address of an HTTP proxy; write http://HOST:PORT or "
        "http://USER:PASSWORD@HOST:PORT, and percent-encode any / ? # or % in the password"
    )


def _is_local(host: str) -> bool:
    return host == "localhost" or _is_within(host, "127.0.0.0/8", "::1")


def _is_exempt(server: Address, no_proxy: str) -> bool:
    entries = no_proxy.replace(",", " ").split()
    names = {"no": ",".join(entry.removeprefix("*.") for entry in entries)}
    by_name = request.proxy_bypass_environment(str(server), names)  # type: ignore[attr-defined]
    return by_name or "*" in entries or _is_within(server.host, *entries)


def _is_within(host: str, *networks: str) -> bool:
    for network in networks:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False):
                return True
    return False
