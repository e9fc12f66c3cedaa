"""A test file that holds training rows."""

import numpy as np
import pandas as pd
import pytest

from qfraud.core.errors import InputError
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from tests.support.tables import run_command, run_json, transactions

TABLE = transactions(2000)
COARSE = TABLE.assign(V1=TABLE.V1 > -1)[["V1", "Channel", "Class"]]


@pytest.fixture
def rows_tested(tmp_path):
    def read(training, test, **settings):
        training.to_csv(tmp_path / "a.csv", index=False)
        test.to_parquet(tmp_path / "b.parquet", index=False)
        paths = [tmp_path / "a.csv"], [tmp_path / "b.parquet"]
        return len(bank_rows(*paths, BankSettings(**settings))[1])

    return read


@pytest.mark.parametrize(
    ("training", "test"),
    [
        (TABLE, TABLE),
        (TABLE, TABLE[-300:]),
        (TABLE, TABLE.sample(frac=1, random_state=0).iloc[:, ::-1].drop(columns="Time")),
        (TABLE, TABLE.assign(TransactionID="x" + TABLE.TransactionID)),
        (TABLE, TABLE.astype({"V1": np.float32})),
        (COARSE, COARSE),
    ],
)
def test_a_file_of_training_rows_is_refused(rows_tested, training, test):
    with pytest.raises(InputError, match="every row of the test file"):
        rows_tested(training, test)


def test_only_the_new_rows_are_tested(rows_tested):
    assert rows_tested(TABLE[:1500], TABLE[1499:]) == 500
    assert rows_tested(TABLE[:1500], TABLE) == 500
    with_all_frauds = TABLE[(TABLE.index >= 1500) | (TABLE.Class == 1)]
    assert rows_tested(TABLE[:1500], with_all_frauds) == 500


def test_rows_that_look_alike_by_chance_stay(rows_tested, caplog):
    assert rows_tested(COARSE[:1500], COARSE[1500:]) == 500
    rounded = TABLE[["V1", "V3", "Class"]].round(1)
    assert rows_tested(rounded[:1500], rounded[1500:]) == 500
    assert "among the training rows" not in caplog.text


def test_a_graphs_transfers_are_compared_too(tmp_path):
    ends = np.random.default_rng(0).integers(200, size=(2, 2000))
    transfers = TABLE[["Time", "Amount", "Class"]].assign(source=ends[0], target=ends[1])
    paths = [tmp_path / "a.csv"], [tmp_path / "b.csv"]
    transfers[:1500].to_csv(paths[0][0], index=False)
    transfers[1400:].to_csv(paths[1][0], index=False)
    assert len(bank_rows(*paths, BankSettings(graph=True))[1]) == 500
    pd.read_csv(paths[0][0]).to_csv(paths[1][0], index=False)
    with pytest.raises(InputError, match="every row of the test file"):
        bank_rows(*paths, BankSettings(graph=True))


def test_simulate_refuses_its_training_file_and_says_what_it_tested(capsys, tmp_path):
    TABLE[:1500].to_csv(training := tmp_path / "a.csv", index=False)
    TABLE[1000:].to_csv(test := tmp_path / "b.csv", index=False)
    command = "simulate", training, "--rounds", 1, "--clients", 1, "--out", tmp_path / "run"
    assert run_command(capsys, *command, "--test", training)[0] == 2
    summary = run_json(capsys, *command, "--test", test)
    assert summary["rows"] == 500
    assert summary["test_rows"].endswith("that are not training rows")
    assert "500 of the 1,000 rows" in summary["warnings"][0]
