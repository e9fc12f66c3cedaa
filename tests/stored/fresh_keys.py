"""Format 1 of the files that hold secrets, spelt out here and filled with fresh keys.

Nothing here may call qfraud, or a change of its formats would go unnoticed.
"""

import base64
import ipaddress
import json
import secrets
import struct
from datetime import UTC, datetime, timedelta

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

REVOKED = "bank-09"
_PRIME = 2**255 - 19


def write_kits(root, banks):
    """The authority, the server's kit, and a kit for each of `banks` and for `REVOKED`."""
    authority_key, server_key = (_write_key(root / name) for name in ("authority", "server"))
    authority = _certificate(authority_key, authority_key)
    (root / "authority" / "ca.pem").write_bytes(authority)
    (root / "server" / "ca.pem").write_bytes(authority)
    (root / "server" / "certificate.pem").write_bytes(_certificate(server_key, authority_key))
    keys = {}
    for name in (*banks, REVOKED):
        folder = root / "clients" / name
        public = _write_key(folder).public_key()
        keys[name] = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
        card = {"format_version": 1, "role": "client", "name": name, "public_key": keys[name]}
        (folder / "kit.json").write_text(json.dumps(card, indent=1))
        (folder / "ca.pem").write_bytes(authority)
    revoked = {keys.pop(REVOKED): REVOKED}
    card = {"format_version": 1, "role": "server", "clients": keys, "revoked": revoked}
    (root / "server" / "kit.json").write_text(json.dumps(card, indent=1))
    return root


def _write_key(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    folder.mkdir(parents=True)
    (folder / "key.pem").touch(0o600)
    (folder / "key.pem").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    return key


def _certificate(key, authority_key):
    """The server's or, given its own key twice, the authority's."""
    signs, now = key is authority_key, datetime.now(UTC)
    issuer = x509.Name.from_rfc4514_string("CN=qfraud authority 0000-0000")
    subject = issuer if signs else x509.Name.from_rfc4514_string("CN=qfraud server")
    period = now - timedelta(days=1), now + timedelta(days=3650 if signs else 365)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), *period
    )
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    usage |= {"digital_signature": not signs, "key_cert_sign": signs, "crl_sign": signs}
    critical = [x509.BasicConstraints(signs, 0 if signs else None), x509.KeyUsage(**usage)]
    others = [x509.SubjectKeyIdentifier.from_public_key(key.public_key())]
    if not signs:
        others += [
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]),
            x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        ]
    for extension in critical + others:
        builder = builder.add_extension(extension, critical=extension in critical)
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(Encoding.PEM)


def masked_sum(total, banks, topic, last_topic):
    """A sum of three banks just before its unmasking.

    Returns the `sealed` cell of the run store, and each bank's sum-secrets.json.
    """
    channels, masks, seeds = ({bank: _secret() for bank in banks} for _ in range(3))
    key_shares, seed_shares = (
        {b: _shares(by_bank[b], banks) for b in banks} for by_bank in (masks, seeds)
    )
    sum_id = secrets.token_hex(16)

    # The masks that two banks share cancel, so only those from the seeds are left.
    numbers = [round(value * 2**40) for value in [*total.tolist(), len(banks)]]
    for seed in seeds.values():
        stream = Cipher(algorithms.ChaCha20(seed, bytes(16)), None).encryptor()
        words = np.frombuffer(stream.update(bytes(16 * len(numbers))), "<u8").reshape(2, -1)
        terms = zip(numbers, *words.tolist(), strict=True)
        numbers = [(number + low + (high << 64)) % 2**128 for number, low, high in terms]
    words = np.array([[n % 2**64 for n in numbers], [n >> 64 for n in numbers]], "<u8")
    sealed = {
        "closing": {"sum_id": sum_id, "survivors": banks},
        "circle": banks,
        "neighbours": 64,
        "mask_keys": {bank: _text(_public(masks[bank])) for bank in banks},
        "total": _text(words.tobytes()),
        "size": len(total),
    }

    def envelope(owner, holder):
        shares = key_shares[owner][holder], seed_shares[owner][holder]
        return _text(struct.pack("<32s32s32sH", _public(masks[owner]), *shares, len(banks)))

    keys = {bank: _text(_public(channels[bank])) for bank in banks}
    return sealed, {
        bank: {
            "format_version": 1,
            "channel_secret": _text(channels[bank]),
            "session": {
                "invitation": {"sum_id": sum_id, "circle": banks, "keys": keys},
                "mask_secret": _text(masks[bank]),
                "seed": _text(seeds[bank]),
                "held": {owner: envelope(owner, bank) for owner in banks},
                "masked": _text(secrets.token_bytes(32)),
                "topic": topic,
                "survivors": None,
            },
            "last_topic": last_topic,
            "last_survivors": banks,
        }
        for bank in banks
    }


def _secret():
    return secrets.randbelow(_PRIME).to_bytes(32, "little")


def _shares(secret, holders):
    """Points on a line, so any two open it."""
    start, slope = int.from_bytes(secret, "little"), secrets.randbelow(_PRIME)
    return {
        holder: ((start + slope * point) % _PRIME).to_bytes(32, "little")
        for point, holder in enumerate(holders, 1)
    }


def _public(secret):
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def _text(data):
    return base64.urlsafe_b64encode(data).decode()
