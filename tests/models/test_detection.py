"""What the default presets adapt to: calibration, skew, many frauds, no labels, a start model."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import qfraud
from qfraud import InputError, QAEClassifier, QFNNClassifier
from qfraud.features.encoder import Encoder
from qfraud.federation.splits import train_and_validation
from qfraud.federation.trainer import _draw
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import ScoreHistogram, sigmoid
from qfraud.model_api.settings import TrainingSettings
from qfraud.models.qfnn.features import fine_features
from tests.support.tables import as_rows, run_command, run_json, statistics_of, transactions

TABLE, LATER = transactions(), transactions(3000, seed=1)
COLUMNS = ["V1", "V2", "V3", "Amount", "Channel"]
QUICK = "--clients", 3, "--rounds", 3, "--no-secure-sums"


def miscalibrated(rows=400_000):
    rng = np.random.default_rng(0)
    logits = rng.normal(-5, 2, rows)
    return 0.9 * logits + 1, (rng.random(rows) < sigmoid(logits)).astype(int)


def test_calibration_from_a_histogram_agrees_with_logistic_regression():
    logits, labels = miscalibrated()
    found = Calibration.fitted(ScoreHistogram.of(sigmoid(logits), labels))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(logits[:, None], labels)
    assert found.slope == pytest.approx(expected.coef_[0, 0], abs=0.005)
    assert found.shift == pytest.approx(expected.intercept_[0], abs=0.01)


def test_calibration_undoes_down_sampling():
    logits, labels = miscalibrated()
    kept = (labels == 1) | (np.arange(len(labels)) % 10 == 0)
    found = Calibration.fitted(
        ScoreHistogram.of(sigmoid(logits[kept]), labels[kept], labels.mean())
    )
    calibrated = sigmoid(found.slope * logits + found.shift)
    assert calibrated.mean() == pytest.approx(labels.mean(), rel=0.03)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=30))
def test_calibration_keeps_the_ranking_whatever_the_scores(rows):
    scores, labels = np.array(rows).reshape(-1, 2).T
    histogram = ScoreHistogram.of(scores, labels, bins=256)
    found = Calibration.fitted(histogram)
    assert found.slope > 0
    assert found.moved(histogram.best_threshold(), histogram.edges) in histogram.edges


@pytest.mark.parametrize("rate", [None, 0.005])
def test_a_half_trained_model_gives_the_true_fraud_rate(rate):
    old, new = transactions(20_000, seed=1), transactions(20_000, seed=2)
    model = QFNNClassifier(rounds=1, fraud_rate=rate).fit(old[COLUMNS], old.Class)
    metrics = model.detector_.evaluate(new, fraud_rate=rate)
    true = metrics["fraud_rate"]
    mean = true * metrics["mean_score_fraud"] + (1 - true) * metrics["mean_score_legitimate"]
    assert mean == pytest.approx(true, rel=0.25)
    assert metrics["f1"] > 0.6


def test_many_frauds_pay_for_codes_decimals_and_fine_knots():
    rng, table = np.random.default_rng(0), transactions(4000)
    table["Card"] = rng.integers(1000, 1060, len(table))
    table["Count"] = rng.geometric(0.5, len(table)) ** 2 - 1
    table["Constant"] = 7
    statistics, pooled = statistics_of(table.drop(columns="Time"), banks=2)
    features = fine_features(statistics)
    levels = {(f.column, f.decimals): f for f in features if f.kind == "level"}
    assert set(levels) == {("channel", False), ("card", False), ("amount", True)}
    amounts = pd.DataFrame({"amount": [3.25, 1000.25, -7.25, 3.26, np.nan]})
    cents = levels["amount", True].changed(table={251: 1.0, 0: 2.0})
    assert Encoder([cents])(amounts)[:, 0].tolist() == [1, 1, 1, 0, 2]
    for feature in (f for f in features if f.kind != "level"):
        assert 0 in feature.knots
        assert (np.diff(feature.knots) > 1e-9).all()
    (count,) = (feature for feature in features if feature.column == "count")
    assert set(count.scaled(np.arange(4.0))) <= set(count.knots)
    assert np.isfinite(Encoder(features)(pooled.frame.dropna())).all()


def test_later_rows_are_drawn_more_often():
    drawn = np.bincount(_draw(np.arange(4), (1000, 100), 2.0, np.random.default_rng(0)).ravel())
    np.testing.assert_allclose(drawn[1:] / drawn[:-1], np.exp(0.5), rtol=0.05)


def test_old_rows_keep_their_side_as_a_file_grows():
    def validating(table):
        return set(train_and_validation("a", as_rows(table), TrainingSettings())[1].frame.index)

    before, after = validating(LATER[:2000]), validating(LATER)
    assert len(before) == pytest.approx(400, abs=2)
    assert len({row for row in after if row < 2000} ^ before) < 40


def test_qae_scores_only_the_side_that_fraud_takes():
    detector = QAEClassifier(rounds=3).fit(TABLE[COLUMNS], TABLE.Class).detector_
    assert average_precision_score(LATER.Class, detector.score(LATER)) > 0.85
    usual = {"V2": 0, "V3": 0, "Amount": 50, "Channel": "shop"}
    assert detector.predict(pd.DataFrame(usual | {"V1": [-9, 9]})).tolist() == [True, False]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("table", [LATER.drop(columns="Class"), LATER.assign(Class=None)])
def test_qae_trains_on_a_file_with_no_labels(table, preset, tmp_path, capsys):
    table.to_csv(data := tmp_path / "data.csv", index=False)
    options = "--model", "qae", "--preset", preset, "--alert-share", 0.05, *QUICK
    code, out, err = run_command(capsys, "simulate", data, "--out", tmp_path / "run", *options)
    assert code == 0, err
    assert json.loads((tmp_path / "run/summary.json").read_text())["average_precision"] is None
    assert "nan" not in out
    detector = qfraud.load(tmp_path / "run")
    assert detector.predict(LATER[:2400]).mean() == pytest.approx(0.05, abs=0.002)
    if preset == "default":
        assert average_precision_score(TABLE.Class, detector.score(TABLE)) > 0.4


def test_the_estimator_takes_no_labels_or_some():
    unlabelled = QAEClassifier(rounds=3).fit(LATER[COLUMNS])
    assert unlabelled.predict(LATER[COLUMNS]).mean() == pytest.approx(0.01, abs=0.001)
    blind = QAEClassifier(rounds=3).fit(LATER[COLUMNS], np.full(len(LATER), np.nan))
    np.testing.assert_array_equal(blind.detector_.score(TABLE), unlabelled.detector_.score(TABLE))
    some = QAEClassifier(rounds=3).fit(LATER[COLUMNS], LATER.Class.where(LATER.index < 900))
    assert some.detector_.evaluate(TABLE)["f1"] > 0.7
    with pytest.raises(ValueError, match="y should be"):
        QFNNClassifier().fit(LATER[COLUMNS])


def test_rows_with_no_label_train_qae_but_never_validate():
    rows = as_rows(TABLE.assign(Class=TABLE.Class.where(TABLE.index < 500, -1)))
    train, validation = train_and_validation("a", rows, TrainingSettings(model="qae"))
    assert len(train) + len(validation) == len(rows)
    assert validation.frame.index.max() < 500
    assert not train.labels[train.frame.index >= 500].any()
    assert sum(map(len, train_and_validation("a", rows, TrainingSettings()))) == 500
    with pytest.raises(InputError, match="a has no labels, and qfnn needs them"):
        train_and_validation("a", rows.take(np.arange(500, 900)), TrainingSettings())


@pytest.fixture(scope="module")
def first_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("first") / "model.qfraud"
    QFNNClassifier(rounds=10, qubits=3).fit(TABLE[COLUMNS], TABLE.Class).save(path)
    return path


def test_a_run_goes_on_from_a_finished_model(first_model, tmp_path, capsys):
    LATER.to_csv(data := tmp_path / "later.csv", index=False)
    brief = "simulate", data, "--clients", 3, "--rounds", 1, "--local-steps", 1
    cold = run_json(capsys, *brief, "--out", tmp_path / "cold")
    warm = run_json(capsys, *brief, "--out", tmp_path / "warm", "--start-from", first_model.parent)
    assert warm["log_loss"] < cold["log_loss"] / 2
    before, after = qfraud.load(first_model).model, qfraud.load(tmp_path / "warm").model
    assert after.card.plan.features == before.card.plan.features
    assert 0 < abs(after.weights - before.weights)[:-4].max() < 0.05


def test_retraining_learns_a_new_pattern(first_model):
    def drifted(table):
        return table.assign(V1=table.V1 + 3 * table.Class, V3=table.V3 + 3 * table.Class)

    before, new, test = qfraud.load(first_model), drifted(LATER), drifted(transactions(seed=3))
    after = QFNNClassifier(rounds=10, start_from=before).fit(new[COLUMNS], new.Class).detector_
    assert before.evaluate(test)["average_precision"] < 0.6
    assert after.evaluate(test)["average_precision"] > 0.9


@pytest.mark.parametrize(
    ("estimator", "columns", "message"),
    [
        (QAEClassifier(), COLUMNS, "model is 'qfnn', and this run's is 'qae'"),
        (QFNNClassifier(qubits=4), COLUMNS, "qubits is 3, and this run's is 4"),
        (QFNNClassifier(), COLUMNS[1:], "lacks the model's feature columns 'V1'"),
    ],
)
def test_a_start_model_that_does_not_fit_is_refused(first_model, estimator, columns, message):
    with pytest.raises(InputError, match=message):
        estimator.set_params(start_from=first_model).fit(TABLE[columns], TABLE.Class)
