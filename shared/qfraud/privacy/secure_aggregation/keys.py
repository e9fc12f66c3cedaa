"""X25519 key agreement, and the envelopes in which shares pass through the server."""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from qfraud.core.failures import UnreadableError

KEY_BYTES = 32
_NONCE_BYTES = 12


def derived_key(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, None, purpose).derive(secret)


class KeyPair:
    """An X25519 key pair, made from a 32-byte secret."""

    def __init__(self, secret: bytes) -> None:
        self._private = X25519PrivateKey.from_private_bytes(secret)
        self.public = self._private.public_key().public_bytes_raw()

    def shared_with(self, public: bytes) -> bytes:
        try:
            point = self._private.exchange(X25519PublicKey.from_public_bytes(public))
        except ValueError:
            raise UnreadableError("a public key is not valid") from None
        return derived_key(point, b"qfraud secure sum")


class Channel:
    """Encryption between two members. An envelope opens only with its original `address`."""

    def __init__(self, keys: KeyPair, public: bytes) -> None:
        self._cipher = ChaCha20Poly1305(keys.shared_with(public))

    def seal(self, content: bytes, address: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, address)

    def open(self, envelope: bytes, address: bytes) -> bytes:
        try:
            return self._cipher.decrypt(envelope[:_NONCE_BYTES], envelope[_NONCE_BYTES:], address)
        except (InvalidTag, ValueError):
            raise UnreadableError("an envelope of shares does not open") from None
