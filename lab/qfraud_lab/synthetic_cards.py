"""Made-up raw card transactions, whose frauds show only in a card's or a merchant's past."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from qfraud.core.arrays import Floats
from qfraud.core.files import atomic_file
from qfraud.core.seeds import stream

NOTICE = (
    "Made-up card transactions, with stolen cards, card testing and compromised merchants; "
    "no real payments"
)
_START = np.datetime64("2025-01-06T00:00:00")
_HOUR, _DAY = 3600, 86_400
_PAYMENTS_A_DAY, _FAVOURITES = 2 / 3, 8
# Each kind's fraction of all rows.
_STOLEN, _TESTED, _AT_MERCHANTS = 0.003, 0.002, 0.005
_SPREES, _SMALL_RUNS = 0.006, 0.002  # legitimate, but much like the first two
_COMPROMISED_A_DAY = 1.0  # payments at such a merchant: too few for one bank to see a pattern

Numbers = NDArray[np.int32]
Payments = dict[str, NDArray[Any]]  # second, card, merchant, amount, fraud


def synthetic_cards(
    *,
    cards: int = 1500,
    merchants: int = 1000,
    days: int = 120,
    rows: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """About `rows` transactions in order of time, or else two for each card in three days.

    About 1% are fraud. A stolen card pays unusual amounts at unfamiliar merchants and odd hours.
    A tested card pays several small amounts within an hour. At a compromised merchant, a large
    part of the ordinary payments are fraud for three to five weeks. Owners have bursts too.
    """
    rows = round(cards * days * _PAYMENTS_A_DAY) if rows is None else rows
    if min(cards, merchants, days, rows) < 1:
        raise ValueError("cards, merchants, days and rows must each be at least 1")
    town = _Town(cards, merchants, days, stream(seed, "synthetic cards"))
    parts = [
        town.everyday(rows * (1 - _STOLEN - _TESTED - _SPREES - _SMALL_RUNS)),
        town.stolen_cards(rows * _STOLEN),
        town.small_amounts(rows * _TESTED, fraud=True),
        town.sprees(rows * _SPREES),
        town.small_amounts(rows * _SMALL_RUNS, fraud=False),
    ]
    town.compromise(parts[0], rows * _AT_MERCHANTS)

    def column(name: str) -> NDArray[Any]:
        return np.concatenate([part.pop(name) for part in parts])

    seconds = column("second") % (days * _DAY)
    # With the row's number in the key there are no ties, so any sort gives the same order.
    count = len(seconds)
    seconds, order = np.divmod(np.sort(seconds * count + np.arange(count)), count)
    table = {
        "transaction_id": np.arange(1, count + 1),
        "timestamp": _START + seconds.astype("timedelta64[s]"),
        "card_id": column("card")[order] + 1,
        "merchant_id": column("merchant")[order] + 1,
        "amount": column("amount")[order].round(2).clip(0.01),
        "is_fraud": column("fraud")[order].astype(np.int8),
    }
    return pd.DataFrame(table, copy=False)


def write_synthetic_cards(
    folder: Path,
    *,
    cards: int = 1500,
    merchants: int = 1000,
    days: int = 120,
    rows: int | None = None,
    seed: int = 0,
) -> Path:
    """The path of a CSV file with `synthetic_cards`."""
    table = synthetic_cards(cards=cards, merchants=merchants, days=days, rows=rows, seed=seed)
    with atomic_file(path := folder / "transactions.csv") as file:
        file.write(f"{','.join(table.columns)}\n".encode())
        options = csv.WriteOptions(include_header=False, batch_size=1 << 16)
        csv.write_csv(pa.Table.from_pandas(table), file, options)
    return path


class _Town:
    """The habits of cards and merchants, and the payments that come of them."""

    def __init__(self, cards: int, merchants: int, days: int, rng: np.random.Generator) -> None:
        self._days, self._rng = days, rng
        activity, popularity = rng.gamma(2.5, size=cards), rng.lognormal(0, 1.2, merchants)
        self._activity = activity / activity.sum()
        # A merchant has tickets by its popularity, so that a draw is one look-up.
        tickets = np.ceil(20 * popularity / popularity.mean()).astype(np.int64)
        self._tickets = np.repeat(np.arange(merchants, dtype=np.int32), tickets)
        self._prices = rng.normal(0, 0.3, merchants)
        self._levels, self._spreads = rng.normal(3.5, 0.7, cards), rng.uniform(0.3, 0.7, cards)
        self._usual_hours = rng.normal(14.5, 2.5, cards)
        self._favourites = self._popular(cards * _FAVOURITES).reshape(cards, _FAVOURITES)

    def everyday(self, rows: float) -> Payments:
        rng, counts = self._rng, self._rng.poisson(rows * self._activity)
        card = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        merchant = self._favourites[card, (_FAVOURITES * rng.random(len(card)) ** 1.5).astype(int)]
        elsewhere = rng.random(len(card)) < 0.2
        merchant[elsewhere] = self._popular(int(elsewhere.sum()))
        second = self._moments(rng.normal(self._usual_hours[card], 3))
        return _payments(second, card, merchant, self._amounts(card, merchant), fraud=False)

    def stolen_cards(self, rows: float) -> Payments:
        rng = self._rng
        card, burst = self._bursts(rows, 3, 9)
        # Some thieves keep the owner's hours, and some spend little more than the owner.
        hours = self._usual_hours[card] + rng.choice([0, 12], len(card), p=[0.3, 0.7])
        second = self._moments(rng.normal(hours, 3))[burst] + self._within(8 * _HOUR, burst)
        greed = rng.lognormal(1.0, 0.5, len(card))[burst]
        merchant = rng.integers(len(self._prices), size=len(burst), dtype=np.int32)
        amount = greed * self._amounts(card[burst], merchant)
        return _payments(second, card[burst], merchant, amount, fraud=True)

    def sprees(self, rows: float) -> Payments:
        card, burst = self._bursts(rows, 2, 6)
        second = self._moments(self._rng.normal(self._usual_hours[card], 4))[burst]
        second += self._within(6 * _HOUR, burst)
        merchant = self._popular(len(burst))
        amount = 1.6 * self._amounts(card[burst], merchant)
        return _payments(second, card[burst], merchant, amount, fraud=False)

    def small_amounts(self, rows: float, *, fraud: bool) -> Payments:
        """A thief tries a card out, or its owner buys tickets one by one."""
        rng = self._rng
        card, burst = self._bursts(rows, *((3, 8) if fraud else (1, 3)))
        hours = rng.uniform(0, 24, len(card)) if fraud else rng.normal(self._usual_hours[card], 3)
        second = self._moments(hours)[burst] + self._within(_HOUR, burst)
        amount = rng.lognormal(1.0, 0.7, len(burst))
        return _payments(second, card[burst], self._popular(len(card))[burst], amount, fraud=fraud)

    def compromise(self, payments: Payments, frauds: float) -> None:
        """Turn about so many of the payments into fraud, and change nothing else about them."""
        rng, merchant = self._rng, payments["merchant"]
        a_day = np.bincount(merchant, minlength=len(self._prices)) / self._days
        unfit = np.abs(np.log((a_day + 1e-9) / _COMPROMISED_A_DAY) + rng.normal(0, 0.3, len(a_day)))
        chosen = np.argsort(unfit, kind="stable")
        # Steps of the golden ratio spread any number of starts evenly, so each month has its own.
        places = (rng.random() + np.arange(len(chosen)) * (np.sqrt(5) - 1) / 2) % 1
        lengths = rng.triangular(21, 35, 35, len(chosen))
        chances = rng.uniform(0.65, 0.95, len(chosen))
        starts = places * (self._days + lengths) - lengths
        seen = np.minimum(starts + lengths, self._days) - np.maximum(starts, 0)
        expected = a_day[chosen] * seen * chances
        chances[np.cumsum(expected) - expected / 2 > frauds] = 0
        turn = np.argsort(chosen)  # of each merchant
        rows = np.flatnonzero((chances[turn] > 0)[merchant])
        at = turn[merchant[rows]]
        since = payments["second"][rows] / _DAY - starts[at]
        during = (since >= 0) & (since < lengths[at])
        payments["fraud"][rows] = during & (rng.random(len(rows)) < chances[at])

    def _bursts(self, rows: float, least: int, most: int) -> tuple[Numbers, Numbers]:
        """Each burst's card, and each row's burst."""
        sizes = self._rng.integers(least, most + 1, round(2 * rows / (least + most)))
        card = self._rng.choice(len(self._activity), len(sizes), p=self._activity)
        return card.astype(np.int32), np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def _popular(self, count: int) -> Numbers:
        return self._rng.choice(self._tickets, count)

    def _moments(self, hours: Floats) -> NDArray[np.int64]:
        """Seconds from the start, at these hours of any day."""
        days = self._rng.integers(self._days, size=len(hours))
        return np.asarray(days * _DAY + (hours * _HOUR).astype(np.int64) % _DAY)

    def _within(self, seconds: int, burst: Numbers) -> NDArray[np.int64]:
        return self._rng.integers(seconds, size=len(burst))

    def _amounts(self, card: Numbers, merchant: Numbers) -> Floats:
        usual = self._levels[card] + self._prices[merchant]
        return self._rng.lognormal(usual, self._spreads[card])


def _payments(
    second: NDArray[np.int64], card: Numbers, merchant: Numbers, amount: Floats, *, fraud: bool
) -> Payments:
    flags = np.full(len(card), fraud)
    return {"second": second, "card": card, "merchant": merchant, "amount": amount, "fraud": flags}
