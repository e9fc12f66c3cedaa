"""The study `baselines`, and the rules by which it tunes and evaluates."""

import numpy as np
import pytest

from qfraud.metrics.histogram import ScoreHistogram
from qfraud_lab.studies.baselines import PER_ROWS, _tuned, benefits
from qfraud_lab.studies.contenders import Contender, Fitted
from qfraud_lab.studies.findings import Measurements
from tests.support.studies import means, run_study
from tests.support.tables import transactions


def histogram(scores, labels):
    return ScoreHistogram.of(np.array(scores), np.array(labels))


def test_net_benefit_is_earned_at_the_threshold_that_validation_rows_pick():
    validation = histogram([0.1, 0.2, 0.6, 0.9], [0, 0, 1, 1])
    test = histogram([0.1, 0.21, 0.7, 0.8, 0.9], [0, 1, 0, 1, 1])
    found = benefits(validation, test, fraud_loss=10, alert_cost=1)
    assert found["net_benefit"] == pytest.approx((2 * 10 - 3) * PER_ROWS / 5)
    assert benefits(validation, test, fraud_loss=1, alert_cost=10)["net_benefit"] == 0


def test_tuning_goes_by_validation_rows_and_scores_no_test_row():
    def fit(setting):
        validation = histogram([0.5, setting["score"]], [0, 1])
        return [Fitted(validation, lambda: pytest.fail("test rows were scored"), 1)]

    contender = Contender("it", [{"score": score} for score in (0.1, 0.9, 0.2, 1.0)], fit)
    tuning = Measurements("", "detector", "setting")
    assert _tuned(contender, 3, tuning).setting == {"score": 0.9}
    assert len(tuning.cases()) == 3


@pytest.mark.lengthy
def test_every_detector_of_a_table_is_tuned_as_often_and_finds_the_fraud(tmp_path):
    transactions(900).to_csv(data := tmp_path / "data.csv", index=False)
    tables = run_study("baselines", data, rounds=3, clients=2, tries=2)
    ranking = means(tables["Detection on the test rows"], "roc_auc")
    assert len(ranking) == 14
    assert min(ranking.values()) > 0.7
    tried = [row["detector"] for row in tables["Tuning, on the first seed's validation rows"]]
    assert {tried.count(name) for (name,) in ranking} == {2}


def test_a_model_with_no_subpackage_gets_the_general_contenders(tmp_path, monkeypatch):
    monkeypatch.setattr("qfraud_lab.studies.model_packages", dict)
    transactions(900).to_csv(data := tmp_path / "data.csv", index=False)
    tables = run_study("baselines", data, rounds=1, clients=2, tries=1)
    kinds = [row["detector"].partition(", ")[2] for row in tables["Detection on the test rows"]]
    assert kinds == ["federated", "each bank alone", "no entanglement", *["pooled"] * 7]
