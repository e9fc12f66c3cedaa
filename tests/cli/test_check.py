"""qfraud check."""

import json

import numpy as np
import pytest

from qfraud.core.failures import CheckError
from qfraud_client.bank import bank_app
from qfraud_client.settings import BankSettings
from tests.support.runs import finished as finished
from tests.support.tables import run_command, run_json, transactions

TABLE = transactions(1000, seed=4)
EMPTY = TABLE.assign(**dict.fromkeys(["V1", "V2", "V3", "Amount", "Channel"], np.nan))


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "bank.csv", index=False)
        return tmp_path / "bank.csv"

    return save


def test_it_shows_roles_types_reasons_and_counts(saved, capsys):
    path = saved(TABLE.assign(Refunded=TABLE.Class, Notes=np.nan))
    found = run_json(capsys, "check", path, "--ignore", "V3")
    assert found["roles"] == {"label": "Class", "time": "Time", "id": "TransactionID"}
    types = {name: column["type"] for name, column in found["columns"].items() if "type" in column}
    assert types == {"V1": "number", "V2": "number", "Amount": "number", "Channel": "category"}
    assert found["columns"]["Refunded"] == {"left_out": "gives the label away"}
    assert found["columns"]["Notes"] == {"left_out": "empty"}
    assert {"V3", "TransactionID"} <= found["columns"].keys()
    assert found["training"] == {"rows": 800, "frauds": TABLE.Class[:800].sum(), "unlabelled": 0}
    assert found["test"] == {"rows": 200, "frauds": TABLE.Class[800:].sum(), "unlabelled": 0}
    assert found["problems"] == []
    assert "no row has a value in 'Notes'" in found["warnings"]
    code, out, _ = run_command(capsys, "check", path)
    assert code == 0
    assert "To test on (the latest 20% by 'time'): 200 rows" in out
    assert "Refunded       left out: gives the label away" in out


@pytest.mark.parametrize(
    "table, words",
    [
        (TABLE.assign(Class=1 - TABLE.Class), "the labels seem to be inverted"),
        (EMPTY, "every column that could be a feature is empty"),
    ],
)
def test_what_would_stop_a_client_is_exit_2(saved, capsys, table, words):
    code, out, err = run_command(capsys, "check", saved(table), "--json")
    assert code == 2
    assert words in err
    assert words in json.loads(out)["problems"][0]
    assert run_json(capsys, "check", saved(table), "--allow-different")["problems"] == []


def test_a_client_with_only_empty_columns_stops_before_it_dials(saved, tmp_path):
    with pytest.raises(CheckError, match="every column"):
        bank_app("bank", [saved(EMPTY)], [], tmp_path, BankSettings(), print)


def test_a_model_stands_in_for_the_other_banks(saved, finished, capsys):
    against = "--against", finished / "runs" / "first"
    assert run_json(capsys, "check", saved(TABLE), *against)["warnings"] == []
    for table, words in [
        (TABLE.assign(Amount=100 * TABLE.Amount), "'Amount' is about 100 times too large"),
        (TABLE.drop(columns="V2"), "lacks the model's feature columns 'V2'"),
    ]:
        assert run_command(capsys, "check", saved(table))[0] == 0
        code, _, err = run_command(capsys, "check", saved(table), *against)
        assert code == 2
        assert words in err
