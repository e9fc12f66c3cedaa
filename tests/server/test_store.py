"""What the server's folder keeps, whatever it is started with."""

import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from qfraud.backends import make_backend
from qfraud.core.errors import InputError
from qfraud.federation import wire
from qfraud.federation.events import Events
from qfraud.federation.participant import Participant
from qfraud.model_api.model_file import read_model
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent
from qfraud_lab.grid import run_in_process
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore
from qfraud_server.stored_run import stored_run
from tests.stored.deployment import Deployment
from tests.stored.samples import STORED, command, unpacked
from tests.support.files import contents, mode
from tests.support.files import usual_umask as usual_umask
from tests.support.in_process import SETTINGS, Crash, is_training, tampering
from tests.support.tables import as_rows, transactions

ALONE = Attendance(clients=1, quorum=1, patience=0, handover_wait=0)
OTHER, THIRD = SETTINGS.changed(seed=1), SETTINGS.changed(seed=2)
ALL_ROUNDS = SETTINGS.rounds + 3  # with those of the refit
ROWS = as_rows(transactions())


def serve(folder, settings=SETTINGS, overwrite=False, stop_at=None):
    """The server stops at the first request that `stop_at` picks. Returns the kinds of request."""
    asked = []

    def stops(message):
        asked.append(message.metadata.message_type)
        return stop_at is not None and stop_at(message)

    def crash(message, reply):
        raise Crash

    bank = Participant("bank", ROWS, ROWS, make_backend())
    client = build_client_app(bank, print, consent=Consent(allow_clear="all"))
    with suppress(Crash), stored_run(folder, settings, ALONE, overwrite, Events()) as server:
        run_in_process(server, [tampering(client, stops, crash)])
    return asked


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    serve(folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture
def run(finished_once, tmp_path):
    return shutil.copytree(finished_once, tmp_path / "run")


def zero_the_end(content):
    return content[:-64] + bytes(64)


def test_the_store_and_its_log_are_for_their_owner_alone(tmp_path, usual_umask):
    def modes():
        return {path.name: mode(path) for path in tmp_path.iterdir()}

    private = dict.fromkeys(["run.sqlite", "run.sqlite-wal", "run.sqlite-shm"], 0o600)
    with closing(RunStore(tmp_path, SETTINGS)):
        assert modes() == private
        for path in tmp_path.iterdir():
            path.chmod(0o644)
        with closing(RunStore(tmp_path, SETTINGS)):
            assert modes() == private


@pytest.mark.parametrize("damage", [zero_the_end, lambda content: content[:100], None])
def test_a_damaged_or_missing_model_is_restored(run, damage):
    whole = (model := run / "model.qfraud").read_bytes()
    model.unlink()
    if damage:
        model.write_bytes(damage(whole))
    assert "train" not in serve(run)
    assert model.read_bytes() == whole


def test_a_damaged_model_of_format_1_is_restored_although_it_loads(tmp_path):
    deployment = Deployment("table", tmp_path)
    deployment.run = unpacked("runs/server", tmp_path / "finished")
    whole = (model := deployment.run / "model.qfraud").read_bytes()
    model.write_bytes(zero_the_end(whole))
    assert command(*deployment.server_command(), "--join-wait", 1, "--patience", 1) == 0
    assert model.read_bytes() == whole


def test_a_sound_model_gives_way_neither_to_a_damaged_copy_nor_to_another_runs(run):
    whole = (model := run / "model.qfraud").read_bytes()
    other = (STORED / "models" / "qfnn-server.qfraud").read_bytes()
    model.write_bytes(other)
    with pytest.raises(InputError, match="not the model of the run"):
        serve(run)
    assert model.read_bytes() == other

    model.write_bytes(whole)
    with closing(sqlite3.connect(run / "run.sqlite")) as store, store:
        store.execute("UPDATE facts SET value = ? WHERE name = 'model'", [zero_the_end(whole)])
    with pytest.raises(InputError, match=r"run\.sqlite is damaged"):
        serve(run)
    assert model.read_bytes() == whole


def at_once(message):
    return True


def in_round_three(message):
    return is_training(message) and wire.unpack_round(message.content) == 3


def at_the_handover(message):
    return message.metadata.message_type == wire.query_type(wire.MODEL_ACTION)


def tables_of(run):
    with closing(sqlite3.connect(run / "run.sqlite")) as store:
        names = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: store.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}


@pytest.mark.parametrize(
    "attempts",
    [
        [(SETTINGS, at_once)] * 3,  # as under a restart policy
        [(OTHER, in_round_three), (THIRD, in_round_three), (OTHER, at_once)],
    ],
)
def test_a_finished_run_outlasts_successors_that_do_not_finish(run, attempts):
    files, tables = contents(run), tables_of(run)
    for settings, stop_at in attempts:
        serve(run, settings, overwrite=True, stop_at=stop_at)
    assert "train" not in serve(run)
    assert tables.items() <= tables_of(run).items()
    assert contents(run).keys() == files.keys()
    for name in ("model.qfraud", "summary.json", "report.html", "plan.json"):
        assert (run / name).read_bytes() == files[run / name]
    assert (run / "log.jsonl").read_bytes().startswith(files[run / "log.jsonl"])


def test_a_successor_resumes_and_replaces_the_run_once_it_is_finished(run):
    files, tables = contents(run), tables_of(run)
    serve(run, OTHER, overwrite=True, stop_at=in_round_three)
    serve(run)  # going back to the old run costs the new one nothing
    assert serve(run, OTHER, overwrite=True).count("train") == ALL_ROUNDS - 2
    assert read_model(run / "model.qfraud").card.settings["seed"] == OTHER.seed
    assert (contents(run).keys(), tables_of(run).keys()) == (files.keys(), tables.keys())


def test_an_unfinished_run_outlasts_a_start_with_a_wrong_setting(tmp_path):
    serve(tmp_path, stop_at=in_round_three)
    serve(tmp_path, OTHER, overwrite=True, stop_at=in_round_three)
    assert serve(tmp_path, overwrite=True).count("train") == ALL_ROUNDS - 2


def test_a_handover_that_was_cut_short_goes_on_in_spite_of_overwrite(tmp_path):
    serve(tmp_path, overwrite=True, stop_at=at_the_handover)
    assert serve(tmp_path, overwrite=True) == [wire.query_type(wire.MODEL_ACTION)]
    assert "train" in serve(tmp_path, overwrite=True)
