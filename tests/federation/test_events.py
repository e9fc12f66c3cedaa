"""One stream: what a run logs reaches every place that shows it."""

import json
import logging
import sqlite3
from contextlib import closing

from qfraud.backends import make_backend
from qfraud.federation.events import CONSOLE_ONLY, Events, Logged
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.flower_log import events_in_flowers_log
from qfraud_client.app import build_client_app
from qfraud_lab.grid import run_in_process
from qfraud_server.dashboard.runs import Run
from qfraud_server.dashboard.views import log_view, run_view
from qfraud_server.settings import Attendance
from qfraud_server.stored_run import stored_run
from tests.support.tables import as_rows, run_command, transactions

log = logging.getLogger("qfraud.tests")


def places_with(words, folder):
    lines = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    shown = log_view(Run("run", folder).refresh(), "warnings", "", "")
    texts = {
        "log": [line["message"] for line in lines if line["level"] == "warning"],
        "dashboard": [line["message"] for line in shown],
        "summary": json.loads((folder / "summary.json").read_text())["warnings"],
        "report": [(folder / "report.html").read_text()],
    }
    return {place for place, found in texts.items() if sum(words in text for text in found) == 1}


def test_a_leak_that_is_found_while_reading_shows_everywhere(tmp_path, capsys):
    table = transactions()
    table.assign(Refunded=table.Class).to_csv(data := tmp_path / "data.csv", index=False)
    _, _, console = run_command(capsys, "simulate", data, "--out", tmp_path / "run", "--rounds", 2)
    assert console.count("warning: The column 'Refunded' gives the label away") == 1
    assert console.count("Round 2/2: validation loss") == 1
    everywhere = {"log", "dashboard", "summary", "report"}
    assert places_with("gives the label away", tmp_path / "run") == everywhere
    top = run_view(Run("run", tmp_path / "run").refresh(), ())["status"]
    assert top["troubles"] == [("warn", "1 warning in the log below")]


def test_a_servers_warning_is_stored_and_outlives_a_restart(tmp_path):
    settings = TrainingSettings(rounds=2)
    attendance = Attendance(clients=3, quorum=3, patience=0, handover_wait=0)
    with (events := Events()).capturing_logs():
        log.warning("Before the folder was opened")
        with stored_run(tmp_path, settings, attendance, False, events):
            logging.getLogger(CONSOLE_ONLY).warning("A secret token")
    banks = [(f"bank-{n}", as_rows(transactions(seed=n))) for n in range(3)]
    clients = [build_client_app(Participant(n, r, r, make_backend()), print) for n, r in banks]
    with stored_run(tmp_path, settings, attendance, False, Events()) as server:
        run_in_process(server, clients)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as store:
        stored = store.execute("SELECT message FROM warnings").fetchall()
    assert stored == [("Before the folder was opened",)]
    assert len(places_with("Before the folder was opened", tmp_path)) == 4
    assert not places_with("A secret token", tmp_path)


def test_the_latest_listener_hears_first_and_only_within_its_block():
    heard = []
    events = Events(lambda event: heard.append(("console", event.message)))
    events.emit(Logged("info", "early"))
    with events.heard_by(lambda event: heard.append(("store", event.message))):
        events.emit(Logged("info", "within"))
    events.emit(Logged("info", "late"))
    assert [" ".join(pair) for pair in heard] == [
        *("console early", "store early", "store within", "console within", "console late")
    ]


def test_flowers_log_gets_the_traceback_of_an_unexpected_error(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("flwr"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("qfraud"), "propagate", False)
    with events_in_flowers_log():
        try:
            raise KeyError("a bug")
        except KeyError as error:
            log.error("%s", error, exc_info=error)
    assert "Traceback" in caplog.text
