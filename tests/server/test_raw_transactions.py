"""Banks with raw files of their own, over the hub, as real processes."""

import json

import pytest

import qfraud
from benchmarks.deployment.processes import LOOPBACK, Processes, free_port
from benchmarks.deployment.site import QFRAUD
from qfraud.inference.history_store import HISTORY_FILE_NAME, HistoryStore
from qfraud_server.provision.folder import kit_folder, provision
from qfraud_server.provision.settings import ProvisionSettings
from tests.support.cards import small_town

pytestmark = pytest.mark.processes

BANKS = "north", "south", "east"
TOWN = small_town(rows=9000).assign(merchant_id=lambda t: "shop-" + t.merchant_id.astype("str"))


def test_banks_share_signals_keep_a_history_and_learn_what_they_gain(tmp_path):
    kits, address = tmp_path / "kits", f"{LOOPBACK}:{free_port()}"
    provision(kits, ProvisionSettings(host=(LOOPBACK,), client=BANKS))
    tables = {name: TOWN[TOWN.card_id % 3 == number] for number, name in enumerate(BANKS)}
    with Processes(tmp_path / "logs") as processes:

        def client(name):
            tables[name].to_csv(data := tmp_path / f"{name}.csv", index=False)
            where = "--kit", kit_folder(kits, name), "--server", address, "--out", tmp_path / name
            return processes.start(
                name, *QFRAUD, "client", data, *where, "--allow-shared", "Merchant_ID"
            )

        where = "--kit", kits / "server", "--listen", address, "--out", tmp_path / "run"
        options = "--shared", "merchant_id", "--label-delay", "5d", "--rounds", 25, "--no-dashboard"
        server = processes.start("server", *QFRAUD, "server", *where, *options)
        first, *others = map(client, BANKS)
        first.wait_for("Round 2/")
        first.kill()
        everyone = [server, client(BANKS[0]), *others]
        assert [process.exit_code() for process in everyone] == [0] * 4
        assert not any("missed" in process.output for process in everyone)

    for name, table in tables.items():
        store = HistoryStore.read(tmp_path / name / HISTORY_FILE_NAME)
        assert len(store.transactions) == len(table)
        assert store.signals.columns["merchant_id"].frauds.counts.sum() == TOWN.is_fraud.sum()
        gain, detector = (
            json.loads((tmp_path / name / "gain.json").read_text()),
            qfraud.load(tmp_path / name, refit=False),
        )
        again = detector.evaluate(table.tail(gain["rows"]))["average_precision"]
        assert gain["average_precision"] == pytest.approx(again, abs=0.005)
        assert gain["groups"] == table.tail(gain["rows"]).card_id.nunique()
        assert gain["rivals"]["boosting"]["interval"]
        assert detector.history.describe()["label_delay"] == "5 days"
    assert not any(b"shop-" in path.read_bytes() for path in (tmp_path / "run").iterdir())
