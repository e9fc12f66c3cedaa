"""What QFNN-FFD's default preset adapts to: the true fraud rate, the frauds and the columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from qfraud import QFNNClassifier
from qfraud.features.encoder import Encoder
from qfraud.model_api.settings import TrainingSettings
from qfraud.models.qfnn import recipe
from qfraud.models.qfnn.features import front_end_features
from tests.support.tables import statistics_of, transactions

COLUMNS = ["V1", "V2", "V3", "Amount", "Channel"]


@pytest.mark.parametrize("rate", [None, 0.005])
def test_a_half_trained_model_gives_the_true_fraud_rate(rate):
    old, new = transactions(20_000, seed=1), transactions(20_000, seed=2)
    model = QFNNClassifier(rounds=1, fraud_rate=rate).fit(old[COLUMNS], old.Class)
    metrics = model.detector_.evaluate(new, fraud_rate=rate)
    true = metrics["fraud_rate"]
    mean = true * metrics["mean_score_fraud"] + (1 - true) * metrics["mean_score_legitimate"]
    assert mean == pytest.approx(true, rel=0.25)
    assert metrics["f1"] > 0.6


def test_codes_and_decimals_that_tell_become_categories():
    rng, table = np.random.default_rng(0), transactions(4000)
    table["Card"] = rng.integers(1000, 1060, len(table))
    table["Count"] = rng.geometric(0.5, len(table)) ** 2 - 1
    table["Constant"] = 7
    table["Region"] = rng.integers(200, 230, len(table))
    table["Card"] = table.Card.mask(table.Class == 1, table.Card // 5 * 5)
    table["Amount"] = table.Amount.mask(table.Class == 1, table.Amount.round())
    statistics, pooled = statistics_of(table.drop(columns="Time"), banks=2)
    statistics.frauds = 10_000  # which pay for every knot
    features = front_end_features(statistics)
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


@given(st.floats(1, 1e6))
def test_a_few_more_frauds_change_no_setting_by_much(frauds):
    def numbers(frauds):
        hyperparameters = recipe.hyperparameters(TrainingSettings(), 50 * frauds, frauds)
        return {k: v for k, v in hyperparameters if isinstance(v, int | float)}

    assert numbers(1.02 * frauds) == pytest.approx(numbers(frauds), rel=0.07, abs=0.01)
    units = [recipe.architecture(count).hidden_units for count in (frauds, 1.02 * frauds)]
    assert 0 < units[0] <= units[1] <= units[0] + 8


@pytest.mark.lengthy
def test_five_telling_columns_are_found_among_hundreds():
    rng = np.random.default_rng(0)
    labels, cells = rng.random(6000) < 0.04, rng.normal(size=(6000, 400))
    cells[labels, :4] += 1.8
    cells[labels, 4] *= 3
    model = QFNNClassifier().fit(cells[:3000], labels[:3000])
    columns = {feature.column for feature in model.detector_.model.card.plan.features}
    assert {f"x{place}" for place in range(5)} <= columns
    assert len(columns) < 20
    assert average_precision_score(labels[3000:], model.predict_proba(cells[3000:])[:, 1]) > 0.85


@pytest.mark.lengthy
def test_two_columns_that_tell_only_together_are_learned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["a", "b"], (8000, 6))).add_prefix("c")
    labels = rng.random(8000) < np.where(table.c0 == table.c1, 0.2, 0.01)
    scores = QFNNClassifier().fit(table, labels).predict_proba(table)[:, 1]
    assert scores[table.c0 == table.c1].min() > scores[table.c0 != table.c1].max()


def test_the_group_lasso_shortens_long_rows_alike_and_removes_short_ones():
    model = QFNNClassifier(rounds=1).fit((table := transactions())[COLUMNS], table.Class)
    spec, plan = model.detector_.spec, model.detector_.model.card.plan
    weights = np.ones(spec.blocks(plan).size)
    ramps = spec.blocks(plan).split(weights)["ramps"]
    ramps[1:4] *= np.array([[2], [1], [1e-6]])  # segments of the first number

    def lengths(loss):
        blocks = spec.blocks(plan).split(spec.regularised(plan, weights, 1, loss))
        assert (blocks["mix"] == 1).all()
        return np.linalg.norm(blocks["ramps"][1:4], axis=1)

    cuts = np.linalg.norm(ramps[1:4], axis=1) - lengths(np.inf)
    assert cuts[0] == pytest.approx(cuts[1])
    assert lengths(np.inf)[2] == 0
    assert lengths(0.01)[0] > lengths(0.1)[0]


@pytest.mark.lengthy
def test_a_rare_category_that_tells_is_not_shrunk_away():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice([*"abcd"], (12_000, 8))).add_prefix("c")
    table.loc[(is_rare := rng.random(12_000) < 0.006), "c0"] = "rare"
    labels = rng.random(12_000) < np.where(is_rare, 0.5, 0.04)
    scores = QFNNClassifier().fit(table, labels).predict_proba(table)[:, 1]
    assert scores[is_rare].mean() == pytest.approx(labels[is_rare].mean(), abs=0.15)
