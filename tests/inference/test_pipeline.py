"""What training learned about the columns holds in every way of scoring."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud.backends import make_backend
from qfraud.federation.events import Events
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.app import build_client_app
from qfraud_client.bank import bank_rows
from qfraud_client.settings import BankSettings
from qfraud_client.state import ClientState
from qfraud_lab.grid import run_in_process
from qfraud_server.settings import Attendance
from qfraud_server.stored_run import stored_run
from tests.support.manual import ROOT
from tests.support.tables import run_json, transactions

ROLES = {"label": "Outcome", "positive": "chargeback", "id": "Ref"}
OPTIONS = [word for role, name in ROLES.items() for word in (f"--{role}", name)]


def payments(seed=0, label="Outcome"):
    table = transactions(seed=seed).rename(columns={"TransactionID": "Ref"})
    return table.assign(**{label: np.where(table.pop("Class"), "chargeback", "settled")})


def deploy(folder, banks, **training):
    """A server and a client for each of (files, test files, settings), in one process."""
    clients = []
    for number, (paths, test_paths, settings) in enumerate(banks):
        (out := folder / f"bank-{number}").mkdir()
        rows = bank_rows(paths, test_paths, BankSettings(**settings))
        participant = Participant(out.name, *rows, make_backend())
        clients.append(build_client_app(participant, print, state=ClientState(out)))
    attendance = Attendance(clients=3, quorum=3, patience=0, handover_wait=5)
    run = folder / "run", TrainingSettings(rounds=2, **training), attendance
    with stored_run(*run, False, Events()) as server:
        run_in_process(server, clients)


def assert_needs_no_option(capsys, model, data, label="Outcome"):
    frauds = (pd.read_csv(data)[label] == "chargeback").sum()
    assert run_json(capsys, "evaluate", model, data)["frauds"] == frauds
    run_json(capsys, "score", model, data, "--out", out := data.with_name("scores.csv"))
    assert out.read_text().startswith("Ref,score,alert\n000000,")
    why = run_json(capsys, "explain", model, data, "--row", "000007")
    assert {"V1", "Channel"} <= {column["column"] for column in why["columns"]}


def test_simulate_records_the_roles(tmp_path, capsys):
    payments().to_csv(data := tmp_path / "data.csv", index=False)
    run_json(capsys, "simulate", data, "--out", tmp_path / "run", "--rounds", 2, *OPTIONS)
    assert_needs_no_option(capsys, tmp_path / "run", data)


def test_a_deployment_records_the_usual_roles_and_a_bank_its_own(tmp_path, capsys):
    labels = "Verdict", "Outcome", "Outcome"
    for number, label in enumerate(labels):
        payments(number, label).to_csv(tmp_path / f"{number}.csv", index=False)
    files = [tmp_path / f"{number}.csv" for number in range(3)]
    deploy(tmp_path, [([f], [], ROLES | {"label": l}) for f, l in zip(files, labels, strict=True)])  # noqa: E741
    assert_needs_no_option(capsys, tmp_path / "run", files[1])
    assert_needs_no_option(capsys, tmp_path / "bank-0", files[0], "Verdict")
    server, other, usual = (tmp_path / f / "model.qfraud" for f in ("run", "bank-0", "bank-1"))
    assert usual.read_bytes() == server.read_bytes()
    assert np.array_equal(qfraud.load(other).model.weights, qfraud.load(server).model.weights)


def test_shards_carry_the_roles(tmp_path, capsys):
    payments().to_csv(data := tmp_path / "data.csv", index=False)
    run_json(capsys, "shard", data, "--out", tmp_path / "shards", "--clients", 3, *OPTIONS)
    folders = sorted(tmp_path.glob("shards/bank-*"))
    deploy(tmp_path, [([f / "data.parquet"], [f / "test.parquet"], {}) for f in folders])
    assert_needs_no_option(capsys, tmp_path / "run", data)


@pytest.mark.parametrize("fraud, other", [("chargeback", "settled"), ("0", "1")])
def test_a_shards_labels_are_not_read_by_the_recorded_positive(tmp_path, capsys, fraud, other):
    table = payments().replace({"chargeback": fraud, "settled": other})
    table.to_csv(data := tmp_path / "data.csv", index=False)
    options = "--clients", 3, "--label", "Outcome", "--positive", fraud
    run_json(capsys, "shard", data, "--out", tmp_path / "shards", *options)
    folders = sorted(tmp_path.glob("shards/bank-*"))
    deploy(tmp_path, [([f / "data.parquet"], [f / "test.parquet"], {}) for f in folders])
    metrics = run_json(capsys, "evaluate", tmp_path / "run", shard := folders[0] / "data.parquet")
    assert metrics["frauds"] == pd.read_parquet(shard)["outcome"].sum()


@pytest.mark.parametrize("step", ["1D", "6h"])
@pytest.mark.parametrize("kind", ["datetime64[us]", "str", "object"])
def test_a_date_means_the_same_in_a_table_and_alone(step, kind):
    table = transactions()
    labels, days = table.pop("Class"), pd.date_range("2024-01-01", periods=4, freq=step)
    dates = pd.Series(days[np.where(labels, 0, 1 + table.index % 3)])  # frauds are at midnight
    table = table[["V3"]].assign(Opened=dates.astype(kind))
    detector = qfraud.QFNNClassifier(rounds=10).fit(table, labels).detector_
    scores = detector.score(table)
    assert scores[labels == 1].min() > scores[labels == 0].max()
    np.testing.assert_allclose(detector.score(table[labels == 1]), scores[labels == 1], atol=1e-12)
    alone = [detector.score_one(row) for row in table[:60].to_dict("records")]
    np.testing.assert_allclose(alone, scores[:60], atol=1e-12)


@pytest.mark.lengthy
def test_a_graph_model_leaves_the_threads_of_torch_as_they_were():
    code = """
import sys, pandas as pd, torch, qfraud
torch.set_num_threads(3)
detector = qfraud.load(sys.argv[1])
after = [torch.get_num_threads()]
tables = [pd.read_csv(f"{sys.argv[2]}/{name}.csv") for name in ("transfers", "accounts")]
detector.score(*tables)
detector.explain(*tables, row=tables[1].iloc[0, 0])
print([*after, torch.get_num_threads()])
"""
    stored = ROOT / "tests" / "stored"
    model = next(stored.rglob("*qtgnn-accounts*.qfraud"))
    command = sys.executable, "-c", code, model, stored / "data"
    assert json.loads(subprocess.check_output(command, timeout=300)) == [3, 3]


@pytest.mark.parametrize("positive", [False, np.False_, 0, np.int64(0)])
def test_the_positive_label_may_be_given_as_a_cell(positive):
    table = transactions()
    labels = table.pop("Class")
    detector = qfraud.QFNNClassifier(rounds=1).fit(table[["V1", "V2"]], labels).detector_
    metrics = detector.evaluate(table.assign(Ok=labels == 0), label="Ok", positive=positive)
    assert metrics["frauds"] == labels.sum()


@pytest.mark.parametrize("ignoring", [(0,), (1, 2)])
def test_a_banks_model_ignores_the_graph_columns_that_the_bank_did(tmp_path, ignoring):
    data = ROOT / "tests" / "stored" / "data" / "labelled-transfers.csv"
    graph = {"source": "giver", "target": "taker"}
    banks = [([data], [], graph | {"ignore": ["amount"] * (n in ignoring)}) for n in range(3)]
    deploy(tmp_path, banks, model="qtgnn", qubits=3)
    detector, transfers = qfraud.load(tmp_path / "bank-0"), pd.read_csv(data)
    without = detector.score(transfers.drop(columns="amount"))
    assert np.array_equal(detector.score(transfers), without) == (0 in ignoring)
