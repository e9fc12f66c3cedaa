"""The tables on which detection is measured, each as rows to train on and rows to test on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedGroupKFold, train_test_split

from benchmarks import handbook
from benchmarks.measure import real_data, shared_data
from qfraud.core.seeds import stream
from qfraud.data.loader import load_for_training
from qfraud.data.rows import Rows
from qfraud.data.settings import ColumnSettings
from qfraud.features.derivations import GraphTotals
from qfraud.features.pipeline import derive

LABEL = "is_fraud"


@dataclass(frozen=True)
class Split:
    """Both have the column `LABEL`. With a `time`, the test rows are the later ones."""

    train: pd.DataFrame
    test: pd.DataFrame
    time: str | None = None
    ids: tuple[str, ...] = ()  # which qfraud leaves out unasked, and XGBoost is not given


def at_random(table: pd.DataFrame, seed: int, **facts) -> Split:
    sides = train_test_split(table, test_size=0.2, stratify=table[LABEL], random_state=seed)
    return Split(*(side.sort_index() for side in sides), **facts)


def by_time(table: pd.DataFrame, time: str, **facts) -> Split:
    """Of a table in order of time."""
    cut = int(0.8 * len(table))
    return Split(table[:cut], table[cut:], time, **facts)


@cache
def _public(name: str, label: str) -> pd.DataFrame:
    if (path := real_data(name)) is None:
        raise SystemExit(f"{name} is not in the folder QFRAUD_DATA")
    return pd.read_csv(path, engine="pyarrow").drop_duplicates().rename(columns={label: LABEL})


def ulb(seed: int) -> Split:
    return at_random(_public("creditcard.csv", "Class"), seed, ids=("Time",))


def ulb_latest(seed: int) -> Split:
    return by_time(_public("creditcard.csv", "Class"), "Time")


def ieee(seed: int) -> Split:
    return by_time(_public("ieee_cis.csv", "isFraud"), "TransactionDT", ids=("TransactionID",))


def vehicle(seed: int) -> Split:
    table = pd.read_csv(shared_data("vehicle-claims/fraud_oracle.csv.gz"), keep_default_na=False)
    return at_random(table.rename(columns={"FraudFound_P": LABEL}), seed, ids=("PolicyNumber",))


def paysim(seed: int) -> Split:
    """Without the columns that give the label away.

    A fraud is two rows with one amount, so the rows of an amount stay on one side.
    """
    table = pd.read_csv(shared_data("paysim/head.csv.gz")).dropna(subset="isFraud")
    table = table[["step", "type", "amount"]].assign(**{LABEL: table.isFraud.astype(int)})
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
    train, test = next(folds.split(table, table[LABEL], table.amount))
    return Split(table.iloc[train], table.iloc[test], ids=("step",))


@cache
def handbook_days(first: int = 44, cut: int = 72, end: int = 110) -> Split:
    """With the handbook's own features, by its protocol."""
    raw = pd.read_parquet(shared_data("handbook/transactions.parquet"))
    protocol = handbook.Protocol(raw, first, cut, end)
    table = handbook.handbook_features(raw).assign(**{LABEL: raw[handbook.LABEL]})
    trains = (protocol.days >= first) & (protocol.days < cut)
    return Split(table[trains], table[protocol.is_tested], handbook.TIME)


def wide(seed: int) -> Split:
    """Made up: 4,000 rows with 3% fraud, in which 5 of 1,000 columns are shifted."""
    rng, rows = stream(seed, "wide table"), 4000 + 10_000
    labels, cells = rng.random(rows) < 0.03, rng.normal(size=(rows, 1000))
    cells[np.ix_(labels, rng.choice(1000, 5, replace=False))] += 1.8
    table = pd.DataFrame(cells.round(3)).add_prefix("x").assign(**{LABEL: labels.astype(int)})
    return Split(table[:4000], table[4000:])


def categories(seed: int) -> Split:
    """Made up: three columns with hundreds of categories, of which some are risky."""
    rng, rows, columns = stream(seed, "many categories"), 40_000 + 40_000, {}
    amount = rng.lognormal(3.5, 1, rows)
    logits = -6.5 + 0.7 * np.abs(np.log(amount) - 3.5) + (hour := rng.integers(24, size=rows)) // 20
    for name, count in (("shop_kind", 300), ("town", 800), ("browser", 150)):
        chances = 1 / (5 + np.arange(count))
        codes = rng.choice(count, rows, p=chances / chances.sum())
        logits = logits + (rng.normal(0, 0.4, count) + 3 * (rng.random(count) < 0.08))[codes]
        columns[name] = np.char.add(name[0], codes.astype(str))
    labels = rng.random(rows) < 1 / (1 + np.exp(-logits))
    table = pd.DataFrame(columns | {"amount": amount.round(2), "hour": hour, LABEL: labels * 1})
    return Split(table[:40_000], table[40_000:])


@cache
def _accounts() -> pd.DataFrame:
    paths = [shared_data(f"amlsim/{name}.csv.gz") for name in ("transactions", "nodes")]
    data = load_for_training(
        paths, [], ColumnSettings(), stream(0), as_graph=True, needs_labels=True
    )
    rows = derive(Rows.stack([data.rows, data.test]), [GraphTotals()])
    return rows.frame.rename(columns=lambda name: name.split(":")[-1]).assign(
        **{LABEL: rows.labels}
    )


def accounts(seed: int) -> Split:
    """AMLSim's accounts with their totals, as a plain table."""
    return at_random(_accounts(), seed)


def digits(seed: int) -> Split:
    """No fraud at all: the eights among scikit-learn's copy of the UCI handwritten digits."""
    cells, classes = load_digits(return_X_y=True, as_frame=True)
    return at_random(cells.assign(**{LABEL: (classes == 8) * 1}), seed)


TABLES: dict[str, Callable[[int], Split]] = {
    "vehicle": vehicle,
    "wide": wide,
    "categories": categories,
    "handbook": lambda seed: handbook_days(),
    "paysim": paysim,
    "ulb": ulb,
    "ulb_latest": ulb_latest,
    "ieee": ieee,
    "accounts": accounts,
    "digits": digits,
}
HELD_OUT = ("accounts", "digits")  # which had no say in the recipe
