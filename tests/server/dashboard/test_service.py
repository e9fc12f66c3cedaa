"""The dashboard over HTTP, without a browser."""

import json
import shutil
import socket
import time
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.deployment.processes import LOOPBACK
from qfraud.core.errors import InputError
from qfraud_server.dashboard import hosting
from qfraud_server.dashboard.clients import client_rows
from qfraud_server.dashboard.settings import TOKEN_VARIABLE, DashboardSettings
from qfraud_server.record.live import Client, Live
from tests.support.tables import run_command


def client_of(address):
    return httpx.Client(base_url=address.split("?")[0], trust_env=False, verify=False)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished / "runs" / "first", tmp_path / "first")


def change_live(folder, **changes):
    live = json.loads((folder / "live.json").read_text())
    (folder / "new").write_text(json.dumps(live | changes))
    (folder / "new").replace(folder / "live.json")


def test_it_answers_only_to_its_own_names_and_only_reads(finished, serve_folders):
    web = client_of(serve_folders(finished / "runs"))
    assert "default-src 'none'" in web.get("/").headers["content-security-policy"]
    for host, status in [
        ("localhost:1", 200),
        ("[::1]", 200),
        ("elsewhere.example", 400),
        ("127.0.0.1.elsewhere.example", 400),
        ("192.0.2.1", 400),
        ("[", 400),
    ]:
        assert web.get("/api/view", headers={"host": host}).status_code == status, host
    assert {web.request(verb, "/").status_code for verb in ("POST", "PUT", "DELETE")} == {405}
    model = web.get("/files/model.qfraud", params={"run": "first"})
    assert model.content == (finished / "runs" / "first" / "model.qfraud").read_bytes()
    for path in ("/files/live.json?run=first", "/files/model.qfraud?run=../runs/first", "/docs"):
        assert web.get(path).status_code == 404
    assert web.get("/assets/..%2Fapp.py").status_code == 404


@pytest.mark.parametrize(
    "setting", [{"dashboard_listen": "0.0.0.0:0"}, {"allow_host": "a.example"}]
)
def test_beyond_loopback_everything_but_health_needs_the_token(copy, serve_folders, setting):
    address = serve_folders(copy, **setting)
    web, token = client_of(address), address.split("?token=")[1]
    paths = ["/", "/api/view", "/metrics", "/files/model.qfraud?run=first", "/api/log?run=first"]
    assert {web.get(path).status_code for path in [*paths, "/?token=", "/?token=é"]} == {401}
    assert web.get("/metrics", headers={"authorization": f"Bearer {token}x"}).status_code == 401
    assert web.get("/healthz").json() == {"status": "ok"}
    assert web.get("/metrics", headers={"authorization": f"Bearer {token}"}).status_code == 200
    assert web.get(address).status_code == 303
    assert {web.get(path).status_code for path in paths} == {200}
    assert web.get("/", headers={"host": "b.example"}).status_code == 400
    known = 200 if "allow_host" in setting else 400
    assert web.get("/healthz", headers={"host": "A.example"}).status_code == known


def test_a_weak_token_and_a_named_port_that_is_taken_are_refused(copy, serve_folders, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match="cannot listen"):
            serve_folders(copy, dashboard_listen=f"{LOOPBACK}:{port}")
        monkeypatch.setattr(hosting, "DEFAULT_PORT", port)
        assert f":{port}/" not in serve_folders(copy, dashboard_listen=None)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(InputError, match=TOKEN_VARIABLE):
        serve_folders(copy)


def test_metrics_and_health(copy, serve_folders):
    web, summary = client_of(serve_folders(copy)), json.loads((copy / "summary.json").read_text())
    families = text_string_to_metric_families(web.get("/metrics").text)
    found = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert found["qfraud_rounds_done", "first"] == 4
    assert found["qfraud_test_average_precision", "first"] == summary["average_precision"]
    assert found["qfraud_run_state", "finished", "first"] == 1
    assert found["qfraud_run_state", "first", "running"] == 0
    assert found["qfraud_client_up", "bank-03", "first"] == 1
    assert client_of(serve_folders(copy, healthy=False)).get("/healthz").status_code == 503


def test_the_slider_starts_at_the_reported_metrics_and_parts_are_sent_once(copy, serve_folders):
    web, summary = client_of(serve_folders(copy)), json.loads((copy / "summary.json").read_text())
    parts = web.get("/api/view").json()["run"]["parts"]
    points = parts["detection"]["content"]["points"]
    for name in ("threshold", "precision", "recall", "false_positive_rate"):
        assert points[name][points["chosen"]] == pytest.approx(summary[name])
    seen = [part["stamp"] for part in parts.values()]
    assert web.get("/api/view", params={"seen": seen}).json()["run"]["parts"] == {}


def test_each_state_of_a_folder_is_told_as_it_is(copy, serve_folders):
    web = client_of(serve_folders(copy))

    def state():
        run = web.get("/api/view").json()["run"]
        offered = web.get("/files/model.qfraud?run=first").status_code == 200
        return run["status"]["state"], offered

    assert state() == ("finished", True)
    # The model in the folder is then that of an earlier run.
    change_live(copy, stage="training", updated_at=time.time())
    assert state() == ("running", False)
    change_live(copy, updated_at=time.time() - 600)
    assert state() == ("silent", False)
    change_live(copy, broke_off="failed")
    assert state() == ("failed", False)
    change_live(copy, format_version=99)
    assert state() == ("unreadable", False)
    assert "upgrade" in web.get("/api/view").text
    (copy / "live.json").unlink()
    assert state() == ("finished", True)
    (copy / "summary.json").unlink()
    assert state() == ("empty", False)


def test_the_log_is_filtered_and_survives_a_torn_line(copy, serve_folders):
    first = json.loads((copy / "log.jsonl").read_text().splitlines()[-1])
    with (copy / "log.jsonl").open("a") as file:
        file.write('{"torn\n')
        for message in ("Closed round 2 without bank-1, bank-2 (gone)", "bank-12 is lost"):
            file.write(json.dumps(first | {"level": "warning", "message": message}) + "\n")
    web = client_of(serve_folders(copy))

    def lines(**filters):
        found = web.get("/api/log", params={"run": "first", **filters}).json()
        return [line["message"][:7] for line in found]

    assert lines(text="ROUND 2/") == ["Round 2"]
    assert lines(kind="warnings") == ["bank-12", "Closed "]
    assert lines(client="bank-1") == ["Closed "]
    assert len(lines()) == len(lines(kind="events")) + 4


def test_runs_are_found_and_compared(finished, serve_folders):
    comparison = client_of(serve_folders(finished)).get("/api/view").json()["comparison"]
    assert [run["name"] for run in comparison["runs"]] == ["first", "second"]
    assert comparison["differences"]["rows"] == [["rounds", "4", "2"]]
    precision = comparison["parts"]["compared"]["content"][0]
    assert [line["x"] for line in precision["data"]] == [[1, 2, 3, 4], [1, 2]]


def test_stragglers_and_dropouts_come_first():
    now = time.time()
    live = Live("run", "qfnn", "default", now, now, 7, 3, {}, stage="training")
    live.clients = {
        "a": Client(recent=[1, 1, 9]),
        "b": Client(recent=[1], asked_at=now),
        "c": Client(recent=[1], asked_at=now - 30),
        "d": Client(recent=[3, 3, 3], backend="aer, noise bit_flip:0.1, evaluated without noise"),
        "e": Client("lost", recent=[1, None]),
        "f": Client(recent=[1, None], back_at=now),
        "g": Client(problem="its reply did not come in time"),
    }
    rows = client_rows(live, "running")
    expected = "e lost, g left out, c slow, d slow, a ready, b working, f back"
    assert ", ".join(f"{row.name} {row.state}" for row in rows) == expected
    assert (rows[3].backend, rows[3].noise) == ("aer", "bit_flip:0.1")


def test_the_command_refuses_a_missing_folder(capsys, tmp_path):
    code, _, err = run_command(capsys, "dashboard", tmp_path / "none")
    assert (code, "there is no folder" in err) == (2, True)


def test_a_lingering_dashboard_stays_while_a_run_goes_on(copy, monkeypatch):
    change_live(copy, stage="training", updated_at=time.time())
    ticks = []

    def tick(seconds):
        ticks.append(seconds)
        if len(ticks) == 20:
            change_live(copy, stage="finished")

    monkeypatch.setattr(hosting, "time", SimpleNamespace(sleep=tick, monotonic=lambda: sum(ticks)))
    hosting.show([copy], DashboardSettings(dashboard_listen=f"{LOOPBACK}:0"), linger=5)
    assert len(ticks) == 24
