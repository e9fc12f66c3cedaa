"""Keys, the authority's certificate and the server's."""

import ipaddress
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from qfraud.core.errors import InputError
from qfraud.core.files import PRIVATE_MODE, write_atomically
from qfraud.federation import kits

AUTHORITY_DAYS = 3650
SERVER_DAYS = 365
_BACKDATED = timedelta(days=1)  # for clocks that are behind
_HOST_NAME = re.compile(r"(?!-)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


def key_at(path: Path) -> ec.EllipticCurvePrivateKey:
    """The key in `path`, which is made if there is none."""
    if not path.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        write_atomically(path, pem, PRIVATE_MODE)
    return kits.read_private_key(path)


def write_certificate(path: Path, certificate: x509.Certificate) -> None:
    write_atomically(path, kits.certificate_text(certificate).encode())


def host_entry(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if len(host) > 253 or not _HOST_NAME.fullmatch(host.lower()):
            raise InputError(
                f"{host!r} is not a host name or an IP address; leave out any port or scheme"
            ) from None
        return x509.DNSName(host.lower())


def hosts_of(certificate: x509.Certificate) -> list[str]:
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return [str(name.value) for name in names]


def authority_certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    # Each authority has a unique name, so TLS calls a wrong one "unknown" and not "forged".
    name = _name(f"qfraud authority {kits.fingerprint(kits.public_text(key.public_key()))[:9]}")
    builder = _builder(name, name, key.public_key(), AUTHORITY_DAYS, signs_others=True)
    return builder.sign(key, hashes.SHA256())


def server_certificate(
    key: ec.EllipticCurvePublicKey,
    hosts: Iterable[str],
    authority: x509.Certificate,
    authority_key: ec.EllipticCurvePrivateKey,
    days: float = SERVER_DAYS,
) -> x509.Certificate:
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    return (
        _builder(_name("qfraud server"), authority.subject, key, days, signs_others=False)
        .add_extension(x509.SubjectAlternativeName(map(host_entry, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(issuer, critical=False)
        .sign(authority_key, hashes.SHA256())
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    days: float,
    *,
    signs_others: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=not signs_others,
        key_cert_sign=signs_others,
        crl_sign=signs_others,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    constraints = x509.BasicConstraints(ca=signs_others, path_length=0 if signs_others else None)
    return (
        x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
        .not_valid_before(now - _BACKDATED)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
