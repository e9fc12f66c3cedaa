"""The server and clients as threads of this process, over real TLS on loopback."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from qfraud.federation.events import Events
from qfraud.inference.detector import Detector
from qfraud_client.settings import ClientSettings
from qfraud_client.state import PREVIOUS_MODEL_FILE_NAME
from qfraud_client.take_part import take_part
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_server.serve import serve
from qfraud_server.settings import ServerSettings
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
