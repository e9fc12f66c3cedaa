"""The checks of feeds and banks, on the full public data sets."""

import os
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud.backends import make_backend
from qfraud.federation.messages import Pool, RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import pooled_profile
from qfraud.inference.detector import Detector
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.self_check import findings_beside
from qfraud_lab.settings import ShardingSettings, SimulationSettings
from qfraud_lab.sharding import partition
from qfraud_lab.simulation import load_banks, simulate
from tests.support.tables import SummedBanks

pytestmark = pytest.mark.real_data

# The folder's variable, the file, the label and the amount.
SETS = {
    "ulb": ("QFRAUD_DATA", "creditcard.csv", "Class", "Amount"),
    "ieee": ("QFRAUD_DATA", "ieee_cis.csv", "isFraud", "TransactionAmt"),
    "paysim": ("QFRAUD_SHARED_DATA", "paysim/head.csv.gz", "isFraud", "amount"),
    "handbook": ("QFRAUD_SHARED_DATA", "handbook/transactions.parquet", "TX_FRAUD", "TX_AMOUNT"),
    "claims": (
        *("QFRAUD_SHARED_DATA", "vehicle-claims/fraud_oracle.csv.gz", "FraudFound_P", "Deductible"),
    ),
}
BANK_COLUMNS = {
    "ieee": ["productcd", "card3"],
    "paysim": ["type"],
    "claims": ["make", "basepolicy"],
}


@pytest.fixture(scope="module", params=SETS)
def data(request, tmp_path_factory):
    """The name, the whole table, and a file with its earlier half."""
    variable, file, label, _ = SETS[request.param]
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    path = Path(os.environ[variable]) / file
    table = (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path)
    table, earlier = table.dropna(subset=label), tmp_path_factory.mktemp("real") / "a.parquet"
    table[: len(table) // 2].to_parquet(earlier, index=False)
    return request.param, table, earlier


@cache
def trained(name, path, model):
    if (name, model) == ("handbook", "qae"):
        pytest.skip("it has one feature, and FiD-QAE needs two")
    settings = SimulationSettings(model=model, clients=4, label=SETS[name][2], history=False)
    return Detector(simulate(load_banks([path], [], settings).shards, settings).model)


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_no_later_period_and_no_file_of_frauds_is_refused(data, model):
    name, table, earlier = data
    detector, later = trained(name, earlier, model), table[len(table) // 2 :]
    for size, count in ((200, 100), (1000, 50), (5000, 10), (len(later), 1)):
        for start in np.linspace(0, len(later) - size, count).astype(int):
            detector.score(later[start : start + size])
    if name == "ieee":  # an outage of three columns, and a burst that is odd in thirty
        for start, size in product((313_770, 525_900, 559_200, 559_500), (200, 500, 2000, 5000)):
            detector.score(table[start : start + size])
    for rows in (table, later):
        frauds = rows[rows[SETS[name][2]] == 1]
        detector.score(pd.concat([frauds] * (1 + 200 // len(frauds))))


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_broken_feeds_are_refused(data, model, caplog):
    name, table, earlier = data
    detector, batch, amount = trained(name, earlier, model), table[-5000:], SETS[name][3]
    with pytest.raises(qfraud.DriftError, match="is empty in 100% of the rows"):
        detector.score(batch.assign(**dict.fromkeys(batch.columns, np.nan)))
    for step in (1, -1):  # text among numbers is refused before it counts as drift
        with pytest.raises(qfraud.InputError, match=r"is unlike both|holds numbers"):
            detector.score(batch.set_axis(np.roll(batch.columns, step), axis=1))
    in_cents = batch.assign(**{amount: 100 * batch[amount]})
    if (name, model) == ("claims", "qfnn"):  # it reads the deductible, and gives it little weight
        shifted, usual = detector.score(in_cents), detector.score(batch)
        assert f"'{amount}' is about 100 times too large" in caplog.text
        assert np.corrcoef(shifted, usual)[0, 1] > 0.98
    elif model == "qfnn" or amount.lower() in detector.pipeline.columns:
        with pytest.raises(qfraud.DriftError, match=f"'{amount}' is about .* times too large"):
            detector.score(in_cents)
    else:
        assert np.array_equal(detector.score(in_cents), detector.score(batch))


@cache
def rows_of(name, path):
    settings = SimulationSettings(clients=1, label=SETS[name][2])
    rows = load_banks([path], [], settings).shards[0].rows
    return rows.take(slice(None, None, 4)) if name == "ieee" else rows


def dealt(rows, seed=0, column=None, **how):
    rng = np.random.default_rng(seed)
    shards = partition(rows, rows.take(slice(0)), ShardingSettings(**how), column, rng)
    return [shard.rows for shard in shards]


def problems(banks):
    """What each bank finds when all are in the profile."""
    federation, settings = SummedBanks(banks[0], 1), TrainingSettings()
    federation.banks = [
        Participant(f"bank-{number}", rows, rows.take(slice(0)), make_backend())
        for number, rows in enumerate(banks)
    ]
    # Among peers, each bank's rows count at a secret rate.
    peers, total = tuple(sorted(bank.name for bank in federation.banks)), federation.total
    federation.total = lambda config, *query: total(replace(config, peers=peers), *query)
    pool = Pool(profile=pooled_profile(federation, settings), banks=peers)
    return [findings_beside(bank, pool, RunConfig(settings)).problems for bank in federation.banks]


def test_honestly_skewed_banks_pass(data):
    rows = rows_of(*data[::2])
    runs = [
        dealt(rows, seed, clients=clients, sharding=sharding, alpha=0.1)
        for sharding in ("label-skew", "size-skew")
        for clients in (3, 4, 15)
        for seed in range(2)
    ]
    runs += [[rows.take(part) for part in np.array_split(np.arange(len(rows)), n)] for n in (3, 15)]
    runs += [dealt(rows, column=column) for column in BANK_COLUMNS.get(data[0], ())]
    assert [found for banks in runs for found in problems(banks) if found] == []


@pytest.mark.parametrize("clients", [3, 4])
def test_the_bank_with_the_mistake_stops_and_no_other(data, clients):
    name, rows = data[0], rows_of(*data[::2])
    amount, (legitimate, frauds) = SETS[name][3].lower(), (rows.labels == 0, rows.labels == 1)

    def inverted(bank):
        return replace(bank, labels=1 - bank.labels)

    def with_cells(**columns):
        return lambda bank: replace(bank, frame=bank.frame.assign(**columns))

    cases = [(rows, inverted), (rows, with_cells(**{amount: lambda frame: 100 * frame[amount]}))]
    if name != "handbook":  # whose only feature is the amount
        others = {*rows.frame.columns} - {amount, rows.time}
        cases.append((rows, with_cells(**dict.fromkeys(others, np.nan))))
    if name != "paysim":  # which would leave a bank 20 rows
        stride = legitimate.sum() // frauds.sum()
        cases.append((rows.take(frauds | (np.arange(len(rows)) % stride == 0)), inverted))
    for some, mistake in cases:
        faulty, *sound = dealt(some, clients=clients)
        stopped = [bool(found) for found in problems([mistake(faulty), *sound])]
        assert stopped == [True] + [False] * len(sound)
