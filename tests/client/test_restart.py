"""A client that is started on the folder of an earlier start."""

import shutil
from contextlib import closing, suppress

import pytest

from benchmarks.deployment.processes import LOOPBACK, free_port
from qfraud.core.errors import InputError, QFraudError
from qfraud.federation import wire
from qfraud_client.bank import bank_app
from qfraud_client.origin import data_digest
from qfraud_client.settings import BankSettings, ClientSettings
from qfraud_client.take_part import take_part
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore
from tests.stored.fresh_keys import write_kits
from tests.stored.samples import STORED
from tests.support.files import contents
from tests.support.in_process import SETTINGS, Crash, is_training, run, tampering
from tests.support.tables import transactions

RELEASED_MODEL = STORED / "models" / "qfnn-server.qfraud"
ALONE = Attendance(clients=1, quorum=1, patience=0, handover_wait=0)


@pytest.fixture
def start(tmp_path):
    """Starts the client whose folder is `out`, with no server to be found."""
    kit = write_kits(tmp_path / "kits", ["bank"]) / "clients" / "bank"
    network = {"server": f"{LOOPBACK}:{free_port()}", "patience": 0.1}
    (tmp_path / "out").mkdir()
    for seed, name in enumerate(("old.csv", "new.csv")):
        transactions(seed=seed).to_csv(tmp_path / name, index=False)

    def start(data, overwrite=False, **options):
        settings = ClientSettings(**network, **options)
        return take_part([tmp_path / data], [], kit, tmp_path / "out", settings, overwrite)

    return start


def test_with_overwrite_the_model_stays_until_another_has_come(start, tmp_path):
    model = shutil.copy(RELEASED_MODEL, tmp_path / "out" / "model.qfraud")
    with pytest.raises(QFraudError, match="gave up on the server"):
        start("old.csv", overwrite=True)
    assert model.read_bytes() == RELEASED_MODEL.read_bytes()


def join(root, data, stop_in_round=None, new_run=False, **options):
    """The client and a server, both from their disks. Returns the client's errors."""

    def stops(message):
        return is_training(message) and wire.unpack_round(message.content) == stop_in_round

    def crash(message, reply):
        raise Crash

    errors, settings = [], BankSettings(allow_clear="all", **options)
    client, _ = bank_app("bank", [root / data], [], root / "out", settings, errors.append)
    with closing(RunStore(root, SETTINGS, new_run)) as store, suppress(Crash, QFraudError):
        run([tampering(client, stops, crash)], ALONE, store=store)
    return errors


def test_a_model_counts_only_for_the_data_that_it_came_from(start, tmp_path):
    assert not join(tmp_path, "old.csv")
    first = start("old.csv").read_bytes()
    shutil.copy(tmp_path / "old.csv", tmp_path / "moved.csv")
    start("moved.csv", backend="lightning.qubit")
    for data, options in (("new.csv", {}), ("old.csv", {"positive": "0"})):
        with pytest.raises(InputError, match=r"trained on other data.*--overwrite"):
            start(data, **options)

    # A server whose run is finished has only the old model to offer.
    (tmp_path / "out" / "checkpoint.safetensors").unlink()
    assert "with other data" in str(join(tmp_path, "new.csv")[0])
    assert not join(tmp_path, "new.csv", new_run=True)
    assert start("new.csv").read_bytes() != first
    assert (tmp_path / "out" / "previous-model.qfraud").read_bytes() == first
    with pytest.raises(InputError, match="trained on other data"):
        start("old.csv")


def test_a_folder_that_does_not_know_its_data_still_has_its_model(start, tmp_path):
    model = shutil.copy(RELEASED_MODEL, tmp_path / "out" / "model.qfraud")
    assert start("new.csv") == model


@pytest.mark.usefixtures("start")
@pytest.mark.parametrize("data, options", [("new.csv", {}), ("old.csv", {"positive": "0"})])
def test_a_client_restarted_mid_run_with_other_data_sends_nothing_of_it(tmp_path, data, options):
    join(tmp_path, "old.csv", stop_in_round=2)
    before, audit = contents(tmp_path / "out"), tmp_path / "out" / "audit.jsonl"
    error, *_ = join(tmp_path, data, **options)
    assert isinstance(error, InputError)
    assert "with other data" in str(error)
    after = contents(tmp_path / "out")
    assert b'"from_rows": true' not in after.pop(audit).removeprefix(before.pop(audit))
    assert after == before
    assert not join(tmp_path, "old.csv")
    assert (tmp_path / "out" / "model.qfraud").exists()


def test_the_digest_covers_test_files_accounts_and_a_folders_parts(tmp_path):
    def digest():
        return data_digest([parts], [test], BankSettings(accounts=str(accounts)))

    (parts := tmp_path / "parts").mkdir()
    files = _, test, accounts = parts / "part-0.csv", tmp_path / "test.csv", tmp_path / "names.csv"
    for path in files:
        path.write_text("old")
    digests = {digest()}
    (parts / "_SUCCESS").touch()
    assert digest() in digests
    for path in files:
        path.write_text("new")
        digests.add(digest())
    assert len(digests) == 4
