"""`qfraud study`, on QFNN-FFD's studies."""

import pandas as pd
import pytest

from tests.support.tables import run_command, run_json, transactions


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transactions().to_csv("data.csv", index=False)
    return tmp_path / "data.csv"


def test_the_command_writes_a_table_and_a_page_that_agree_with_its_json(data, capsys):
    options = ("study", "qfnn-training", data, "--seeds", 2, "--rounds", 2, "--clients", 2)
    result = run_json(capsys, *options, "--having", "V2")
    assert "value in V2" in result["method"][-1]
    assert f"Of {transactions().V2.count():,} rows" in result["method"][-1]
    lines = pd.read_csv("study-qfnn-training/qfnn-training.csv").set_index(["table", "figure"])
    title = "Test rows, after the last round"
    means = [row["f1"]["mean"] for row in result["tables"][title]]
    assert lines.sort_index(kind="stable").loc[title, "f1"]["mean"].tolist() == pytest.approx(means)

    code, _, error = run_command(capsys, *options)
    assert (code, "--overwrite" in error) == (2, True)
    code, out, _ = run_command(capsys, *options, "--overwrite")
    assert (code, " ± " in out, "qfnn-training.html" in out) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("qfnn-train", "choose from"),
        ("qfnn-noise --model other", "runs with model qfnn"),
        ("qfnn-training --points 3", "no use for --points"),
        ("qfnn-noise --seeds 0", "seeds"),
        ("qfnn-noise missing.csv", "missing.csv"),
        ("qfnn-noise data.csv --having nothing", "nothing"),
        ("qfnn-noise --bank Channel data.csv", "leave out --bank"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(data, capsys, arguments, message):
    code, _, error = run_command(capsys, "study", *arguments.split())
    assert (code, message in error) == (2, True), error
    assert list(data.parent.iterdir()) == [data]
