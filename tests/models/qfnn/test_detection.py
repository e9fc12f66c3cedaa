"""What QFNN-FFD's default preset adapts to: the true fraud rate, and many frauds."""

import numpy as np
import pandas as pd
import pytest

from qfraud import QFNNClassifier
from qfraud.features.encoder import Encoder
from qfraud.models.qfnn.features import fine_features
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
