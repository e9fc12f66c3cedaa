"""The hub's port: TLS and HTTP, on a thread beside the ServerApp."""

import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

from starlette.types import ASGIApp

from qfraud.core.errors import InputError
from qfraud.federation import kits
from qfraud.federation.link import Address
from qfraud_server.http_port import HttpPort

log = logging.getLogger(__name__)

_WARN_BEFORE = timedelta(days=30)


class Listener(HttpPort):
    """An HTTPS port with the certificate in the server's `kit`, which must be valid now."""

    def __init__(self, app: ASGIApp, kit: Path, address: Address) -> None:
        _check_certificate(kit)
        tls = {"ssl_certfile": kit / kits.CERTIFICATE, "ssl_keyfile": kit / kits.KEY}
        super().__init__(app, address, **tls)


def _check_certificate(kit: Path) -> None:
    path, now = kit / kits.CERTIFICATE, datetime.now(UTC)
    certificate = kits.read_certificate(path)
    if certificate.public_key() != kits.read_private_key(kit / kits.KEY).public_key():
        raise InputError(f"{path} is not the certificate of {kit / kits.KEY}")
    if now < certificate.not_valid_before_utc:
        raise InputError(f"{path} is not valid yet; is this machine's clock right?")
    end, remedy = certificate.not_valid_after_utc, "renew it with qfraud provision DIR --renew"
    if now > end:
        raise InputError(f"the certificate {path} expired on {end:%Y-%m-%d}; {remedy}")
    if now > end - _WARN_BEFORE:
        log.warning("The certificate %s expires on %s; %s", path, f"{end:%Y-%m-%d}", remedy)
