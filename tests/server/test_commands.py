"""`shard`, and the server and clients as threads of this process, over real TLS on loopback."""

import os
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.deployment.processes import wait_until
from qfraud.core import process
from qfraud.core.errors import InputError
from qfraud.data.cells import tidy_frame
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema
from qfraud.data.shard_file import ROWS_FILE_NAME, read_shard, shard_files
from qfraud.federation.events import Events
from qfraud.inference.detector import Detector
from qfraud_cli.main import main
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings, ClientSettings
from qfraud_client.state import PREVIOUS_MODEL_FILE_NAME
from qfraud_client.take_part import take_part
from qfraud_lab.sample import SAMPLE_FRAUD_RATE, SAMPLE_PATH
from qfraud_server.serve import serve
from qfraud_server.settings import Attendance, ServerSettings
from tests.support.deployment import assert_as_simulated, assert_same_model, model_in
from tests.support.tables import transactions


def deploy(site, files, overwrite=False, **options):
    """`files` has each bank's data files and test files."""
    config = tomllib.loads(site.server_config.read_text()) | {"rounds": site.settings.rounds}
    waits = {"join_wait": 30, "patience": 5, "handover_wait": 5, "listen": site.address}
    client = ClientSettings(server=site.address, patience=10)
    with ThreadPoolExecutor(len(files)) as pool:
        banks = [
            pool.submit(take_part, *paths, site.kit(name), site.out(name), client, overwrite)
            for name, paths in files.items()
        ]
        settings = ServerSettings(**config | waits | options)
        serve(site.kits / "server", site.run, settings, Events(), overwrite)
        for bank in banks:
            bank.result()


def files_of(site):
    return {name: [[path] for path in site.files(name)] for name in site.names}


def test_the_networked_run_gives_the_simulated_model_and_is_then_left_alone(new_site, caplog):
    site = new_site(3, 3)
    deploy(site, files_of(site))
    assert_as_simulated(site)
    assert "Every client has the model" in caplog.text
    written = (site.run / "model.qfraud").stat().st_mtime_ns
    deploy(site, files_of(site))
    assert (site.run / "model.qfraud").stat().st_mtime_ns == written

    first = model_in(site.run)
    deploy(site, files_of(site), overwrite=True, seed=1)
    assert model_in(site.out("bank-01")).card.settings["seed"] == 1
    assert_same_model(model_in(site.out("bank-01") / PREVIOUS_MODEL_FILE_NAME), first)


def test_a_bank_with_one_row_or_no_fraud_takes_part(new_site, tmp_path):
    site, table = new_site(3, 2), pd.read_csv(SAMPLE_PATH)
    tables = table[::8], table[table.Class == 0][:300], table[:1]
    for name, rows in zip(site.names, tables, strict=True):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    deploy(site, {name: [[tmp_path / f"{name}.csv"], []] for name in site.names}, quorum=3)
    assert [stored.clients for stored in site.rounds()] == [site.names] * 2


@pytest.mark.parametrize("labelled_banks", [0, 1])
def test_banks_with_no_labels_train_qae_and_go_on_from_its_model(
    new_site, tmp_path, labelled_banks
):
    site, table = new_site(3, 1), transactions()
    tables = table[::3].assign(Class=None), table[1::3].drop(columns="Class"), table[2::3]
    for name, rows in zip(site.names, tables, strict=True):
        rows = rows if labelled_banks else rows.assign(Class=None)
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    files = {name: [[tmp_path / f"{name}.csv"], []] for name in site.names}
    options = {"quorum": 3, "model": "qae", "fraud_rate": None}
    deploy(site, files, **options)
    first = model_in(site.run)
    assert [stored.clients for stored in site.rounds()] == [site.names]
    assert (first.card.plan.hyperparameters.alert_share is None) == bool(labelled_banks)
    assert Detector(first).evaluate(transactions(seed=1))["average_precision"] > 0.4
    if not labelled_banks:
        deploy(site, files, overwrite=True, start_from=str(site.run), seed=1, **options)
        second = model_in(site.out(site.names[0]))
        assert second.card.plan.features == first.card.plan.features
        assert 0 < abs(second.weights - first.weights).max() < 0.02


def test_without_a_test_file_the_latest_fifth_is_held_out(tmp_path):
    table = pd.DataFrame({"time": np.arange(50)[::-1], "x": 1.5, "fraud": 0})
    table.to_csv(tmp_path / "bank.csv", index=False)
    _, test = bank_rows([tmp_path / "bank.csv"], [], BankSettings())
    assert sorted(test.frame["time"]) == list(range(40, 50))
    table.drop(columns="x").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="lacks the columns 'x'"):
        bank_rows([tmp_path / "bank.csv"], [tmp_path / "test.csv"], BankSettings())


CELLS = st.tuples(st.floats(), st.sampled_from(["a", "1", "1.0", None]), st.integers(0, 1))


@given(st.lists(CELLS, max_size=6), st.sampled_from([None, "row_id"]))
def test_a_shard_holds_its_rows_exactly(tmp_path_factory, cells, time_column):
    table = pd.DataFrame([(0.0, "text", 0), *cells], columns=["row_id", "kind", "outcome"])
    labels = table.pop("outcome").to_numpy(np.int8)
    rows = Rows(tidy_frame(table), labels, time_column, schema=Schema(label="outcome"))
    rows = rows.take(np.arange(1, len(table)))
    folder = tmp_path_factory.mktemp("shard")
    for name, content in shard_files(rows, rows).items():
        (folder / name).write_bytes(content)
    back = read_shard(folder / ROWS_FILE_NAME)
    pd.testing.assert_frame_equal(
        back.frame, rows.frame, check_exact=True, check_index_type=False, check_column_type=False
    )
    assert (back.labels.tolist(), back.time) == (rows.labels.tolist(), time_column)
    assert back.schema == rows.schema


def test_shard_repeats_itself_and_replaces_other_shards_only_when_asked(tmp_path, capsys):
    command = ["shard", "--sample", "--out", str(tmp_path), "--clients"]
    assert [main([*command, count]) for count in "332"] == [0, 0, 2]
    assert "holds other shards" in capsys.readouterr().err
    assert main([*command, "2", "--overwrite"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bank-01", "bank-02", "server.toml"]
    config = tomllib.loads((tmp_path / "server.toml").read_text())
    assert config == {"clients": 2, "seed": 0, "fraud_rate": SAMPLE_FRAUD_RATE}
    assert main(["shard", "--out", str(tmp_path)]) == 2


@given(st.integers(1, 1000))
def test_the_default_quorum_is_the_fewest_that_make_two_thirds(clients):
    quorum = Attendance().among(clients).quorum
    assert quorum == clients if clients <= 3 else 3 * (quorum - 1) < 2 * clients <= 3 * quorum


def test_a_quorum_that_cannot_be_met_is_refused():
    with pytest.raises(InputError, match="quorum of 4 is more than the 3 clients"):
        Attendance(quorum=4).among(3)


def test_two_processes_cannot_share_a_folder(tmp_path):
    with (
        process.sole_use_of(tmp_path),
        pytest.raises(InputError, match="another qfraud process"),
        process.sole_use_of(tmp_path),
    ):
        pass


def test_the_heartbeat_file_is_fresh_only_while_healthy(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "HEARTBEAT_SECONDS", 0.01)
    path, healthy = tmp_path / process.HEARTBEAT_FILE_NAME, [True]
    with process.heartbeat_file(tmp_path, lambda: healthy[0]):
        os.utime(path, (0, 0))
        wait_until(lambda: path.stat().st_mtime > 0, 5, lambda: "a heartbeat")
        healthy[0] = False
        time.sleep(0.1)
        os.utime(path, (0, 0))
        time.sleep(0.1)
        assert path.stat().st_mtime == 0
    assert not path.exists()
