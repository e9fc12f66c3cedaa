"""Kits: the folders of keys and certificates with which a server and its banks know each other."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator, Field, ValidationError

from qfraud.core.errors import InputError
from qfraud.core.files import write_atomically
from qfraud.core.options import Options
from qfraud.privacy.secure_aggregation.steps import Step

CARD, KEY, CERTIFICATE, AUTHORITY = "kit.json", "key.pem", "certificate.pem", "ca.pem"
MAX_NAME_BYTES = 64
_MAX_FILE_BYTES = 16 << 20


def check_name(name: str) -> str:
    if not name.isprintable() or name != name.strip() or name[:1] in ("", "."):
        raise InputError(
            f"{name!r} cannot name a client: a name is printable text "
            "that starts with no dot and has no space at either end"
        )
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"the client name {name!r} is longer than {MAX_NAME_BYTES} bytes")
    return name


def public_text(key: ec.EllipticCurvePublicKey) -> str:
    """The one spelling of a public key, which is also how Flower sends it."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.PEM, form).decode()


def read_public_key(text: str) -> ec.EllipticCurvePublicKey:
    try:
        key = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("it is not a public key in PEM form") from None
    strong = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, strong)):
        raise ValueError("the key should be on the curve P-256, P-384 or P-521")
    return key


def fingerprint(pem: str) -> str:
    """Short enough to read out over the telephone."""
    digest = hashlib.sha256(pem.encode()).hexdigest()[:32]
    return "-".join(digest[start : start + 4] for start in range(0, len(digest), 4))


Name = Annotated[str, AfterValidator(check_name)]
PublicKey = Annotated[str, AfterValidator(lambda text: public_text(read_public_key(text)))]


class SignedRoster(Step):
    """Each bank's public key, as the authority has signed them. `serial` rises at each change."""

    serial: int = Field(ge=1)
    banks: dict[str, str]
    signature: str = Field(pattern="^([0-9a-f]{2})*$")


class _Card(Options):
    format_version: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(_read(path))
            if fields["role"] != (role := cls.model_fields["role"].default):
                raise InputError(f"{path} is of a {fields['role']}'s kit, not of a {role}'s")
            if fields["format_version"] > cls.model_fields["format_version"].default:
                raise InputError(f"{path} has a newer format than this qfraud reads; upgrade it")
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}") from None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise InputError(f"{path} is damaged, or was not made by qfraud provision") from None

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode())


class ClientCard(_Card):
    """The public half of a bank's kit."""

    role: Literal["client"] = "client"
    name: Name
    public_key: PublicKey


class ServerCard(_Card):
    """Who may join. Format 1 has no roster."""

    format_version: int = 2
    role: Literal["server"] = "server"
    clients: dict[Name, PublicKey] = Field(default_factory=dict)
    revoked: dict[PublicKey, Name] = Field(default_factory=dict)
    roster: SignedRoster | None = None  # it lags behind a revocation made without the authority


class AuthorityCard(_Card):
    """The last roster that the authority has signed."""

    role: Literal["authority"] = "authority"
    roster: SignedRoster


@dataclass(frozen=True)
class ClientKit:
    name: str
    key: ec.EllipticCurvePrivateKey
    authority: str  # the certificate, in PEM form, that must have signed the server's

    @classmethod
    def read(cls, folder: Path) -> Self:
        card, key = ClientCard.read(folder / CARD), read_private_key(folder / KEY)
        if public_text(key.public_key()) != card.public_key:
            raise InputError(f"{folder / KEY} is not the key that {folder / CARD} describes")
        return cls(card.name, key, certificate_text(read_certificate(folder / AUTHORITY)))


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    pem = _read(path)
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is damaged, or is not an elliptic-curve key without a password")
    return key


def read_certificate(path: Path) -> x509.Certificate:
    pem = _read(path)
    try:
        return x509.load_pem_x509_certificate(pem)
    except ValueError:
        raise InputError(f"{path} is damaged, or is not a certificate") from None


def certificate_text(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the kit's file {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{path} is too large to be part of a kit")
    return content
