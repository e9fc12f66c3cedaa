"""Deployments that broke off in round 3 of 5, once the server had stored the sum of its updates."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.stored.deployment import Deployment
from tests.stored.fresh_keys import masked_sum
from tests.stored.samples import (
    BANKS,
    GRAPH,
    PAYMENTS,
    STORED,
    assert_as_recorded,
    command,
    read_json,
    read_lines,
    scores_by,
    unpacked,
)


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Each deployment is run to its end once, when a test first asks for it."""
    finished = {}

    def resume(name):
        if name not in finished:
            with Deployment(name, tmp_path_factory.mktemp(name)) as deployment:
                # A bank that lost track of this run's account would count its ε twice, and refuse.
                deployment.finish(*["--max-epsilon", 50] if name == "private" else [])
            finished[name] = deployment
        return finished[name]

    return resume


def assert_ends_as_recorded(deployment, tmp_path):
    recorded = read_json(deployment.folder / "end.json")
    history = read_json(deployment.run / "summary.json")["history"]
    for report, expected in zip(history, recorded["history"], strict=True):
        assert {key: report[key] for key in expected} == pytest.approx(expected, rel=0, abs=1e-9)
    data = GRAPH if deployment.name == "graph" else PAYMENTS
    for folder in ("server", *BANKS):
        scores = scores_by(deployment.folder / folder, data, tmp_path / "scores.csv")
        assert_as_recorded(scores, recorded)


def mask_the_stored_sum(deployment):
    """Take the run store back to before the unmasking. Returns each bank's secrets for it."""
    with closing(sqlite3.connect(deployment.run / "run.sqlite")) as store, store:
        ((run,),) = store.execute("SELECT value FROM facts WHERE name = 'run'")
        ((total,),) = store.execute("SELECT total FROM sums")
        topics = f"{run} round 3", f"{run} round 2"
        sealed, secrets = masked_sum(np.frombuffer(total, "<f8"), BANKS, *topics)
        store.execute("UPDATE sums SET sealed = ?, total = NULL", [json.dumps(sealed)])
    return secrets


@pytest.mark.processes
@pytest.mark.parametrize("name", ["table", "graph"])
def test_it_ends_at_the_recorded_losses_and_scores(resumed, name, tmp_path):
    assert_ends_as_recorded(resumed(name), tmp_path)


@pytest.mark.processes
@pytest.mark.parametrize("name", ["table", "graph", "private"])
def test_the_finished_rounds_are_not_done_again(resumed, name):
    assert [resumed(name).rounds_sent_since(bank) for bank in BANKS] == [[4, 5]] * 3


@pytest.mark.processes
@pytest.mark.parametrize("name", ["table", "graph", "private"])
def test_the_logs_go_on(resumed, name):
    deployment = resumed(name)
    before = read_lines(STORED / "deployments" / name / "server" / "log.jsonl")
    after = read_lines(deployment.run / "log.jsonl")
    assert after[: len(before)] == before
    assert [line["round"] for line in after if line["figures"]] == [1, 2, 3, 4, 5]
    for bank, old in deployment.audit_before.items():
        assert deployment.audit(bank)[: len(old)] == old
        old_update, new_update = (
            next(line for line in lines if line["kind"] == "update")
            for lines in (old, deployment.sent_since(bank))
        )
        assert old_update.keys() <= new_update.keys()
        for key in ("to", "run", "from_rows", "masked", "noised"):
            assert new_update[key] == old_update[key]


@pytest.mark.processes
def test_the_ibm_role_takes_up_its_job_of_round_1(resumed):
    deployment = resumed("table")
    (job,) = read_json(deployment.run / "summary.json")["device_jobs"]
    assert (job["client"], job["round"], job["state"]) == ("bank-03", 1, "done")
    assert "device_job" not in {line["kind"] for line in deployment.sent_since("bank-03")}


@pytest.mark.processes
def test_a_masked_sum_is_opened_with_the_banks_stored_secrets(tmp_path):
    with Deployment("table", tmp_path) as deployment:
        secrets = mask_the_stored_sum(deployment)
        paths = {bank: deployment.folder / bank / "sum-secrets.json" for bank in BANKS}
        for bank, path in paths.items():
            path.touch(0o600)
            path.write_text(json.dumps(secrets[bank]))
        deployment.finish()
    assert_ends_as_recorded(deployment, tmp_path)
    for bank, path in paths.items():
        assert deployment.rounds_sent_since(bank) == [4, 5]
        assert read_json(path)["channel_secret"] == secrets[bank]["channel_secret"]


@pytest.mark.processes
def test_a_round_that_is_asked_for_again_gets_the_reply_in_the_checkpoint(tmp_path):
    """The banks have lost their secrets. A second step of their optimisers would move the end."""
    with Deployment("table", tmp_path) as deployment:
        mask_the_stored_sum(deployment)
        deployment.finish()
    assert_ends_as_recorded(deployment, tmp_path)
    assert [deployment.rounds_sent_since(bank) for bank in BANKS] == [[3, 4, 5]] * 3


@pytest.mark.processes
def test_a_private_run_goes_on_spending_from_its_own_budget(resumed):
    deployment = resumed("private")
    summary = read_json(deployment.run / "summary.json")
    assert summary["rounds"] == 5
    assert summary["epsilon_spent"] == pytest.approx(49.9859, abs=1e-3)
    for bank in BANKS:
        (account,) = read_json(deployment.folder / bank / "privacy-ledger.json")[
            "accounts"
        ].values()
        assert account["spent"] == pytest.approx(summary["epsilon_spent"])


@pytest.mark.processes
def test_what_an_earlier_run_has_spent_counts_against_max_epsilon(tmp_path):
    """The stored run has spent about 37, which leaves too little of 60 for a new run of 50."""
    with Deployment("private", tmp_path) as deployment:
        shutil.rmtree(deployment.run)
        deployment.server()
        for client in [deployment.client(bank, "--max-epsilon", 60) for bank in BANKS]:
            assert client.exit_code() == 2, client.output
            assert "--max-epsilon" in client.output
    assert not any(line["from_rows"] for bank in BANKS for line in deployment.sent_since(bank))


@pytest.mark.processes
def test_a_finished_run_hands_its_model_to_a_bank_that_lacks_it(tmp_path):
    with Deployment("table", tmp_path) as deployment:
        deployment.run = unpacked("runs/server", tmp_path / "finished")
        with closing(sqlite3.connect(deployment.run / "run.sqlite")) as store, store:
            store.execute("UPDATE clients SET has_model = 0 WHERE name = 'bank-01'")
        for process in (deployment.client("bank-01"), deployment.server()):
            assert process.exit_code() == 0, process.output
    assert deployment.rounds_sent_since("bank-01") == []
    scores = scores_by(deployment.folder / "bank-01", PAYMENTS, tmp_path / "scores.csv")
    assert_as_recorded(scores, read_json(deployment.folder / "end.json"))


def test_a_finished_run_is_not_trained_again(tmp_path, capsys):
    deployment = Deployment("table", tmp_path)
    deployment.run = unpacked("runs/server", tmp_path / "finished")
    assert command(*deployment.server_command(), "--join-wait", 1, "--patience", 1, "--json") == 0
    printed, stored = json.loads(capsys.readouterr().out), STORED / "runs" / "server"
    for key in ("average_precision", "threshold", "best_round", "rounds"):
        assert printed[key] == read_json(stored / "summary.json")[key]
    assert (deployment.run / "model.qfraud").read_bytes() == (stored / "model.qfraud").read_bytes()


@pytest.mark.parametrize("name", ["table", "graph", "private"])
def test_the_run_store_refuses_other_settings_and_names_only_those(name, tmp_path, capsys):
    waiting = "--join-wait", 1, "--patience", 1
    assert command(*Deployment(name, tmp_path).server_command(), *waiting, "--seed", 1) == 2
    assert "(seed was 0 and is now 1)" in capsys.readouterr().err


def test_the_shards_of_a_table_score_as_its_rows_do(tmp_path):
    model, out = STORED / "models" / "qfnn-server.qfraud", tmp_path / "scores.csv"
    shards = sorted((STORED / "shards" / "table").glob("*/*.parquet"))
    scores = np.concatenate([scores_by(model, [path], out) for path in shards])
    expected = scores_by(model, PAYMENTS, out)
    np.testing.assert_allclose(np.sort(scores), np.sort(expected), rtol=0, atol=1e-9)
