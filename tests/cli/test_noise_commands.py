"""Noise, devices and the fidelity-entropy classifier, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

import qfraud
from qfraud.backends import BackendChoice
from qfraud.circuits.qnode import to_operation
from qfraud.data.dataset import Dataset
from qfraud.data.settings import ColumnSettings
from qfraud.models.qae.fidelity_entropy import CountClassifier, CountMeter
from qfraud_cli.main import main
from qfraud_lab.sample import SAMPLE_PATH
from tests.support.ibm_stand_in import DEVICE, TOKEN
from tests.support.ibm_stand_in import platform as platform
from tests.support.tables import as_rows


def run(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Training rows, two small labelled files of other rows, and a FiD-QAE model."""
    folder, table = tmp_path_factory.mktemp("noise"), pd.read_csv(SAMPLE_PATH)
    legitimate, frauds = (rows.sample(frac=1, random_state=0) for _, rows in table.groupby("Class"))
    ranges = {"fit": (0, 20, 0, 20), "test": (20, 40, 20, 40), "train": (40, 3000, 40, 300)}
    for name, (a, b, c, d) in ranges.items():
        pd.concat([legitimate[a:b], frauds[c:d]]).to_csv(folder / f"{name}.csv", index=False)
    settings = ["--model", "qae", "--clients", "2", "--rounds", "8", "--layers", "1"]
    assert (
        main(["simulate", str(folder / "train.csv"), "--out", str(folder / "qae"), *settings]) == 0
    )
    return folder


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_both_models_train_on_aer_as_on_exact_under_the_same_noise(files, tmp_path, capsys, model):
    common = ["simulate", files / "train.csv", "--model", model, "--clients", 2, "--rounds", 3]
    on_aer, on_exact = (
        run(capsys, *common, "--out", tmp_path / b, "--backend", b, "--noise", "depolarizing:0.02")
        for b in ("aer", "exact")
    )
    assert on_aer["roc_auc"] > 0.85
    assert on_aer["log_loss"] == pytest.approx(on_exact["log_loss"], rel=1e-4)
    assert set(on_aer["backends"].values()) == {"aer, noise depolarizing:0.02"}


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
    summary = run(capsys, *command, tmp_path / "a")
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
    (cost,) = run(capsys, *command, "--ibm-dry-run")["jobs"]
    assert cost["executions"] == 40 * 1024 and cost["depth"] > cost["two_qubit_gates"] > 30

    command.append("--ibm-real-rows")
    for refused in (["--zne", "--ibm-max-jobs", 2], ["--id", "no-such-column"]):
        assert main([*map(str, command + refused)]) == 2
    assert not platform.jobs and not out.exists()

    for _ in range(2):
        assert run(capsys, *command)["simulated"] is False
    assert len(platform.jobs) == 1
    exact = qfraud.load(model).score(pd.read_csv(data))
    np.testing.assert_allclose(pd.read_csv(out)["score"], exact, atol=0.12)


def test_fidelity_and_entropy_are_those_of_all_six_wires(files):
    import pennylane as qml

    detector = qfraud.load(files / "qae", BackendChoice(backend="aer"))
    features, labels = CountMeter(detector).measure(Dataset([files / "test.csv"]), ColumnSettings())
    table = as_rows(pd.read_csv(files / "test.csv"))

    @qml.qnode(qml.device("default.qubit", wires=6))
    def outcomes(rows):
        qml.AmplitudeEmbedding(rows, range(4), normalize=True)
        for gate in detector.circuit.gates:
            to_operation(gate, detector.weights["circuit"], rows)
        return qml.probs(range(6))

    p = outcomes(detector.network.prepare(detector.pipeline(table)))
    entropy = -(p * np.log2(np.maximum(p, 1e-300))).sum(axis=1)
    np.testing.assert_allclose(features, np.stack([p[:, 0], entropy], axis=1), atol=1e-9)
    assert labels.tolist() == [0] * 20 + [1] * 20


def test_the_classifiers_threshold_has_the_best_youdens_j():
    rng = np.random.default_rng(0)
    labels = (rng.random(400) < 0.2).astype(int)
    features = [0.01, 5] + 1e-3 * (rng.normal(size=(400, 2)) + np.outer(labels, [-1, 1]))
    classifier = CountClassifier.fit(features, labels)
    scores = classifier.scores(features)
    false, true, _ = roc_curve(labels, scores)
    alerts = scores >= classifier.threshold
    assert alerts[labels == 1].mean() - alerts[labels == 0].mean() == pytest.approx(
        max(true - false)
    )
    assert max(true - false) > 0.45


def test_the_classifier_is_fitted_on_one_file_and_evaluated_on_another(
    files, platform, tmp_path, capsys
):
    command = ["evaluate", files / "qae", files / "test.csv", "--fidelity-entropy"]
    device = ["--backend", "ibm", "--ibm-real-rows", "--ibm-ledger", tmp_path]
    metrics = run(capsys, *command, files / "fit.csv", *device)
    assert (metrics["rows"], len(platform.jobs)) == (40, 2)
    assert metrics["roc_auc"] > 0.8
    assert main([*map(str, command), str(files / "test.csv")]) == 2
    assert "needs other rows" in capsys.readouterr().err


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
