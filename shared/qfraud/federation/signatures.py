"""The chain from the authority to a mask: it signs the roster, and each bank its key for sums."""

import json
from collections.abc import Mapping
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from qfraud.federation.kits import SignedRoster, read_public_key
from qfraud.privacy.secure_aggregation import MAX_MEMBERS
from qfraud.privacy.secure_aggregation.steps import Greeting

_ECDSA = ec.ECDSA(SHA256())


def sign_roster(
    serial: int, banks: Mapping[str, str], key: ec.EllipticCurvePrivateKey
) -> SignedRoster:
    signature = key.sign(_roster_text(serial, banks), _ECDSA)
    return SignedRoster(serial=serial, banks=dict(banks), signature=signature.hex())


def is_signed_by(authority: x509.Certificate, roster: SignedRoster) -> bool:
    text = _roster_text(roster.serial, roster.banks)
    return _verifies(authority.public_key(), bytes.fromhex(roster.signature), text)


def sign_greeting(name: str, greeting: Greeting, key: ec.EllipticCurvePrivateKey) -> Greeting:
    return greeting.changed(signature=key.sign(_greeting_text(name, greeting.key), _ECDSA))


def vouches_for(roster: SignedRoster, name: str, key: bytes, signature: bytes) -> bool:
    """Whether the roster has this bank, and that bank has signed this key for sums."""
    return name in roster.banks and _bank_signed(roster.banks[name], name, key, signature)


@lru_cache(maxsize=2 * MAX_MEMBERS)  # the same signatures come with every sum
def _bank_signed(bank_key: str, name: str, key: bytes, signature: bytes) -> bool:
    return _verifies(read_public_key(bank_key), signature, _greeting_text(name, key))


# Each text begins with what it is, since the same keys also sign certificates and time stamps.
def _roster_text(serial: int, banks: Mapping[str, str]) -> bytes:
    return json.dumps(["qfraud roster", serial, sorted(banks.items())]).encode()


def _greeting_text(name: str, key: bytes) -> bytes:
    return json.dumps(["qfraud key for sums", name, key.hex()]).encode()


def _verifies(key: object, signature: bytes, text: bytes) -> bool:
    if not isinstance(key, ec.EllipticCurvePublicKey):
        return False
    try:
        key.verify(signature, text, _ECDSA)
    except InvalidSignature:
        return False
    return True
