"""Noise and devices, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest

import qfraud
from qfraud_cli.main import main
from tests.support.ibm_stand_in import DEVICE, TOKEN
from tests.support.ibm_stand_in import platform as platform
from tests.support.runs import files as files
from tests.support.tables import run_json


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_both_models_train_on_aer_as_on_exact_under_the_same_noise(files, tmp_path, capsys, model):
    common = ["simulate", files / "train.csv", "--model", model, "--clients", 2, "--rounds", 3]
    on_aer, on_exact = (
        run_json(
            capsys, *common, "--out", tmp_path / b, "--backend", b, "--noise", "depolarizing:0.02"
        )
        for b in ("aer", "exact")
    )
    assert on_aer["roc_auc"] > 0.85
    assert on_aer["log_loss"] == pytest.approx(on_exact["log_loss"], rel=1e-4)
    assert set(on_aer["backends"].values()) == {"aer, noise depolarizing:0.02"}


@pytest.mark.lengthy
def test_a_federation_mixes_backends_and_marks_the_fake_device_everywhere(files, tmp_path, capsys):
    config = tmp_path / "mixed.toml"
    config.write_text(
        'clients = 5\nrounds = 2\npreset = "paper"\nqubits = 2\nlocal-steps = 2\n'
        'ibm-device = "FakeManila"\n'
        '[[group]]\nbackend = "lightning.qubit"\n'
        '[[group]]\nbackend = "aer"\nnoise = "bit_flip:0.01"\nshots = 99\n'
        '[[group]]\nbackend = "default.mixed"\nnoise = "phase_damping:0.1"\n'
    )
    command = ["simulate", str(files / "train.csv"), "--config", str(config), "--out"]
    summary = run_json(capsys, *command, tmp_path / "a")
    assert list(summary["backends"].values()) == [
        "lightning.qubit",
        "aer, noise bit_flip:0.01, 99 shots, evaluated without noise",
        "default.mixed, noise phase_damping:0.1, evaluated without noise",
        "exact",
        "exact, device FakeManila (simulated)",
    ]
    assert [(job["state"], job["simulated"]) for job in summary["device_jobs"]] == [
        ("done", True)
    ] * 2

    assert main([*command, str(tmp_path / "b")]) == 0
    for shown in (capsys.readouterr().out, (tmp_path / "b" / "report.html").read_text()):
        assert "no quantum hardware ran those jobs" in shown
    again = json.loads((tmp_path / "b" / "summary.json").read_text())
    assert {key: again[key] for key in summary} == summary


def test_scoring_under_other_noise_than_in_training_warns_of_the_threshold(files, capsys):
    for options in ([], ["--noise", "bit_flip:0.1"]):
        assert main(["evaluate", str(files / "qae"), str(files / "test.csv"), *options]) == 0
        assert ("under other noise" in capsys.readouterr().err) == bool(options)


def test_the_token_reaches_no_file_and_no_output(files, platform, tmp_path, capsys):
    platform.replies_to_lose = 1
    role = ["--ibm-device", DEVICE, "--ibm-ledger", tmp_path / "ledger", "--rounds", 1]
    assert (
        main([*map(str, ["simulate", files / "train.csv", "--out", tmp_path / "run", *role])]) == 0
    )
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(platform.jobs) == 1 and len(written) == 8
    assert not any(
        TOKEN.encode() in content for content in (*written, "".join(capsys.readouterr()).encode())
    )


def test_score_on_a_device_shows_its_cost_then_pays_once(files, platform, tmp_path, capsys):
    out, model, data = tmp_path / "scores.csv", files / "qae", files / "test.csv"
    command = ["score", model, data, "--out", out, "--backend", "ibm", "--ibm-ledger", tmp_path]
    (cost,) = run_json(capsys, *command, "--ibm-dry-run")["jobs"]
    assert cost["executions"] == 40 * 1024 and cost["depth"] > cost["two_qubit_gates"] > 30

    command.append("--ibm-real-rows")
    for refused in (["--zne", "--ibm-max-jobs", 2], ["--id", "no-such-column"]):
        assert main([*map(str, command + refused)]) == 2
    assert not platform.jobs and not out.exists()

    for _ in range(2):
        assert run_json(capsys, *command)["simulated"] is False
    assert len(platform.jobs) == 1
    exact = qfraud.load(model).score(pd.read_csv(data))
    np.testing.assert_allclose(pd.read_csv(out)["score"], exact, atol=0.12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--noise", "static:0.1"], "'static' is no channel"),
        (["--backend", "aer", "--noise", "FakeManila", "--model", "qae"], "needs 6 qubits"),
        (["--group", "clients=16,backend=aer"], "the groups have 16 of 15 clients"),
        (["--group", "bakend=aer"], "did you mean 'backend'"),
        (["--backend", "ibm"], "only scores"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(files, tmp_path, capsys, options, cause):
    assert (
        main(["simulate", str(files / "train.csv"), "--out", str(tmp_path / "run"), *options]) == 2
    )
    assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
