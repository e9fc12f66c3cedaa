"""Shamir's secret sharing over a prime field. Secrets and shares are 32 bytes each."""

import math
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache

PRIME = 2**255 - 19
BYTES = 32


def new_secret() -> bytes:
    return _to_bytes(secrets.randbelow(PRIME))


def split(secret: bytes, points: Sequence[int], threshold: int) -> list[bytes]:
    """A share at each of `points`, which are above 0. Fewer than `threshold` tell nothing."""
    # Drawing twice the field's width leaves no measurable bias after the modulo.
    noise = secrets.token_bytes(2 * BYTES * (threshold - 1))
    coefficients = [
        int.from_bytes(noise[start : start + 2 * BYTES]) % PRIME
        for start in range(0, len(noise), 2 * BYTES)
    ]
    coefficients.append(int.from_bytes(secret, "little"))
    shares = []
    for point in points:
        value = 0
        for coefficient in coefficients:
            value = value * point + coefficient
        shares.append(_to_bytes(value))
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    """Recover the secret from at least `threshold` shares, keyed by their points."""
    terms = zip(_lagrange_at_zero(tuple(shares)), shares.values(), strict=True)
    return _to_bytes(sum(weight * int.from_bytes(share, "little") for weight, share in terms))


@lru_cache(maxsize=256)
def _lagrange_at_zero(points: tuple[int, ...]) -> list[int]:
    product = math.prod(points)
    divisors = [
        point * math.prod(other - point for other in points if other != point) for point in points
    ]
    return [product * pow(divisor, -1, PRIME) % PRIME for divisor in divisors]


def _to_bytes(number: int) -> bytes:
    return (number % PRIME).to_bytes(BYTES, "little")
