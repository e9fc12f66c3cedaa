"""Run folders, as the report and the dashboard read them."""

import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.deployment.processes import LOOPBACK, Processes, free_port
from tests.stored.samples import (
    BANKS,
    PAYMENTS,
    QFRAUD,
    STORED,
    assert_as_recorded,
    command,
    read_json,
    read_lines,
    scores_by,
    unpacked,
)

FINISHED = {"simulated": "qfnn-named-columns", "server": "qfnn-server"}
UNFINISHED = ["table", "graph", "private"]


@pytest.mark.parametrize(("name", "model"), FINISHED.items())
def test_a_finished_run_scores_and_gives_its_report(name, model, tmp_path):
    run = unpacked(f"runs/{name}", tmp_path / "run")
    recorded = read_json(STORED / "models" / f"{model}.json")
    assert_as_recorded(scores_by(run, PAYMENTS, tmp_path / "scores.csv"), recorded)
    assert command("report", run, "--out", tmp_path / "report.html") == 0
    page = re.sub(
        r"<(script|style).*?</\1>", "", (tmp_path / "report.html").read_text(), flags=re.S
    )
    summary = read_json(run / "summary.json")
    for metric in ("average_precision", "roc_auc"):
        assert f"{summary[metric]:.3f}" in page
    assert summary["privacy"]["Strategy"] in page
    assert "opened" in page.lower()


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    root, address = tmp_path_factory.mktemp("dashboard"), f"{LOOPBACK}:{free_port()}"
    for name in FINISHED:
        unpacked(f"runs/{name}", root / "runs" / name)
    for name in UNFINISHED:
        unpacked(f"deployments/{name}/server", root / "runs" / name)
    with (
        Processes(root / "logs") as processes,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
    ):
        arguments = "dashboard", root / "runs", "--listen", address
        processes.start("dashboard", *QFRAUD, *arguments).wait_for(re.escape(address))
        yield client


def gauges(web, run):
    families = text_string_to_metric_families(web.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {sample.name: sample.value for sample in samples if sample.labels["run"] == run}


def assert_shows_the_log(web, name, folder):
    shown = [line["message"] for line in web.get("/api/log", params={"run": name}).json()]
    assert shown[::-1] == [line["message"] for line in read_lines(folder / "log.jsonl")]


@pytest.mark.processes
@pytest.mark.parametrize("name", FINISHED)
def test_the_dashboard_shows_a_finished_run(web, name):
    folder = STORED / "runs" / name
    view = web.get("/api/view", params={"run": name}).json()["run"]
    assert view["status"]["state"] == "finished"
    assert [client["name"] for client in view["clients"]] == BANKS
    assert all(view["parts"][part]["content"] for part in ("rounds", "detection", "circuit"))
    summary, shown = read_json(folder / "summary.json"), gauges(web, name)
    assert shown["qfraud_rounds_done"] == summary["rounds"]
    assert shown["qfraud_test_average_precision"] == pytest.approx(summary["average_precision"])
    assert_shows_the_log(web, name, folder)
    model = web.get("/files/model.qfraud", params={"run": name})
    assert model.content == (folder / "model.qfraud").read_bytes()


@pytest.mark.processes
@pytest.mark.parametrize("name", UNFINISHED)
def test_the_dashboard_shows_a_run_that_broke_off(web, name):
    folder = STORED / "deployments" / name / "server"
    view = web.get("/api/view", params={"run": name}).json()["run"]
    assert view["status"]["state"] in ("silent", "running")  # by the clock of this machine
    assert view["parts"]["circuit"]["content"]  # drawn from plan.json
    assert bool(view["parts"]["rounds"]["content"]) == (name != "private")  # it has no losses
    assert gauges(web, name)["qfraud_rounds_done"] == 2
    assert_shows_the_log(web, name, folder)
