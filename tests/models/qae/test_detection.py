"""What FiD-QAE detects, with labels and without."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import qfraud
from qfraud import QAEClassifier, QFNNClassifier
from qfraud.federation.participant import Participant
from tests.support.exact import Exact
from tests.support.tables import run_command, transactions

TABLE, LATER = transactions(), transactions(3000, seed=1)
COLUMNS = ["V1", "V2", "V3", "Amount", "Channel"]
QUICK = "--clients", 3, "--rounds", 3, "--no-secure-sums"


@pytest.fixture
def exact_answers(monkeypatch):
    """The share of alerts is set on a resample, and so holds exactly only without one."""
    monkeypatch.setattr(Participant, "resample", Exact.resample)


def test_qae_scores_only_the_side_that_fraud_takes():
    detector = QAEClassifier(rounds=3).fit(TABLE[COLUMNS], TABLE.Class).detector_
    assert average_precision_score(LATER.Class, detector.score(LATER)) > 0.85
    usual = {"V2": 0, "V3": 0, "Amount": 50, "Channel": "shop"}
    assert detector.predict(pd.DataFrame(usual | {"V1": [-9, 9]})).tolist() == [True, False]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("table", [LATER.drop(columns="Class"), LATER.assign(Class=None)])
def test_qae_trains_on_a_file_with_no_labels(table, preset, tmp_path, capsys, exact_answers):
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


def test_the_share_of_alerts_holds_within_the_resamples_error(tmp_path, capsys):
    LATER.drop(columns="Class").to_csv(data := tmp_path / "data.csv", index=False)
    options = "--model", "qae", "--alert-share", 0.05, *QUICK
    assert run_command(capsys, "simulate", data, "--out", tmp_path / "run", *options)[0] == 0
    # How often a row counts has a variance of 0.19, and about 120 rows are alerts.
    error = (0.19 / 120) ** 0.5
    share = qfraud.load(tmp_path / "run").predict(LATER[:2400]).mean()
    assert share == pytest.approx(0.05, rel=3 * error)


def test_the_estimator_takes_no_labels_or_some():
    unlabelled = QAEClassifier(rounds=3).fit(LATER[COLUMNS])
    assert unlabelled.predict(LATER[COLUMNS]).mean() == pytest.approx(0.01, abs=0.001)
    blind = QAEClassifier(rounds=3).fit(LATER[COLUMNS], np.full(len(LATER), np.nan))
    np.testing.assert_array_equal(blind.detector_.score(TABLE), unlabelled.detector_.score(TABLE))
    some = QAEClassifier(rounds=3).fit(LATER[COLUMNS], LATER.Class.where(LATER.index < 900))
    assert some.detector_.evaluate(TABLE)["f1"] > 0.7
    with pytest.raises(ValueError, match="y should be"):
        QFNNClassifier().fit(LATER[COLUMNS])
