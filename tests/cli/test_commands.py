import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.metrics import average_precision_score, f1_score

import qfraud
from qfraud.data import text_file
from qfraud.model_api.model_file import model_file_bytes
from qfraud_cli.main import main
from tests.support.tables import run_command, run_json, transactions

TABLE = transactions()
QUICK = ("--rounds", 4, "--clients", 3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    TABLE.to_csv(folder / "data.csv", index=False)
    assert (
        main(["simulate", str(folder / "data.csv"), "--out", str(folder / "run"), *map(str, QUICK)])
        == 0
    )
    return folder


@pytest.fixture
def model(trained):
    return trained / "run" / "model.qfraud"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_refused(capsys, tmp_path, cause, *arguments):
    before = sorted(tmp_path.rglob("*"))
    code, out, err = run_command(capsys, *arguments)
    assert (code, out) == (2, "")
    assert cause in err.splitlines()[-1]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.lengthy
def test_the_demo_compares_three_detectors_at_the_true_fraud_rate(capsys):
    result = run_json(capsys, "demo")
    assert result["clients"] == 15
    for metrics in (result, *result["baselines"].values()):
        assert metrics["fraud_rate"] == pytest.approx(0.00167, abs=1e-5)
        assert metrics["average_precision"] > 0.6
    assert result["average_precision"] > 0.75
    _, out, _ = run_command(capsys, "demo", "--rounds", 1, "--model", "qae")
    assert all(row in out for row in ("15 banks", "one bank alone", "Gradient boosting, pooled"))


def test_simulate_score_and_evaluate_agree(capsys, trained):
    options = "--out", "run", "--no-refit", *QUICK
    result = run_json(capsys, "simulate", trained / "data.csv", *options)
    latest = TABLE[-300:]
    latest.to_csv("latest.csv", index=False)
    metrics = run_json(capsys, "evaluate", "run", "latest.csv")
    del metrics["backend"]
    assert metrics == pytest.approx({name: result[name] for name in metrics})

    latest.drop(columns="Class").iloc[:, ::-1].rename(columns=str.upper).to_csv(
        "new.csv", index=False
    )
    assert run_json(capsys, "score", "run", "new.csv", "--out", "scores.csv")["rows"] == 300
    scored = pd.read_csv("scores.csv", dtype={"TRANSACTIONID": str})
    assert scored.TRANSACTIONID.tolist() == latest.TransactionID.tolist()
    np.testing.assert_allclose(scored.score, qfraud.load("run").score(latest), atol=1e-12)
    assert f1_score(latest.Class, scored.alert) == pytest.approx(result["f1"])
    expected = average_precision_score(latest.Class, scored.score)
    assert result["average_precision"] == pytest.approx(expected, abs=1e-3)


def test_the_same_seed_gives_the_same_file_and_another_does_not(capsys, trained, model, tmp_path):
    for seed in (0, 1):
        run_json(capsys, "simulate", trained / "data.csv", "--out", seed, "--seed", seed, *QUICK)
    assert (tmp_path / "0" / "model.qfraud").read_bytes() == model.read_bytes()
    other, first = qfraud.load("1").model, qfraud.load(model).model
    assert other.card.settings["seed"] == 1
    assert other.card.versions["numpy"] == np.__version__
    assert not np.array_equal(other.weights, first.weights)


def test_ids_and_time_are_no_features_and_no_category_name_is_stored(model):
    assert set(qfraud.load(model).pipeline.columns) == {"v1", "v2", "v3", "amount", "channel"}
    assert b"online" not in model.read_bytes()


def test_a_config_file_is_read_and_options_override_it(capsys, trained, tmp_path):
    (tmp_path / "a.toml").write_text(
        'model = "qae"\ntrash-qubits = 2\nrounds = 9\nignore = "TransactionID"\nbank = "Channel"'
    )
    result = run_json(
        capsys,
        "simulate",
        trained / "data.csv",
        "--out",
        "run",
        "--config",
        "a.toml",
        "--rounds",
        2,
    )
    assert (result["model"], result["rounds"], result["clients"]) == ("qae", 2, 3)
    assert qfraud.load("run").circuit.readouts[0].wires == (2, 3)


def test_a_named_positive_label_is_remembered(capsys):
    labels = TABLE.Class.map({0: "Good", 1: "Bad"}).where(TABLE.index % 50 > 0)
    TABLE.drop(columns="Class").assign(Verdict=labels).to_csv("data.csv", index=False)
    run_json(
        capsys,
        "simulate",
        "data.csv",
        "--out",
        "run",
        "--label",
        "verdict",
        "--positive",
        "bad",
        *QUICK,
    )
    metrics = run_json(capsys, "evaluate", "run", "data.csv")
    assert (metrics["rows"], metrics["frauds"]) == (labels.count(), (labels == "Bad").sum())


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (None, ["missing.csv"], "missing.csv: No such file"),
        (lambda t: t.drop(columns="Class"), [], "no label column"),
        (None, ["--label", "Clas"], "did you mean 'class'"),
        (lambda t: t.assign(Class=0), [], "only one class"),
        (lambda t: t.assign(Class=t.index % 3), [], "three or more"),
        (lambda t: t.assign(Class=t.Class + 1), [], "--positive"),
        (lambda t: t.assign(Class=t.index > 1400), [], "no fraud is left to train on"),
        (
            lambda t: t.assign(V1=t.V1.astype(str).where(t.index != 6, "oops")),
            [],
            "row 7 has 'oops'",
        ),
        (lambda t: t[["Time", "Class"]], [], "no column"),
        (None, ["--rounds", "0"], "setting rounds is '0'"),
        (None, ["--model", "gpt"], "choose from qae, qfnn, qtgnn"),
        (None, ["--qubits", "40"], "setting qubits"),
        (None, ["--model", "qae", "--trash-qubits", "4"], "fewer than the 4 qubits"),
        (None, ["--model", "qae", "--qubits", "4"], "nothing to compress"),
        (None, ["--config", "typo.toml"], "unknown setting 'round' (did you mean 'rounds'?)"),
        (None, ["--config", "data.csv"], "not valid TOML"),
    ],
)
def test_bad_input_to_simulate_is_refused(capsys, tmp_path, change, options, cause):
    (change(TABLE) if change else TABLE).to_csv("data.csv", index=False)
    (tmp_path / "typo.toml").write_text("round = 3")
    assert_refused(capsys, tmp_path, cause, "simulate", "data.csv", *options, "--out", "run")


def test_a_run_folder_is_replaced_only_when_asked(capsys, trained, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "notes.txt").write_text("mine")
    command = "simulate", trained / "data.csv", "--out", "run", *QUICK
    assert_refused(capsys, tmp_path, "--overwrite", *command)
    run_json(capsys, *command, "--overwrite")
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"


def test_bad_input_to_score_leaves_the_old_output(capsys, model, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 4096)
    (tmp_path / "out.csv").write_text("old")
    TABLE.drop(columns="V2").to_csv("lacking.csv", index=False)
    TABLE.assign(V1=TABLE.V1.astype(str).where(TABLE.index != 1400, "x")).to_csv(
        "late.csv", index=False
    )
    for data, cause in [("lacking.csv", "feature columns 'V2'"), ("late.csv", "row 1401")]:
        assert_refused(capsys, tmp_path, cause, "score", model, data, "--out", "out.csv")
    assert_refused(
        capsys, tmp_path, "one of the inputs", "score", model, "late.csv", "--out", "late.csv"
    )
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_damaged_model_file_is_refused(capsys, trained, model, tmp_path):
    whole, card = model.read_bytes(), qfraud.load(model).model.card.model_dump(mode="json")
    stray = {"circuit": np.zeros(3)}
    damaged = [(whole[:size], "cut off") for size in (0, 5, 200, len(whole) - 1)] + [
        (safetensors.numpy.save(stray), "not a qfraud model"),
        (safetensors.numpy.save(stray, {"qfraud": json.dumps(card)}), "checksum"),
        (model_file_bytes(card, stray), "do not fit"),
        (
            safetensors.numpy.save(stray, {"qfraud": json.dumps(card | {"format_version": 99})}),
            "upgrade",
        ),
        (whole[:-8] + np.float64("nan").tobytes(), "not finite"),
    ]
    for content, cause in damaged:
        (tmp_path / "m").write_bytes(content)
        assert_refused(
            capsys, tmp_path, cause, "score", "m", trained / "data.csv", "--out", "out.csv"
        )


def test_ids_cannot_become_formulas(capsys, model):
    ids = ["=1+1", "@cmd", "-5", 'a,"b"', "+x", "007"]
    TABLE[:6].assign(TransactionID=ids).to_csv("data.csv", index=False)
    run_json(capsys, "score", model, "data.csv", "--out", "out.csv")
    written = pd.read_csv("out.csv", dtype=str).TransactionID.tolist()
    assert written == ["'=1+1", "'@cmd", "-5", 'a,"b"', "'+x", "007"]


def test_column_names_stay_text_in_the_report(capsys, tmp_path):
    TABLE.rename(columns={"V1": "<img/src=x>"}).to_csv("data.csv", index=False)
    run_json(capsys, "simulate", "data.csv", "--out", "run", *QUICK)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;img/src=x&gt;" in page
    assert "<img/src=x>" not in page


@pytest.mark.parametrize("option, listed", [("--help", "--rounds"), ("--help-all", "--fraud-rate")])
def test_help_imports_nothing_heavy(option, listed):
    command = [sys.executable, "-X", "importtime", "-m", "qfraud_cli", "simulate", option]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert listed in done.stdout
    assert "pydantic" in imported
    assert not imported & {"torch", "pennylane", "qiskit", "sklearn", "flwr", "pandas", "numba"}
    assert ("numpy" in imported) == (option == "--help-all")  # which loads the models' specs


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.lengthy
def test_scoring_memory_does_not_grow_with_the_file(model, tmp_path):
    header, body = TABLE.to_csv(index=False).split("\n", 1)
    script = "from qfraud_cli.main import main; assert not main()"
    script += "; print(open('/proc/self/status').read())"
    peaks = []
    for copies in (600, 3000):  # 45 and 225 MB
        (tmp_path / "big.csv").write_text(f"{header}\n{body * copies}")
        command = [sys.executable, "-c", script, "score", model, "big.csv", "--out", "out.csv"]
        status = subprocess.run(
            command, capture_output=True, text=True, timeout=200, check=True
        ).stdout
        peaks.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)
    assert peaks[1] - peaks[0] < 80
