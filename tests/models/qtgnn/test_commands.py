"""QTGNN through the commands, as a user gives them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qfraud
from benchmarks.deployment.processes import LOOPBACK, free_port
from qfraud.federation.events import Events
from qfraud_cli.main import main
from qfraud_client.settings import ClientSettings
from qfraud_client.take_part import take_part
from qfraud_lab.synthetic_graph import synthetic_graph
from qfraud_server.provision.folder import kit_folder, provision
from qfraud_server.provision.settings import ProvisionSettings
from qfraud_server.serve import serve
from qfraud_server.settings import ServerSettings
from tests.support.deployment import assert_same_model, model_in
from tests.support.graphs import labelled_transfers
from tests.support.tables import run_command, run_json

GRAPH = ("transfers.csv", "--accounts", "accounts.csv")
QUICK = ("--model", "qtgnn", "--rounds", 3, "--qubits", 4, "--local-steps", 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a model of the accounts in `run`. Every tenth account has no label."""
    folder = tmp_path_factory.mktemp("graph")
    transfers, accounts = synthetic_graph(400)
    transfers.to_csv(folder / "transfers.csv", index=False)
    accounts["is_fraud"] = accounts.is_fraud.astype("Int64").mask(accounts.index % 10 == 0)
    accounts.assign(branch=accounts.index % 2).to_csv(folder / "accounts.csv", index=False)
    accounts[["account"]].to_csv(folder / "unlabelled.csv", index=False)
    labelled_transfers().to_csv(folder / "labelled.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["simulate", *GRAPH, *map(str, QUICK), "--clients", "3", "--out", "run"]) == 0
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_score_evaluate_and_python_agree_on_every_account(capsys):
    assert run_json(capsys, "score", "run", *GRAPH, "--out", "scores.csv")["rows"] == 400
    scores, accounts = pd.read_csv("scores.csv"), pd.read_csv("accounts.csv")
    assert scores.account.tolist() == accounts.account.tolist()
    detector, transfers = qfraud.load("run"), pd.read_csv("transfers.csv")
    np.testing.assert_allclose(scores.score, detector.score(transfers, accounts))
    metrics = run_json(capsys, "evaluate", "run", *GRAPH)
    assert metrics["rows"] == 360
    assert metrics["roc_auc"] == detector.evaluate(transfers, accounts)["roc_auc"] > 0.7
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["whole_graph"]["rows"] == summary["rows"] in (71, 72, 73)


def test_transfers_are_scored_in_their_order_and_the_latest_are_held_out(capsys, tmp_path):
    options = "--clients", 2, "--sharding", "community", "--out", tmp_path / "run"
    assert "latest" in run_json(capsys, "simulate", "labelled.csv", *QUICK, *options)["test_rows"]
    run_json(capsys, "score", tmp_path / "run", "labelled.csv", "--out", tmp_path / "scores.csv")
    rows = pd.read_csv(tmp_path / "scores.csv").row
    assert rows.tolist() == list(range(1, len(labelled_transfers()) + 1))


def test_a_bank_column_partitions_accounts_and_a_test_file_names_those_to_test(capsys, tmp_path):
    accounts, paths = pd.read_csv("accounts.csv"), [tmp_path / name for name in ("a.csv", "b.csv")]
    for part, path in zip((accounts[:300], accounts[300:]), paths, strict=True):
        part.to_csv(path, index=False)
    options = (
        "--accounts",
        paths[0],
        "--test",
        paths[1],
        "--bank",
        "branch",
        "--out",
        tmp_path / "r",
    )
    summary = run_json(capsys, "simulate", "transfers.csv", *QUICK, *options)
    assert (summary["clients"], summary["rows"]) == (2, 90)


def test_it_trains_with_no_labels_when_told_to(capsys, tmp_path):
    command = "simulate", "transfers.csv", "--accounts", "unlabelled.csv", *QUICK, "--clients", 2
    code, _, err = run_command(capsys, *command, "--out", tmp_path)
    assert (code, "--learning unsupervised" in err) == (2, True)
    assert run_command(capsys, *command, "--out", tmp_path, "--learning", "unsupervised")[0] == 0
    assert model_in(tmp_path).card.plan.architecture.learning == "unsupervised"


def test_clients_train_on_noisy_aer_and_lightning_and_check_a_device(capsys, tmp_path):
    groups = (
        "backend=aer,noise=depolarizing:0.01,subgraphs=2",
        "backend=lightning.qubit,subgraphs=3",
    )
    summary = run_json(
        capsys,
        *("simulate", *GRAPH, *QUICK, "--qubits", 3, "--rounds", 1, "--clients", 3),
        *("--group", groups[0], "--group", groups[1], "--out", tmp_path / "run"),
        *("--ibm-device", "FakeManilaV2", "--ibm-real-rows", "--ibm-rows", 2, "--decoupling"),
        *("--prune", 0.01, "--ibm-ledger", tmp_path / "ledger", "--kappa", 1, "--kappa", 0.5),
    )
    assert "2 subgraphs a round" in summary["backends"]["bank-01"]
    assert "3 subgraphs a round" in summary["backends"]["bank-02"]
    (job,) = summary["device_jobs"]
    assert job["state"] == "done"
    assert 0 < job["mean_gap"] < 0.5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("simulate", *GRAPH), "qfnn reads no graph"),
        (("simulate", *GRAPH, *QUICK, "--qubits", 21), "or equal to 20"),
        (("simulate", *GRAPH, *QUICK, "--noise", "bit_flip:0.1"), "--backend aer"),
        (("simulate", "transfers.csv", *QUICK), "--accounts"),
        (("simulate", *GRAPH, *QUICK, "--label", "nothing"), "no label column 'nothing'"),
        (("score", "run", "transfers.csv"), "--accounts"),
        (("score", "run", "transfers.csv", "--accounts", "unlabelled.csv"), "'branch'"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(capsys, tmp_path, command, message):
    code, _, err = run_command(capsys, *command, "--out", tmp_path / "out")
    assert (code, message in err, list(tmp_path.iterdir())) == (2, True, []), err


def deploy(root, files, **options):
    provision(root / "kits", ProvisionSettings(host=(LOOPBACK,), client=tuple(files)))
    address = f"{LOOPBACK}:{free_port()}"
    server = ServerSettings(
        model="qtgnn", rounds=3, qubits=4, local_steps=2, listen=address, join_wait=30, patience=5
    )
    client = ClientSettings(server=address, patience=10, **options)
    with ThreadPoolExecutor(len(files)) as pool:
        banks = [
            pool.submit(take_part, *paths, kit_folder(root / "kits", name), root / name, client)
            for name, paths in files.items()
        ]
        serve(root / "kits" / "server", root / "run", server, Events())
        return [model_in(bank.result()) for bank in banks]


def test_shards_over_the_network_give_the_simulated_model(capsys, tmp_path):
    shards = tmp_path / "shards"
    banks = run_json(capsys, "shard", *GRAPH, "--model", "qtgnn", "--clients", 3, "--out", shards)
    files = {
        name: ([shards / name / "data.parquet"], [shards / name / "test.parquet"])
        for name in banks["banks"]
    }
    for model in deploy(tmp_path, files):
        assert_same_model(model, model_in(Path("run")))


def test_a_bank_takes_part_with_its_own_files(tmp_path):
    files = {"a": ([Path("transfers.csv")], [])}
    (model,) = deploy(tmp_path, files, accounts="accounts.csv", allow_clear="all")
    assert model.card.plan.data_schema.entity == "account"


def test_the_server_and_tabular_runs_load_no_graph_arithmetic():
    script = (
        "import sys; import qfraud_server.serve; from qfraud.model_api import model_file;"
        "model_file.read_model(model_file.Path('run/model.qfraud'));"
        "graph_code = 'qfraud.features.graph', 'qfraud.data.graph', 'qfraud.models.qtgnn.network';"
        "assert not {*graph_code, 'numba', 'pandas'} & {*sys.modules};"
        "import qfraud_lab.simulation, qfraud_lab.baselines, qfraud_client.bank;"
        "import qfraud.inference.score_file;"
        "assert not {'torch', 'gudhi'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.slow
def test_the_demo_says_that_its_graph_is_synthetic_and_finds_rings(capsys):
    code, out, _ = run_command(capsys, "demo", "--model", "qtgnn", "--rounds", 4, "--json")
    summary = json.loads(out)
    assert (code, summary["synthetic"]) == (0, True)
    for metrics in (summary, summary["whole_graph"], *summary["baselines"].values()):
        assert metrics["average_precision"] > 2 * metrics["fraud_rate"]


@pytest.fixture
def shared_data():
    if "QFRAUD_SHARED_DATA" not in os.environ:
        pytest.skip("QFRAUD_SHARED_DATA is not set")
    return Path(os.environ["QFRAUD_SHARED_DATA"])


@pytest.mark.real_data
def test_amlsim_across_15_banks(shared_data, capsys, tmp_path):
    files = shared_data / "amlsim" / "transactions.csv.gz", shared_data / "amlsim" / "nodes.csv.gz"
    options = "--accounts", files[1], "--model", "qtgnn", "--out", tmp_path
    summary = run_json(capsys, "simulate", files[0], *options)
    assert summary["average_precision"] >= 0.78
    assert summary["whole_graph"]["average_precision"] >= 0.88
    columns = {feature.column for feature in model_in(tmp_path).card.plan.features}
    assert not columns & {"fraudstep", "nodeid"}


@pytest.mark.real_data
def test_paysim_needs_no_flags(shared_data, capsys, tmp_path):
    data = shared_data / "paysim" / "head.csv.gz"
    summary = run_json(
        capsys, "simulate", data, "--model", "qtgnn", "--rounds", 10, "--out", tmp_path
    )
    assert summary["roc_auc"] > 0.75  # of four frauds
    assert run_json(capsys, "score", tmp_path, data, "--out", tmp_path / "s.csv")["rows"] == 44_598


def test_an_alerts_reasons_and_its_explanation_agree_with_the_scores(capsys):
    run_json(capsys, "score", "run", *GRAPH, "--out", "reasons.csv", "--reasons", 2)
    scores = pd.read_csv("reasons.csv", dtype={"account": str}).set_index("account")
    assert scores.reason_1[scores.alert == 0].isna().all()
    name = scores[scores.reason_1.notna()].index[-1]
    found = run_json(capsys, "explain", "run", *GRAPH, "--row", name, "--out", "why.html")
    assert found["score"] == pytest.approx(scores.score[name])
    strongest = max(cause["effect"] for cause in found["columns"] + found["accounts"])
    assert scores.reason_1[name].endswith(f"({strongest:+.3g})")
    for account in found["accounts"]:
        assert (account["standing"] == "fraudulent") == scores.alert[account["account"]]
    # Clusters merge at distances of the matrix.
    deaths = [point["death"] for point in found["diagram"]]
    assert deaths
    assert all(np.isclose(found["distances"], death).any() for death in deaths)
    assert "Persistence landscapes" in Path("why.html").read_text()
