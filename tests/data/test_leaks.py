import numpy as np
import pandas as pd
import pytest

from qfraud.data.cells import tidy_frame
from qfraud.data.leaks import row_names, warn_of_target_leakage
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from qfraud_lab.sample import SAMPLE_PATH
from tests.support.deployment import model_in
from tests.support.tables import as_rows, run_json, transactions


def test_columns_that_number_or_name_the_rows_are_told_from_amounts():
    rng, count = np.random.default_rng(0), 1000
    ids = {
        "shuffled": rng.permutation(count) + 2_024_000_000,
        "with_gaps": rng.integers(1, 500, count).cumsum(),
        "backwards": -10 * np.arange(count),
        "card_like": rng.integers(4 * 10**15, 5 * 10**15, count),
        "random": rng.integers(2**31, size=count),
        "text": [f"r{number:x}" for number in rng.integers(2**60, size=count)],
    }
    features = {
        "cents": rng.lognormal(14, 2, count).round(),
        "even_cents": rng.integers(10**6, size=count),
        "sorted": np.sort(rng.normal(size=count)),
        "one_typo": ["oops", *rng.normal(size=count - 1)],
        "shop": [f"s{number}" for number in rng.integers(400, size=count)],
    }
    frame = tidy_frame(pd.DataFrame(ids | features))
    assert list(row_names(frame, [])) == list(ids)
    assert "with_gaps" not in row_names(frame, ["With Gaps"])


def test_each_kind_of_target_leakage_is_named_and_no_honest_column():
    table, rng = transactions(3000), np.random.default_rng(0)
    fraud, noise = table.Class == 1, rng.normal(size=3000)
    leaks = {
        "copy": np.where(rng.random(3000) < 0.003, ~fraud, fraud),
        "status": np.where(fraud, rng.choice(["b", "d"], 3000), rng.choice([*"ace"], 3000)),
        "refund": np.where(fraud, abs(noise), 0),
        "filled_later": np.where(fraud, noise, np.nan),
        "emptied_later": np.where(fraud, np.nan, noise),
        "one_value": np.where(fraud, 0, noise),
        "low": noise - 8 * fraud,
    }
    rows = as_rows(table.assign(**leaks))
    assert warn_of_target_leakage(rows) == list(leaks)
    assert "copy" not in warn_of_target_leakage(rows, ["Copy"])


def test_no_alarm_for_real_data_or_for_frauds_that_were_copied():
    assert warn_of_target_leakage(as_rows(pd.read_csv(SAMPLE_PATH))) == []
    table = transactions(1000)
    assert (
        warn_of_target_leakage(as_rows(pd.concat([table, *[table[table.Class == 1]] * 30]))) == []
    )


@pytest.fixture
def leaky(tmp_path):
    table = transactions(800)
    table.assign(Ref=7 * table.index, Refunded=table.Class).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_simulate_leaves_out_the_one_and_names_the_other(capsys, tmp_path, leaky):
    run = tmp_path / "run"
    summary = run_json(capsys, "simulate", leaky, "--rounds", 1, "--clients", 1, "--out", run)
    assert summary["giveaway_columns"] == ["Refunded"]
    assert "ref" not in {feature.column for feature in model_in(run).card.plan.features}


def test_a_bank_checks_its_own_rows(caplog, leaky):
    caplog.set_level("INFO", "qfraud")
    rows, test = bank_rows([leaky], [leaky], BankSettings())
    assert list(rows.frame) == list(test.frame)
    assert "(it numbers the rows): 'Ref'" in caplog.text
    assert "'Refunded' gives the label away" in caplog.text
