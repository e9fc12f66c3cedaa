"""Average precision of 15 banks on the public data, beside XGBoost on their pooled rows."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

from benchmarks.measure import real_data, say
from benchmarks.peers.boosting import tuned_xgboost_scores
from qfraud.core.arrays import Floats
from qfraud.core.seeds import stream
from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.inference.detector import Detector
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import partition
from qfraud_lab.simulation import simulate

BANKS = 15
_SKEW = {"sharding": "label-skew", "alpha": 0.3}
_CALIBRATION_EDGES = (0.001, 0.01, 0.1, 0.5)


@dataclass(frozen=True)
class Split:
    train: Rows
    test: Rows
    by_time: bool


def _rows(name: str, label: str, time: str, *ids: str) -> Rows:
    if (path := real_data(name)) is None:
        raise SystemExit(f"{name} is not in the folder QFRAUD_DATA")
    table = pd.read_csv(path, engine="pyarrow").drop_duplicates()
    frame = typed_table(table.drop(columns=[label, *ids]))[0]
    return Rows(frame, table[label].to_numpy(np.int8), time)


def _time_split(rows: Rows) -> Split:
    """Both files are in the order of time."""
    early = np.arange(len(rows)) < int(0.8 * len(rows))
    return Split(rows.take(early), rows.take(~early), by_time=True)


@cache
def ulb() -> list[Split]:
    rows = _rows("creditcard.csv", "Class", "time")
    split = partial(train_test_split, np.arange(len(rows)), test_size=0.2, stratify=rows.labels)
    pairs = (split(random_state=seed) for seed in range(3))
    return [_time_split(rows), *(Split(rows.take(a), rows.take(b), False) for a, b in pairs)]


@cache
def ieee() -> list[Split]:
    return [_time_split(_rows("ieee_cis.csv", "isFraud", "transactiondt", "TransactionID"))]


def federated(split: Split, seed: int, *, region: str | None = None, **options: Any) -> Floats:
    """The test rows' scores after a run of `simulate`, with secure aggregation as by default."""
    settings = SimulationSettings(seed=seed, **options)
    rows, test, column = split.train, split.test.take(np.arange(0)), None
    if region is not None:
        banks = pd.Series(_banks_of(rows.frame[region]), rows.frame.index, name=(column := "bank"))
        rows = replace(rows, frame=pd.concat([rows.frame, banks], axis=1))
        test = rows.take(np.arange(0))
    shards = partition(rows, test, settings, column, stream(seed, "deal"))
    return Detector(simulate(shards, settings).model).score_rows(split.test)


def _banks_of(regions: pd.Series) -> Floats:
    """Each region, the largest first, goes whole to the bank with the fewest rows so far."""
    codes, _ = pd.factorize(regions, use_na_sentinel=False)
    sizes, loads = np.bincount(codes), np.zeros(BANKS)
    banks = np.zeros(len(sizes))
    for code in np.argsort(-sizes, kind="stable"):
        banks[code] = emptiest = loads.argmin()
        loads[emptiest] += sizes[code]
    return np.asarray(banks[codes])


def pooled(split: Split, seed: int) -> Floats:
    return tuned_xgboost_scores(split.train, split.test, by_time=split.by_time, seed=seed)


CASES: dict[str, tuple[Callable[[], list[Split]], Callable[[Split, int], Floats]]] = {
    "ulb_qfnn": (ulb, federated),
    "ulb_qfnn_skew": (ulb, partial(federated, **_SKEW)),
    "ulb_qae": (ulb, partial(federated, model="qae")),
    "ulb_qae_skew": (ulb, partial(federated, model="qae", **_SKEW)),
    "ulb_qae_no_labels": (ulb, partial(federated, model="qae", learning="unsupervised")),
    "ulb_xgboost": (ulb, pooled),
    "ieee_qfnn": (ieee, federated),
    "ieee_qfnn_skew": (ieee, partial(federated, **_SKEW)),
    "ieee_qfnn_regions": (ieee, partial(federated, region="addr1")),
    "ieee_xgboost": (ieee, pooled),
}


def calibration(scores: Floats, labels: Floats) -> Iterator[str]:
    """For each range of scores, the frauds that they promise and those that there are."""
    groups = np.searchsorted(_CALIBRATION_EDGES, scores, side="right")
    for group, low in enumerate((0, *_CALIBRATION_EDGES)):
        members = groups == group
        yield f"from {low:g}: {scores[members].sum():.0f} / {labels[members].sum()}"
    yield f"all: {scores.sum():.0f} / {labels.sum()}"


def measure(case: str) -> float:
    """The mean over the splits. The n-th has the seed n, so that each has a skew of its own."""
    data, score = CASES[case]
    splits, start = data(), time.perf_counter()
    scores = [score(split, seed) for seed, split in enumerate(splits)]
    labels = [split.test.labels for split in splits]
    precisions = list(map(average_precision_score, labels, scores))
    each = ", ".join(f"{precision:.3f}" for precision in precisions)
    say(f"{case}: {np.mean(precisions):.3f} ({each}) in {time.perf_counter() - start:.0f} s")
    if "qae" not in case:
        ranges = calibration(np.concatenate(scores), np.concatenate(labels))
        say(f"  frauds expected / found, by score: {'; '.join(ranges)}")
    return float(np.mean(precisions))


def run(cases: Sequence[str] = ()) -> dict[str, float]:
    if unknown := set(cases) - set(CASES):
        raise SystemExit(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    return {case: measure(case) for case in cases or CASES}
