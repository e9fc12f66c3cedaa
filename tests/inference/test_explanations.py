import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qfraud
from qfraud.features.derivations import PipelineSpec
from qfraud.features.feature import Feature
from qfraud.inference.explanation import ExplainedColumns
from qfraud.inference.shapley import Shapley
from qfraud_cli.main import main
from tests.support.tables import run_command, run_json, transactions

TABLE = transactions().rename(columns={"V2": "=<b>V2"})


def logit(score):
    return np.log(score / (1 - score))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(0, 99))
def test_shapley_values_are_the_mean_gain_over_all_orders(owners, seed):
    owners, rng = np.unique(owners, return_inverse=True)[1], np.random.default_rng(seed)
    rows, reference = rng.normal(size=(2, len(owners))), rng.normal(size=len(owners))

    def output(values, sources):
        return np.sin(values.sum(axis=1)) * values.max(axis=1) * (1 + sources)

    orders = list(permutations(range(owners.max() + 1)))
    expected = np.zeros((2, owners.max() + 1))
    for order in orders:
        mixed = np.tile(reference, (2, 1))
        for column in order:
            before = output(mixed, np.arange(2))
            mixed[:, owners == column] = rows[:, owners == column]
            expected[:, column] += (output(mixed, np.arange(2)) - before) / len(orders)
    np.testing.assert_allclose(Shapley(owners, reference)(output, rows), expected, atol=1e-12)


def test_sampled_orders_are_exact_for_pairwise_interactions():
    rng = np.random.default_rng(0)
    matrix, rows = rng.normal(size=(40, 40)), rng.normal(size=(60, 40))
    found = Shapley(np.arange(40), np.zeros(40))(lambda x, _: (x @ matrix * x).sum(1), rows)
    np.testing.assert_allclose(found, rows @ (matrix + matrix.T) * rows / 2, atol=1e-9)


@pytest.fixture(scope="module", params=["qfnn default", "qae default", "qae paper"])
def folder(request, tmp_path_factory):
    folder, (model, preset) = tmp_path_factory.mktemp("explained"), request.param.split()
    TABLE.to_csv(folder / "data.csv", index=False)
    options = ["--model", model, "--preset", preset, "--rounds", "6", "--clients", "1"]
    assert main(["simulate", str(folder / "data.csv"), "--out", str(folder / "run"), *options]) == 0
    return folder


def test_reasons_the_command_and_python_agree_and_add_up(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    run_json(capsys, "score", "run", "data.csv", "--out", "scores.csv", "--reasons", 2)
    scores = pd.read_csv("scores.csv", dtype={"TransactionID": str})
    assert 0 < scores.alert.sum() < len(scores)
    assert scores.reason_1.notna().tolist() == (scores.alert == 1).tolist()
    assert not scores.reason_1.str.startswith("=").any()

    top = scores.loc[scores.score.idxmax()]
    command = "explain", "run", "data.csv", "--row", top.TransactionID
    found = run_json(capsys, *command, "--out", "why.html")
    assert (found["score"], found["alert"]) == (pytest.approx(top.score), True)
    first = found["columns"][0]
    assert top.reason_1.lstrip("'").startswith(f"{first['column']} = ")
    assert top.reason_1.endswith(f"({first['effect']:+.3g})")
    scale = logit if found["unit"] == "log-odds" else float
    step = scale(found["score"]) - scale(found["reference_score"])
    assert sum(column["effect"] for column in found["columns"]) == pytest.approx(step)

    ours = qfraud.load("run").explain(TABLE, row=top.TransactionID)
    assert ours.columns.effect.tolist() == pytest.approx([c["effect"] for c in found["columns"]])
    assert json.dumps(ours.to_dict(), allow_nan=False)
    assert "<b>V2" not in (folder / "why.html").read_text()
    assert list(ours.tables()) == ["Columns"]
    assert first["column"] in run_command(capsys, *command)[1]


@pytest.mark.parametrize("folder", ["qfnn default"], indirect=True)
def test_a_row_must_be_named_once_and_a_page_cannot_replace_data(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    TABLE[:3].assign(TransactionID=["a", "a", "b"]).to_csv("twice.csv", index=False)
    TABLE[:3].drop(columns="TransactionID").to_csv("unnamed.csv", index=False)
    for arguments, cause in [
        (["twice.csv", "--row", "a"], "2 rows have the id 'a'"),
        (["unnamed.csv", "--row", 0], "numbered from 1"),
        (["twice.csv", "--row", "b", "--out", "twice.csv"], "should end in .html"),
    ]:
        code, _, err = run_command(capsys, "explain", "run", *arguments)
        assert (code, cause in err) == (2, True), err
    by_number = run_json(capsys, "explain", "run", "unnamed.csv", "--row", 3)
    assert by_number["score"] == pytest.approx(qfraud.load("run").score(TABLE[:3])[2])


def test_a_cell_that_nearly_all_rows_lack_is_no_reason():
    features = (
        Feature(column="rare", sparse=True),
        Feature(column="kind", kind="level", sparse=True),
        Feature(column="amount"),
    )
    columns = ExplainedColumns(PipelineSpec(features=features))
    row = np.array([[np.nan, 1.0, 2.0]])
    effects = Shapley(columns.owners, columns.reference)(
        lambda x, _: np.nan_to_num(x, nan=5).sum(1), row
    )
    np.testing.assert_allclose(effects, [[0, 0, 2]], atol=1e-12)
    frame = pd.DataFrame({"rare": [np.nan], "kind": ["shop"], "amount": [2.5]})
    reasons = columns.reasons(frame, np.array([[3.0, -1.0, 2.0]]), 3)
    assert reasons == [["amount = 2.5 (+2)", "rare = missing (+3)"]]
