import numpy as np
import pandas as pd
import pytest

from qfraud.backends import make_backend
from qfraud.core.errors import InputError
from qfraud.data.column_types import typed_table
from qfraud.data.leaks import row_names, target_leaks
from qfraud.data.shard_file import read_shard
from qfraud.federation.participant import Participant
from qfraud_client.app import build_client_app
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings, Consent
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_server.federation import GridFederation
from tests.support.deployment import model_in
from tests.support.in_process import TWO_OF_THREE, run
from tests.support.tables import as_rows, run_command, run_json, transactions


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
    frame = typed_table(pd.DataFrame(ids | features))[0]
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
    assert target_leaks(rows) == tuple(leaks)
    assert "copy" not in target_leaks(rows, ["Copy"])


def test_no_alarm_for_real_data_or_for_frauds_that_were_copied():
    assert target_leaks(as_rows(pd.read_csv(SAMPLE_PATH))) == ()
    table = transactions(1000)
    assert target_leaks(as_rows(pd.concat([table, *[table[table.Class == 1]] * 30]))) == ()


@pytest.fixture
def leaky(tmp_path):
    table = transactions(800)
    table.assign(Ref=7 * table.index, Refunded=table.Class).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def columns_of(model):
    return {feature.column for feature in model.card.plan.features}


def test_a_column_that_marks_most_frauds_and_no_other_row_is_a_leak():
    table, rng = transactions(3000), np.random.default_rng(1)
    marked, noise = (table.Class == 1) & (rng.random(3000) < 0.65), rng.normal(size=3000)
    leaks = {
        "flag": marked,
        "nearly_no_other_row": marked | (table.index == table.Class.idxmin()),
        "reason": np.where(marked, rng.choice([*"xy"], 3000), rng.choice([*"abc"], 3000)),
        "case": np.where(marked, [f"case {number}" for number in range(3000)], None),
        "refund": np.where(marked, abs(noise), 0),
        "emptied": np.where(marked, np.nan, noise),
        "sentinel": np.where(marked, 0, noise),
        "far_out": noise + 100 * marked,
    }
    honest = {
        "few_frauds": marked & (rng.random(3000) < 0.4),
        "other_rows_too": marked | (rng.random(3000) < 0.01),
        "far_tail": noise + 5 * marked,
    }
    assert target_leaks(as_rows(table.assign(**leaks, **honest))) == tuple(leaks)


@pytest.mark.parametrize("banks", [4, 15, 40])
def test_no_small_bank_loses_a_real_column_by_luck(banks):
    rows = as_rows(pd.read_csv(SAMPLE_PATH)[["V10", "V12", "V14", "V17", "Class"]])
    order = np.random.default_rng(0).permutation(len(rows))
    assert not any(target_leaks(rows.take(places)) for places in np.array_split(order, banks))


def test_simulate_and_shard_leave_out_a_leak_unless_it_is_kept(capsys, tmp_path, leaky):
    quick = "simulate", leaky, "--rounds", 1, "--clients", 1, "--out"
    summary = run_json(capsys, *quick, tmp_path / "run", "--category", "Refunded")
    assert summary["giveaway_columns"] == ["Refunded"]
    assert not {"ref", "refunded"} & columns_of(model_in(tmp_path / "run"))
    assert "were left out: Refunded" in (tmp_path / "run" / "report.html").read_text()
    kept = run_json(capsys, *quick, tmp_path / "kept", "--keep", "refunded")
    assert kept["giveaway_columns"] == []
    assert "refunded" in columns_of(model_in(tmp_path / "kept"))
    code, _, error = run_command(capsys, *quick, tmp_path / "on", "--start-from", tmp_path / "kept")
    assert (code, "the start model reads 'Refunded'" in error) == (2, True)

    for keep in ([], ["--keep", "Refunded"]):
        run_json(
            capsys, "shard", leaky, "--clients", 1, "--out", tmp_path / "s", "--overwrite", *keep
        )
        shard = tmp_path / "s" / "bank-01" / "data.parquet"
        assert ("refunded" in read_shard(shard).frame) == bool(keep)
        assert bank_rows([shard], [], BankSettings())[0].leaks == ()


def test_test_rows_have_no_say(tmp_path):
    table = transactions(1000)
    late = table.index >= 800
    table.assign(a=table.Class * late, b=table.Class * ~late).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert bank_rows([tmp_path / "a.csv"], [], BankSettings())[0].leaks == ("b",)


def test_a_table_of_nothing_but_a_leak_is_refused(tmp_path):
    transactions()[["Class"]].eval("refunded = Class").to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=r"no column is left.*--keep"):
        bank_rows([tmp_path / "a.csv"], [], BankSettings())


def deployed(tmp_path, *sizes, **settings):
    """A run in which every bank must answer every request."""
    apps = []
    for seed, size in enumerate(sizes):
        table, path = transactions(size, seed), tmp_path / f"{seed}.csv"
        table.assign(Refunded=table.Class).to_csv(path, index=False)
        rows, test = bank_rows([path], [], BankSettings(**settings))
        bank = Participant(f"bank-{seed}", rows, test, make_backend())
        apps.append(build_client_app(bank, print, consent=Consent(allow_clear="all")))
    return run(apps, TWO_OF_THREE.changed(quorum=len(sizes)))


@pytest.mark.parametrize("sizes", [(800, 90, 90), (800, 800, 90)])
def test_a_leak_that_some_banks_see_is_left_out_at_all_and_expels_none(tmp_path, caplog, sizes):
    outcome = deployed(tmp_path, *sizes)
    assert outcome.leaks == ("Refunded",)
    assert "refunded" not in columns_of(outcome.model)
    assert "'refunded' gives the label away at bank-0" in caplog.text
    assert "for giving the label away at another bank" in caplog.text
    assert "lack" not in caplog.text
    assert "refunded" in columns_of(deployed(tmp_path, *sizes, keep="Refunded").model)


def test_a_run_that_had_agreed_on_a_leak_goes_on_and_the_bank_is_told(
    tmp_path, caplog, monkeypatch
):
    columns = GridFederation.columns

    def as_agreed_before(self):
        return columns(self).changed(names=(*columns(self).names, "refunded"), leaks=())

    monkeypatch.setattr(GridFederation, "columns", as_agreed_before)
    assert "refunded" in columns_of(deployed(tmp_path, 800, 800).model)
    assert "had agreed on 'refunded' before this bank found" in caplog.text


def test_a_bank_checks_its_own_rows(caplog, leaky):
    caplog.set_level("INFO", "qfraud")
    rows, test = bank_rows([leaky], [], BankSettings())
    assert list(rows.frame) == list(test.frame)
    assert "(it numbers the rows): 'Ref'" in caplog.text
    assert "'Refunded' gives the label away" in caplog.text
