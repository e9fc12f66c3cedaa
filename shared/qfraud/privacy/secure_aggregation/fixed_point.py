"""Vectors of 128-bit fixed-point numbers, which add exactly and in any order."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from numpy.typing import NDArray

from qfraud.core.arrays import Floats
from qfraud.core.failures import NumbersError, UnreadableError
from qfraud.privacy.secure_aggregation import MAX_MEMBERS, NUMBER_BYTES

FRACTION_BITS = 40
PRECISION = 2.0**-FRACTION_BITS
LARGEST = 2.0 ** (127 - FRACTION_BITS) / MAX_MEMBERS  # so that no sum can wrap around

_WORD = 2.0**64
_CHUNK = 8192  # numbers at a time, so that a mask never leaves the processor's cache
_ZEROS = memoryview(bytes(NUMBER_BYTES * _CHUNK))

Words = NDArray[np.uint64]


class FixedPoint:
    """Arithmetic is modulo 2^128. `words` has a row of low words, then one of high words."""

    def __init__(self, words: Words) -> None:
        self.words = words

    @classmethod
    def zeros(cls, size: int) -> Self:
        return cls(np.zeros((2, size), "<u8"))

    @classmethod
    def of(cls, values: Floats) -> Self:
        sizes = np.abs(values)
        if not sizes.max(initial=0) < LARGEST:
            raise NumbersError(f"secure aggregation takes finite numbers below {LARGEST:.2g} only")
        steps = np.rint(sizes / PRECISION)
        high = np.floor(steps / _WORD)
        words = np.stack([steps - high * _WORD, high]).astype("<u8")
        return cls(_negated_where(values < 0, words))

    @classmethod
    def from_bytes(cls, data: bytes, size: int) -> Self:
        if len(data) != NUMBER_BYTES * size:
            raise UnreadableError(f"{len(data)} bytes are not {size} masked numbers")
        return cls(np.frombuffer(data, "<u8").reshape(2, size).copy())

    def joined(self, other: "FixedPoint") -> Self:
        return type(self)(np.hstack([self.words, other.words]))

    def to_bytes(self) -> bytes:
        return self.words.tobytes()

    def values(self) -> Floats:
        negative = self.words[1].view("<i8") < 0
        low, high = _negated_where(negative, self.words)
        sizes: Floats = (high * _WORD + low) * PRECISION
        return np.where(negative, -sizes, sizes)

    def add(self, other: "FixedPoint") -> None:
        _add(self.words, other.words)

    def mask(self, *, add: Iterable[bytes] = (), subtract: Iterable[bytes] = ()) -> None:
        """Add or subtract each key's ChaCha20 stream. No key is used twice, so the nonce is 0."""
        streams = [
            (operation, Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor())
            for operation, keys in ((_add, add), (_subtract, subtract))
            for key in keys
        ]
        for start in range(0, self.words.shape[1], _CHUNK):
            chunk = self.words[:, start : start + _CHUNK]
            buffer = bytearray(chunk.nbytes)
            mask = np.frombuffer(buffer, "<u8").reshape(chunk.shape)
            for operation, stream in streams:
                stream.update_into(_ZEROS[: len(buffer)], buffer)
                operation(chunk, mask)


def _add(words: Words, other: Words) -> None:
    words += other
    words[1] += words[0] < other[0]


def _subtract(words: Words, other: Words) -> None:
    words[1] -= words[0] < other[0]
    words -= other


def _negated_where(chosen: NDArray[np.bool_], words: Words) -> Words:
    negated = np.zeros_like(words)
    _subtract(negated, words)
    return np.where(chosen, negated, words)
