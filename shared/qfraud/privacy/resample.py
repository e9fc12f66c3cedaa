"""The secret resample of its rows from which a bank answers.

With exact answers, two sums that differ by one row or one bank would give that row or that bank.
So each row counts 0, 1, 2 or more times, at a rate that only the bank knows. The draw stays the
same for one run and one set of banks, so asking again averages nothing away. When either changes,
every bank draws anew, so nothing cancels in a difference.
"""

import hashlib
import hmac
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.data.rows import Rows
from qfraud.statistics.answers import Blur
from qfraud.statistics.queries import Split

_KEPT = 0.9  # of the rows, at a rate of 1 or more; validation frauds are too scarce to lose many
# How far a rate may lie from 1: for both classes together, and then for each. The second is small,
# since it shifts the fraud rate that the scores are calibrated to.
_OF_A_DRAW = 0.15, 0.06
_LASTING = 0.1, 0.04  # so that the mean of many draws is not the truth either


class Resampler:
    """Makes a bank's draws. Without a `secret`, the seed and the bank's rows stand in for one."""

    def __init__(self, splits: Mapping[Split, Rows], seed: int, secret: bytes | None) -> None:
        self._splits, self._has_secret = splits, secret is not None
        self._rows = _digest(splits["train"]), _digest(splits["validation"])
        self._secret = secret or _mac(b"", seed, *self._rows)
        self._last: Resample | None = None

    def draw(self, run: str, peers: tuple[str, ...]) -> "Resample":
        # A run's name is random, and a deployment on shards has to repeat a simulation.
        key = _mac(self._secret, "draw", run if self._has_secret else "", peers, *self._rows)
        if self._last is None or self._last.key != key:
            # A rate hides a bank among its peers. The splits share it, or they would average it.
            rates = _rates(self._secret, *_LASTING) * _rates(key, *_OF_A_DRAW)
            self._last = Resample(key, rates if peers else np.ones(2), self._splits)
        return self._last


class Resample:
    """One draw."""

    def __init__(self, key: bytes, rates: Floats, splits: Mapping[Split, Rows]) -> None:
        self.key, self._rates, self._splits = key, rates, splits
        self._times: dict[Split, Integers] = {}

    def stream(self, *purpose: str | int) -> np.random.Generator:
        return _generator(self.key, *purpose)

    def blur(self, split: Split) -> Blur:
        if split not in self._times:
            self._times[split] = self._draw_times(split)
        return Blur(self._times[split], self.stream)

    def _draw_times(self, split: Split) -> Integers:
        rows = self._splits[split]
        # The key leaves the test rows out, so that they have no say in the model.
        rng = self.stream("times", split, _digest(rows) if split == "test" else "")
        rates = self._rates[rows.labels]
        kept = _KEPT * np.minimum(rates, 1)
        times = (rng.random(len(rows)) < kept) + rng.poisson(rates - kept)
        for label in (0, 1) if split == "train" else ():
            if not times[of_class := rows.labels == label].any():
                times[of_class] = 1  # a run must not fail for want of its only fraud
        return np.asarray(times)


def _rates(key: bytes, of_both: float, of_each: float) -> Floats:
    rng = _generator(key, "rates")
    return 1 + rng.uniform(-of_both, of_both) + rng.uniform(-of_each, of_each, 2)


def _generator(key: bytes, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(_mac(key, "stream", *purpose)))


def _mac(key: bytes, *facts: Any) -> bytes:
    return hmac.digest(key, json.dumps(facts).encode(), "sha256")


def _digest(rows: Rows) -> str:
    cells = rows.fingerprints().astype("<u8").tobytes() if rows.frame.size else b""
    return hashlib.sha256(cells + rows.labels.astype(np.int8).tobytes()).hexdigest()
