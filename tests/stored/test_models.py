"""Model files of format 1."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy.stats import spearmanr

import qfraud
from tests.stored.samples import (
    GRAPH,
    LABEL,
    LABELLED_TRANSFERS,
    PAYMENTS,
    STORED,
    assert_as_recorded,
    command,
    read_json,
    scores_by,
)

PLAIN = [
    "qfnn-default",
    "qfnn-hidden",
    "qfnn-fine",
    "qfnn-paper",
    "qae-default",
    "qae-sides",
    "qae-paper",
]
DATA = {
    "qfnn-named-columns": PAYMENTS,
    "qfnn-paper-date": PAYMENTS,
    "qfnn-epsilon": PAYMENTS,
    "qfnn-estimator": PAYMENTS,
    "qfnn-server": PAYMENTS,
    "qae-unsupervised": PAYMENTS,
    "qtgnn-accounts": GRAPH,
    "qtgnn-transfers": LABELLED_TRANSFERS,
    "qtgnn-paper": GRAPH,
    "qtgnn-unsupervised": GRAPH,
}
WITH_NO_LABEL_ON_RECORD = {"qfnn-estimator", "qfnn-server"}


def path_of(name):
    return STORED / (f"format-1-{name}.qfraud" if name in PLAIN else f"models/{name}.qfraud")


def record_of(name):
    return read_json(STORED / "models" / f"{name}.json")


@pytest.mark.parametrize("name", PLAIN)
def test_stored_models_keep_their_scores(name):
    rows = pd.read_csv(STORED / "rows.csv")
    scores = qfraud.load(path_of(name)).score(rows)
    np.testing.assert_allclose(scores, rows[name], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", DATA)
def test_the_commands_give_the_recorded_scores_and_metrics(name, tmp_path, capsys):
    recorded = record_of(name)
    assert_as_recorded(scores_by(path_of(name), DATA[name], tmp_path / "scores.csv"), recorded)
    label = LABEL if name in WITH_NO_LABEL_ON_RECORD else []
    assert command("evaluate", path_of(name), *DATA[name], *label, "--json") == 0
    metrics = json.loads(capsys.readouterr().out)
    kept = {key: metrics[key] for key in recorded["figures"]}
    assert kept == pytest.approx(recorded["figures"], rel=0, abs=1e-9)


@pytest.mark.parametrize("name", DATA)
def test_python_gives_the_recorded_scores_also_after_saving_anew(name, tmp_path):
    recorded, tables = record_of(name), [pd.read_csv(path) for path in DATA[name]]
    stored = qfraud.load(path_of(name))
    stored.save(tmp_path / "again.qfraud")
    for detector in (stored, qfraud.load(tmp_path / "again.qfraud")):
        assert_as_recorded(detector.score(*tables), recorded)
        assert detector.threshold == recorded["figures"]["threshold"]
        if DATA[name] == PAYMENTS:
            first = detector.score_one(tables[0].iloc[0].to_dict())
            assert first == pytest.approx(recorded["scores"][0], rel=0, abs=1e-9)


def test_an_estimators_model_reads_dates_as_it_was_trained_on_them():
    table = pd.read_csv(*PAYMENTS, parse_dates=["Booked", "Opened"])
    scores = qfraud.load(path_of("qfnn-estimator")).score(table)
    assert_as_recorded(scores, record_of("qfnn-estimator"))


@pytest.mark.parametrize("saved_anew", [False, True])
def test_a_model_remembers_the_titles_and_roles_of_its_columns(tmp_path, saved_anew):
    model, table = path_of("qfnn-named-columns"), pd.read_csv(*PAYMENTS)
    if saved_anew:
        qfraud.load(model).save(tmp_path / "again.qfraud")
        model = tmp_path / "again.qfraud"
    scores_by(model, PAYMENTS, tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").Ref.equals(table.Ref)
    detector = qfraud.load(model)
    assert detector.evaluate(table)["frauds"] == (table.outcome == "chargeback").sum()
    titles = detector.explain(table.rename(columns=str.lower), row="R007").columns["column"]
    assert set(titles) == {"Amount", "Channel", "MCC", "Opened", "V1", "V2", "V3"}


@pytest.mark.parametrize("name", [*PLAIN, *DATA])
def test_a_run_starts_from_it(name, tmp_path):
    """Next to no training, and a new calibration, leave the order of the scores as it was."""
    data, (model, _, kind) = DATA.get(name, PAYMENTS), name.partition("-")
    options = ["--model", model, "--clients", 3, "--rounds", 1, "--local-steps", 1]
    options += ["--start-from", path_of(name), "--learning-rate", 1e-12]
    options += [*LABEL, "--id", "Ref", "--time", "Booked"] if data == PAYMENTS else []
    options += ["--source", "giver", "--target", "taker"] if data == LABELLED_TRANSFERS else []
    options += ["--preset", "paper"] if kind.startswith("paper") else []
    options += ["--learning", "unsupervised"] if kind == "unsupervised" else []
    assert command("simulate", *data, *options, "--out", tmp_path / "run") == 0
    before = scores_by(path_of(name), data, tmp_path / "before.csv")
    after = scores_by(tmp_path / "run", data, tmp_path / "after.csv")
    assert spearmanr(before, after).statistic > 0.9999


def test_an_estimator_starts_from_it():
    table, start = pd.read_csv(*PAYMENTS), path_of("qfnn-estimator")
    features, labels = table.drop(columns=["Ref", "outcome"]), table.outcome == "chargeback"
    renewed = qfraud.QFNNClassifier(start_from=start, rounds=1, learning_rate=1e-12)
    after = renewed.fit(features, labels).predict_proba(features)[:, 1]
    assert spearmanr(qfraud.load(start).score(table), after).statistic > 0.9999


@pytest.mark.parametrize("feature", ["amount", {"column": "amount"}])
def test_a_model_with_a_damaged_feature_is_refused(tmp_path, feature):
    with safetensors.safe_open(path := path_of("qfnn-default"), "numpy") as file:
        card = json.loads(file.metadata()["qfraud"])
    card["plan"]["features"][0] = feature
    weights, damaged = safetensors.numpy.load_file(path), tmp_path / "model.qfraud"
    safetensors.numpy.save_file(weights, damaged, {"qfraud": json.dumps(card)})
    with pytest.raises(qfraud.InputError, match="damaged"):
        qfraud.load(damaged)
