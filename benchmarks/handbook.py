"""Raw card transactions by the Fraud Detection Handbook's protocol, beside XGBoost.

A card's bank is its number modulo 15, and a label is known after 7 days. The days before 72 train,
and days 79 to 109 test, without the cards that are known by then to have had a fraud since day 44.
The figures are those of `qfraud score` with the run folder that `qfraud simulate` leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.commands import qfraud_cost
from benchmarks.measure import say, shared_data
from qfraud.core.arrays import Flags, Floats
from qfraud.data.rows import Rows
from qfraud.metrics.cards import card_precision

BANKS, DELAY, SEEDS = 15, 7, 3
CARD, TERMINAL, TIME, AMOUNT, LABEL = (
    *("CUSTOMER_ID", "TERMINAL_ID", "TX_DATETIME", "TX_AMOUNT", "TX_FRAUD"),
)


@dataclass(frozen=True)
class Protocol:
    table: pd.DataFrame
    peer_from: int = 44  # the handbook trains on the last four weeks
    train_before: int = 72
    test_before: int = 110

    @cached_property
    def days(self) -> np.ndarray:
        return (self.table[TIME] - self.table[TIME].min().normalize()).dt.days.to_numpy()

    @cached_property
    def banks(self) -> np.ndarray:
        return self.table[CARD].to_numpy() % BANKS

    @cached_property
    def is_tested(self) -> Flags:
        table, days = self.table, self.days
        frauds = (table[LABEL] == 1) & (days >= self.peer_from)
        first_fraud = table[CARD].map(pd.Series(days)[frauds].groupby(table[CARD]).min())
        is_known = (first_fraud + DELAY < days).to_numpy()
        return (days >= self.train_before + DELAY) & (days < self.test_before) & ~is_known

    def qfraud(self, *options: object, bank: int | None = None) -> Floats:
        """Scores for every row, which are NaN for those that train or are at another `bank`."""
        table = self.table.assign(BANK=self.banks)
        at_bank = np.full(len(table), True) if bank is None else self.banks == bank
        later = at_bank & (self.days >= self.train_before) & (self.days < self.test_before)
        scores = np.full(len(table), np.nan)
        with TemporaryDirectory() as name:
            train, test, run, out = (
                Path(name, n) for n in ("a.parquet", "b.parquet", "run", "c.csv")
            )
            table[at_bank & (self.days < self.train_before)].to_parquet(train)
            table[later].to_parquet(test)
            qfraud_cost("simulate", train, "--test", test, "--bank", "BANK", "--out", run, *options)
            qfraud_cost("score", run, test, "--out", out)
            scores[later] = pd.read_csv(out)["score"]
        return scores

    def xgboost(self, seed: int, bank: int | None = None) -> Floats:
        from benchmarks.peers.boosting import tuned_xgboost_scores  # which the tests lack

        at_bank = np.full(len(self.table), True) if bank is None else self.banks == bank
        rows = Rows(
            handbook_features(self.table[at_bank]), self.table[LABEL][at_bank].to_numpy(), TIME
        )
        days, scores = self.days[at_bank], np.full(len(self.table), np.nan)
        train = rows.take((days >= self.peer_from) & (days < self.train_before))
        test = rows.take(self.is_tested[at_bank])
        scores[at_bank & self.is_tested] = tuned_xgboost_scores(
            train, test, by_time=True, seed=seed
        )
        return scores

    def precision(self, scores: Floats, bank: int | None = None) -> float:
        rows = self.is_tested & (bank is None or self.banks == bank)
        return float(average_precision_score(self.table[LABEL][rows], scores[rows]))

    def card_precision(self, scores: Floats) -> float:
        rows, frauds = self.is_tested, self.table[LABEL].to_numpy() == 1
        cards = self.table[CARD].to_numpy(np.int64)
        return card_precision(scores[rows], frauds[rows], cards[rows], self.days[rows])


def handbook_features(table: pd.DataFrame) -> pd.DataFrame:
    """Its 15, for rows in order of time."""
    moments = table[TIME].dt
    features = {TIME: table[TIME], "amount": table[AMOUNT]}
    features |= {"weekend": moments.weekday >= 5, "night": moments.hour <= 6}

    def sums(key: str, column: str, days: int) -> tuple[pd.Series, pd.Series]:
        ordered = table.sort_values(key, kind="stable")
        windows = ordered.groupby(key).rolling(f"{days}D", on=TIME)[column]
        return tuple(
            pd.Series(s.to_numpy(), ordered.index) for s in (windows.count(), windows.sum())
        )

    recent, recent_frauds = sums(TERMINAL, LABEL, DELAY)
    for days in (1, 7, 30):
        count, spent = sums(CARD, AMOUNT, days)
        features |= {f"card_count_{days}": count, f"card_mean_{days}": spent / count}
        count, frauds = sums(TERMINAL, LABEL, DELAY + days)
        risk = ((frauds - recent_frauds) / (count - recent)).fillna(0)
        features |= {f"terminal_count_{days}": count - recent, f"terminal_risk_{days}": risk}
    frame = pd.DataFrame(features, table.index)
    return frame.astype(dict.fromkeys(frame.columns.drop(TIME), float))


def _each_alone(score) -> Floats:
    return np.nansum([score(bank) for bank in range(BANKS)], axis=0)


CASES = {
    "shared": lambda data, seed: data.qfraud(
        "--seed", seed, "--shared", TERMINAL, "--label-delay", "7d"
    ),
    "unshared": lambda data, seed: data.qfraud("--seed", seed),
    "no_history": lambda data, seed: data.qfraud("--seed", seed, "--no-history"),
    "qae_shared": lambda data, seed: data.qfraud(
        "--seed", seed, "--shared", TERMINAL, "--model", "qae"
    ),
    "xgboost_pooled": Protocol.xgboost,
    "xgboost_alone": lambda data, seed: _each_alone(lambda bank: data.xgboost(seed, bank)),
    "alone": lambda data, seed: _each_alone(lambda bank: data.qfraud("--seed", seed, bank=bank)),
}
_ONE_SEED = ("no_history", "qae_shared", "alone")


def run(cases: Sequence[str] = ()) -> dict[str, float]:
    if unknown := set(cases) - set(CASES):
        raise SystemExit(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    data = Protocol(pd.read_parquet(shared_data("handbook/transactions.parquet")))
    say(f"{data.is_tested.sum():,} test rows, {data.table[LABEL][data.is_tested].sum():,} frauds")
    results, by_bank = {}, {}
    for case in cases or CASES:
        scores = [CASES[case](data, seed) for seed in range(1 if case in _ONE_SEED else SEEDS)]
        precisions = [data.precision(one) for one in scores]
        by_bank[case] = np.array([[data.precision(one, b) for b in range(BANKS)] for one in scores])
        results[case] = float(np.mean(precisions))
        results[f"{case}_card_precision"] = float(np.mean([*map(data.card_precision, scores)]))
        each = ", ".join(f"{precision:.3f}" for precision in precisions)
        say(f"{case}: {each}; within a bank, {by_bank[case].mean():.3f} on average")
    if {"shared", "xgboost_alone"} <= by_bank.keys():
        leads = by_bank["shared"] - by_bank["xgboost_alone"]
        results["least_lead_over_own_xgboost"] = float(leads.min())
    return results
