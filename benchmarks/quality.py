"""Average precision of a plain `qfraud simulate` on many tables, beside XGBoost on pooled rows.

A case is TABLE, or TABLE:DETECTOR. The saved model scores rows that the command never saw.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

from benchmarks.commands import qfraud_cost
from benchmarks.measure import say
from benchmarks.peers.boosting import tuned_xgboost_scores
from benchmarks.tables import HELD_OUT, LABEL, TABLES, Split
from qfraud.backends import BackendChoice
from qfraud.core.arrays import Floats
from qfraud.core.quiet import unlogged
from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks, simulate_with
from qfraud_lab.studies.qfnn.contenders import TanhBackend

BANKS, SEEDS = 15, 3
_CALIBRATION_EDGES = (0.001, 0.01, 0.1, 0.5)


def federated(split: Split, seed: int, *options: object) -> Floats:
    with TemporaryDirectory() as name:
        train, test, run, scores = (
            Path(name, file) for file in ("train.parquet", "test.parquet", "run", "scores.csv")
        )
        split.train.to_parquet(train, index=False)
        split.test.drop(columns=LABEL).to_parquet(test, index=False)
        time = ("--time", split.time) if split.time else ()
        qfraud_cost("simulate", train, "--out", run, "--seed", seed, *time, *options)
        qfraud_cost("score", run, test, "--out", scores)
        return pd.read_csv(scores).score.to_numpy()


def twin(split: Split, seed: int) -> Floats:
    """The same run with tanh in place of the circuit, which no command offers."""
    settings = SimulationSettings(seed=seed, time=split.time)
    with TemporaryDirectory() as name, unlogged():
        split.train.to_parquet(path := Path(name, "train.parquet"), index=False)
        shards = load_banks([path], [], settings).shards
        banks = [Participant(s.name, s.rows, s.test, TanhBackend(BackendChoice())) for s in shards]
        detector = Detector(simulate_with(banks, settings).model)
        detector.network = detector.spec.network(
            detector.model.card.plan, TanhBackend(BackendChoice())
        )
        return detector.score(split.test.drop(columns=LABEL))


def by_region(split: Split, seed: int) -> Floats:
    """Each value of IEEE-CIS's addr1, the largest first, goes to the bank with the fewest rows."""
    codes, _ = pd.factorize(split.train.addr1, use_na_sentinel=False)
    sizes, loads = np.bincount(codes), np.zeros(BANKS)
    banks = np.zeros(len(sizes), int)
    for code in np.argsort(-sizes, kind="stable"):
        banks[code] = emptiest = loads.argmin()
        loads[emptiest] += sizes[code]
    train = split.train.assign(bank=banks[codes])
    return federated(replace(split, train=train), seed, "--bank", "bank")


def _rows(split: Split) -> tuple[Rows, Rows]:
    table = pd.concat([split.train, split.test], ignore_index=True)
    labels = table.pop(LABEL).to_numpy(np.int8)
    frame, _ = typed_table(table.drop(columns=[*split.ids, *filter(None, [split.time])]))
    rows, size = Rows(frame, labels), len(split.train)
    return rows.take(slice(size)), rows.take(slice(size, None))


def xgboost(split: Split, seed: int) -> Floats:
    return tuned_xgboost_scores(*_rows(split), by_time=split.time is not None, seed=seed)


def isolation_forest(split: Split, seed: int) -> Floats:
    train, test = _rows(split)
    forest = IsolationForest(n_estimators=300, random_state=seed).fit(train.frame)
    return -forest.score_samples(test.frame)


def _with(*options: object) -> Callable[[Split, int], Floats]:
    return lambda split, seed: federated(split, seed, *options)


DETECTORS: dict[str, Callable[[Split, int], Floats]] = {
    "qfnn": federated,
    "twin": twin,
    "xgboost": xgboost,
    "no_refit": _with("--no-refit"),
    "skew": _with("--sharding", "label-skew", "--alpha", 0.3),
    "regions": by_region,
    "qae": _with("--model", "qae"),
    "qae_no_labels": _with("--model", "qae", "--learning", "unsupervised"),
    "isolation_forest": isolation_forest,
}
_ON_EVERY_TABLE = ("qfnn", "twin", "xgboost")
_OTHER_CASES = (
    *(f"ulb:{name}" for name in ("skew", "qae", "qae_no_labels", "isolation_forest")),
    *(f"ieee:{name}" for name in ("no_refit", "skew", "regions", "qae")),
)


def calibration(scores: Floats, labels: Floats) -> Iterator[str]:
    """For each range of scores, the frauds that they promise and those that there are."""
    groups = np.searchsorted(_CALIBRATION_EDGES, scores, side="right")
    for group, low in enumerate((0, *_CALIBRATION_EDGES)):
        members = groups == group
        yield f"from {low:g}: {scores[members].sum():.0f} / {labels[members].sum()}"
    yield f"all: {scores.sum():.0f} / {labels.sum()}"


def measure(table: str, detector: str, seeds: int = SEEDS) -> float:
    """The mean over the seeds. A table that is split at random has a split for each."""
    splits, start = [TABLES[table](seed) for seed in range(seeds)], time.perf_counter()
    scores = [DETECTORS[detector](split, seed) for seed, split in enumerate(splits)]
    labels = [split.test[LABEL].to_numpy() for split in splits]
    precisions = list(map(average_precision_score, labels, scores))
    each, took = ", ".join(f"{ap:.3f}" for ap in precisions), time.perf_counter() - start
    say(f"{table}:{detector}: {np.mean(precisions):.3f} ({each}) in {took:.0f} s")
    if detector == "qfnn":
        ranges = calibration(np.concatenate(scores), np.concatenate(labels))
        say(f"  frauds expected / found, by score: {'; '.join(ranges)}")
    return float(np.mean(precisions))


def _expanded(case: str) -> Iterator[tuple[str, str]]:
    table, _, detector = case.partition(":")
    if table not in TABLES or detector not in ("", *DETECTORS):
        raise SystemExit(
            f"no case {case}; the tables are {', '.join(TABLES)}, "
            f"and the detectors {', '.join(DETECTORS)}"
        )
    return ((table, name) for name in ([detector] if detector else _ON_EVERY_TABLE))


def run(cases: Sequence[str] = ()) -> dict[str, float]:
    pairs = [pair for case in cases or (*TABLES, *_OTHER_CASES) for pair in _expanded(case)]
    results = {f"{table}:{detector}": measure(table, detector) for table, detector in pairs}
    groups = {"tuned": [table for table in TABLES if table not in HELD_OUT], "held_out": HELD_OUT}
    for group, tables in groups.items():
        for detector in _ON_EVERY_TABLE:
            if all(f"{table}:{detector}" in results for table in tables):
                mean = np.mean([results[f"{table}:{detector}"] for table in tables])
                results[f"mean_{group}:{detector}"] = float(mean)
    return results
