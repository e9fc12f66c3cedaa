"""History features beside Polars and DuckDB, and what a large run and a day's signals cost."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.commands import python_cost, qfraud_cost
from benchmarks.measure import best_seconds, say
from benchmarks.sharing_banks import exchange, sharing_bank
from qfraud.data.durations import DAY
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema, Timeline
from qfraud.features.history.columns import with_history
from qfraud.features.history.signals import Signals
from qfraud.features.history.spec import HistorySpec, usual_aggregates
from qfraud_lab.synthetic_cards import synthetic_cards

DELAY = 7 * DAY
TIMELINE = Timeline(
    entities=(("card",), ("shop",)), time=("time",), clock="seconds", amount="amount"
)
EVERY_FEATURE = HistorySpec(aggregates=tuple(usual_aggregates(TIMELINE, (), (), labels=True)))
# Those that are plain window sums, which the peers have quick ways to.
SUMS = EVERY_FEATURE.only(
    [
        a.name
        for a in EVERY_FEATURE.aggregates
        if len(a.by) == 1
        and a.measure in ("count", "amount_ratio", "frauds", "fraud_share")
        and not (a.measure == "fraud_share" and (a.by == ("card",) or a.window == DAY))
    ]
)


def _table(rows: int, cards: int, merchants: int) -> pd.DataFrame:
    made = synthetic_cards(cards=cards, merchants=merchants, days=183, rows=rows)
    columns = {"card": made.card_id, "shop": made.merchant_id, "amount": made.amount}
    return pd.DataFrame(columns).assign(time=made.timestamp.astype(np.int64), fraud=made.is_fraud)


def _rows(table: pd.DataFrame) -> Rows:
    frame = table.drop(columns="fraud").astype(float)
    return Rows(frame, table.fraud.to_numpy(np.int8), "time", schema=Schema(timeline=TIMELINE))


def _ours(rows: Rows, spec: HistorySpec) -> pd.DataFrame:
    return with_history([rows], spec, TIMELINE, Signals())[0].frame


def _beside_the_peers(table: pd.DataFrame) -> float:
    """Each has the rows in its own form, and all of the machine's cores."""
    import duckdb
    import polars

    from benchmarks.peers.windows import with_duckdb, with_polars

    table = table.drop_duplicates(["time", "card", "shop", "amount"])
    rows, wide, database = (
        _rows(table),
        table.assign(one=1).astype({"fraud": int}),
        duckdb.connect(),
    )
    database.from_df(wide).create("transactions")
    rivals = {
        "qfraud": partial(_ours, rows, SUMS),
        "Polars": partial(with_polars, polars.from_pandas(wide), SUMS.aggregates, DELAY),
        "DuckDB": partial(with_duckdb, database, SUMS.aggregates, DELAY),
    }
    ours, *others = (rival() for rival in rivals.values())
    for theirs in others:
        for name in SUMS.columns(rows.schema):
            column = np.ma.filled(np.ma.asarray(theirs[name], float), np.nan)
            np.testing.assert_allclose(ours[name], column, rtol=1e-4)
    seconds = best_seconds(rivals, turns=3, turn_seconds=1.5)
    each = ", ".join(f"{name} {took:.2f} s" for name, took in seconds.items())
    say(f"{len(SUMS.aggregates)} windows over {len(table):,} rows: {each}")
    return min(seconds["Polars"], seconds["DuckDB"]) / seconds["qfraud"]


def history() -> dict[str, float]:
    """At the size of the Fraud Detection Handbook's data."""
    return {"history": _beside_the_peers(_table(1_750_000, 5000, 10_000))}


def many_cards() -> dict[str, float]:
    return {"many_cards": _beside_the_peers(_table(1_750_000, 500_000, 50_000))}


def awkward() -> dict[str, float]:
    """Nanoseconds a row for all features, at two sizes. In linear time, they are alike."""
    results = {}
    for rows in (500_000, 4_000_000):
        table, rng = _table(rows, 5000, 10_000), np.random.default_rng(0)
        odd = table.assign(
            time=table.time // DAY * DAY,
            shop=table.shop.mask(rng.random(len(table)) < 0.5, 0),
            card=table.card.mask(rng.random(len(table)) < 0.1),
        ).sample(frac=1, random_state=0)
        tables = {"usual": _rows(table), "awkward": _rows(odd)}
        runs = {name: partial(_ours, some, EVERY_FEATURE) for name, some in tables.items()}
        for name, took in best_seconds(runs, turns=2).items():
            results[f"{name}_{rows}_ns_a_row"] = 1e9 * took / len(table)
    return results


def signals() -> dict[str, float]:
    """The worst day: each of 10,000 frauds is at a merchant that is new to the watch list."""
    banks, frauds, rows, rng = 15, 10_000, 100_000, np.random.default_rng(0)
    apps, sent, received = [], [0] * banks, [0] * banks

    def counted(number: int, app):
        def answer(message, context):
            reply = app(message, context)
            for sizes, content in ((received, message.content), (sent, reply.content)):
                sizes[number] += sum(record.count_bytes() for record in content.values())
            return reply

        return answer

    for number in range(banks):
        table = pd.DataFrame({"time": np.sort(rng.uniform(0, 30 * DAY, rows)), "label": 0})
        table = table.assign(
            card=range(rows), shop=rng.integers(0, 10**5, rows), amount=1, known=np.nan
        )
        hit = np.arange(number, frauds, banks)
        table.loc[rows - len(hit) :, ["shop", "label"]] = np.column_stack([hit, np.ones_like(hit)])
        bank, app = sharing_bank(f"bank-{number:02}", table)
        apps.append(counted(number, app))
    start = time.perf_counter()
    exchange(apps)
    seconds = time.perf_counter() - start
    assert bank.signals.columns["shop"].frauds.counts.tolist() == [1] * frauds
    return {
        "signals_seconds_for_all_banks": seconds,
        "signals_megabytes_sent": max(sent) / 1e6,
        "signals_megabytes_received": max(received) / 1e6,
    }


def ten_million() -> dict[str, float]:
    with TemporaryDirectory() as name:
        # In a process of its own, since a command's peak memory is at least its caller's.
        make = "write_synthetic_cards(Path(sys.argv[1]), cards=10**6, merchants=10**5, rows=10**7)"
        imports = "import sys; from pathlib import Path; from qfraud_lab.synthetic_cards import *"
        python_cost("-c", f"{imports}; {make}", name)
        data, run = Path(name, "transactions.csv"), Path(name, "run")
        training = qfraud_cost("simulate", data, "--shared", "merchant_id", "--out", run)
        scoring = qfraud_cost("score", run, data, "--out", Path(name, "scores.csv"))
    say(f"Ten million rows, a million cards: simulate {training}; score {scoring}")
    return {"ten_million_gigabytes": training.gigabytes, "ten_million_seconds": training.seconds}


CASES = {case.__name__: case for case in (ten_million, history, many_cards, awkward, signals)}


def run(cases: Sequence[str] = ()) -> dict[str, float]:
    if unknown := set(cases) - set(CASES):
        raise SystemExit(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    return {name: value for case in cases or CASES for name, value in CASES[case]().items()}
