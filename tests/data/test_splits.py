import numpy as np
import pandas as pd
import pytest

from qfraud.backends import make_backend
from qfraud.core.seeds import stream
from qfraud.data.splits import hold_out_at_random, hold_out_test
from qfraud.federation.participant import Participant
from qfraud.statistics.queries import Columns
from qfraud_client.app import build_client_app
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings, Consent
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks
from qfraud_server.federation import GridFederation
from tests.support.in_process import SETTINGS, TWO_OF_THREE, run
from tests.support.tables import as_rows, transactions

TABLE = transactions(3000)


@pytest.mark.parametrize("time", ["time", None])
def test_copies_of_a_row_never_straddle_the_test_split(time):
    rows = as_rows(pd.concat([TABLE, TABLE]), time)
    held, by_time = hold_out_test(rows, np.random.default_rng(0))
    assert by_time == bool(time)
    np.testing.assert_array_equal(held[:3000], held[3000:])
    assert held.mean() == pytest.approx(0.2, abs=0.002)


def test_the_test_rows_are_the_latest_in_any_file_order():
    rows = as_rows(TABLE.sample(frac=1, random_state=0), "time")
    held, _ = hold_out_test(rows, np.random.default_rng(0))
    assert rows.frame.time[held].min() > rows.frame.time[~held].max()


def test_without_times_test_rows_keep_their_side_as_a_file_grows(tmp_path):
    def tested(table):
        table.drop(columns="Time").to_csv(path := tmp_path / "data.csv", index=False)
        (simulated,) = load_banks([path], [], SimulationSettings(clients=1)).shards
        amounts = simulated.test.frame.v1 + simulated.test.frame.amount
        assert simulated.test.frame.equals(bank_rows([path], [], BankSettings())[1].frame)
        return set(amounts)

    before, after = tested(TABLE[:2000]), tested(TABLE.sample(frac=1, random_state=0))
    old_rows = set(TABLE.V1[:2000] + TABLE.Amount[:2000])
    assert len(before) == pytest.approx(400, abs=2)
    assert len((after & old_rows) - before) < 0.03 * len(after)


def test_rows_without_a_label_are_held_out_too():
    rows = as_rows(TABLE.assign(Class=-1))
    assert hold_out_test(rows, np.random.default_rng(0))[0].sum() == 600


@pytest.mark.parametrize("begun_by_the_release", [True, False])
def test_a_run_of_the_release_keeps_its_test_rows(tmp_path, monkeypatch, begun_by_the_release):
    TABLE.drop(columns="Time").to_csv(path := tmp_path / "data.csv", index=False)
    rows, test = bank_rows([path], [], BankSettings())
    bank, expected = Participant("bank", rows, test, make_backend()), test.frame.index
    bank.chose_its_test_rows = True
    if begun_by_the_release:
        stored = Columns.model_validate({"names": sorted(rows.frame), "time": None})
        monkeypatch.setattr(GridFederation, "columns", lambda self: stored)
        drawn = hold_out_at_random(as_rows(TABLE), 0.2, stream(0, "test"))
        expected = np.flatnonzero(drawn) + 1
    app = build_client_app(bank, print, consent=Consent(allow_clear="all"))
    run([app], TWO_OF_THREE.changed(quorum=1))
    assert list(bank.splits(SETTINGS)["test"].frame.index) == list(expected)
