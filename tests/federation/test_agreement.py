"""Banks whose files differ in names and spellings train together, and a faulty one stands aside."""

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud.backends import make_backend
from qfraud_client.app import build_client_app
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings, Consent
from qfraud_client.state import ClientState
from tests.support.exact import Exact
from tests.support.in_process import SETTINGS, TWO_OF_THREE, run
from tests.support.tables import transactions

TABLES = [transactions(600, seed) for seed in range(3)]


def deployed(folder, first, settings=SETTINGS, **options):
    """The outcome, the banks' errors, and the first bank's schema. Only its file is unusual."""
    apps, errors, schemas = [], [], []
    for number, table in enumerate([first, *TABLES[1:]]):
        table.to_csv(path := folder / f"{number}.csv", index=False)
        rows, test = bank_rows([path], [], BankSettings(**(options if number == 0 else {})))
        bank = Exact(f"bank-{number}", rows, test, make_backend())
        schemas.append(bank.columns().data_schema)
        apps.append(build_client_app(bank, errors.append, consent=Consent(allow_clear="all")))
    return run(apps, TWO_OF_THREE, settings), errors, schemas[0]


def test_a_currency_at_one_bank_changes_nothing(tmp_path):
    clean, *_ = deployed(tmp_path, TABLES[0])
    priced, errors, _ = deployed(
        tmp_path, TABLES[0].assign(Amount=TABLES[0].Amount.map("{} EUR".format))
    )
    assert not errors
    np.testing.assert_array_equal(priced.model.weights, clean.model.weights)


@pytest.mark.parametrize("cells", [3, 600])
def test_a_bank_with_text_among_the_others_numbers_stops_before_it_is_counted(tmp_path, cells):
    amounts = TABLES[0].Amount.astype(object)
    amounts[:cells] = [f"about {number % 30}" for number in range(cells)]
    outcome, errors, _ = deployed(tmp_path, TABLES[0].assign(Amount=amounts))
    assert "column 'amount' holds numbers, but row 1 has 'about 0'" in str(errors[0])
    assert outcome.class_counts.sum() == 1200
    assert {f.kind for f in outcome.model.card.plan.features if f.column == "amount"} == {"number"}


def test_each_bank_names_its_time_in_its_own_way_or_has_none(tmp_path):
    for first, options in (
        (TABLES[0].rename(columns={"Time": "Zeit"}), {"time": "Zeit"}),
        (TABLES[0].drop(columns="Time"), {}),
    ):
        outcome, errors, _ = deployed(tmp_path, first, **options)
        assert (errors, outcome.class_counts.sum()) == ([], 1800)


def test_a_banks_copy_of_the_model_reads_its_own_files(tmp_path):
    german = TABLES[0].rename(columns={"Time": "Zeit"})
    german["Amount"] = [
        f"{1000 * amount:,.0f}".replace(",", ".") + ",0" for amount in german.Amount
    ]
    paper = SETTINGS.changed(preset="paper", qubits=6)
    outcome, _, schema = deployed(tmp_path, german, paper, time="Zeit")
    ClientState(tmp_path).keep_model(outcome.model.to_bytes(), schema)
    row = TABLES[0].iloc[0].to_dict() | {"Amount": 1234}
    assert "time" in outcome.model.card.plan.file_columns()
    as_it_writes = pd.Series(row).rename({"Time": "Zeit"}).to_dict() | {"Amount": "1.234"}
    assert qfraud.load(tmp_path).score_one(as_it_writes) == qfraud.Detector(
        outcome.model
    ).score_one(row)


def test_a_running_count_that_one_bank_sees_is_left_out_at_all(tmp_path, monkeypatch):
    others = [table.assign(Day=0) for table in TABLES]
    first = TABLES[0].assign(Day=TABLES[0].Time.rank() // 50)
    monkeypatch.setattr(f"{__name__}.TABLES", others)
    outcome, errors, _ = deployed(tmp_path, first)
    assert (errors, "day" in outcome.model.card.plan.file_columns()) == ([], False)
