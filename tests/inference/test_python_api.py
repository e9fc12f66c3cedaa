import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import qfraud
from qfraud import InputError, QAEClassifier, QFNNClassifier
from tests.support.tables import as_rows, transactions

TABLE = transactions()
FEATURES, LABELS = TABLE[["V1", "V2", "V3", "Amount", "Channel"]], TABLE.Class

every_model = pytest.mark.parametrize(
    "estimator",
    [
        kind(preset=preset, rounds=3)
        for kind in (QFNNClassifier, QAEClassifier)
        for preset in ("default", "paper")
    ],
    ids=repr,
)


def not_applicable(estimator):
    tuned = "predict uses the threshold that validation rows chose, not 0.5"
    unlabelled = {"check_supervised_y_no_nan": "NaN is a missing label"}
    return {"check_classifiers_train": tuned} | (unlabelled if estimator._model == "qae" else {})


@parametrize_with_checks(
    [QFNNClassifier(rounds=6), QAEClassifier(rounds=2, layers=1)],
    expected_failed_checks=not_applicable,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "floor"), [(QFNNClassifier(rounds=10), 0.85), (QAEClassifier(rounds=10), 0.4)]
)
def test_estimators_work_in_a_pipeline_under_cross_validation(estimator, floor):
    pipeline = make_pipeline(StandardScaler(), estimator)
    numbers = FEATURES.drop(columns="Channel")
    assert (
        cross_val_score(pipeline, numbers, LABELS, cv=3, scoring="average_precision").mean() > floor
    )


@every_model
def test_a_saved_model_scores_a_dataframe_by_name(estimator, tmp_path):
    estimator.fit(FEATURES, LABELS).save(tmp_path / "model")
    detector = qfraud.load(tmp_path / "model")
    shuffled = TABLE.iloc[:, ::-1].astype({"Channel": "category", "V2": "Float64", "V1": str})
    np.testing.assert_array_equal(detector.score(shuffled), estimator.predict_proba(FEATURES)[:, 1])
    np.testing.assert_array_equal(detector.predict(TABLE), estimator.predict(FEATURES))
    assert detector.score(TABLE[:1]) == pytest.approx(detector.score(TABLE)[0], abs=1e-12)
    assert detector.score(TABLE[:0]).shape == (0,)
    assert detector.evaluate(TABLE)["frauds"] == LABELS.sum()
    with pytest.raises(InputError, match="lacks the model's feature columns 'V1'"):
        detector.score(TABLE.drop(columns="V1"))
    with pytest.raises(InputError, match="matched by name"):
        detector.score(FEATURES.to_numpy())


@every_model
@pytest.mark.filterwarnings("error")
def test_odd_rows_get_a_finite_score(estimator):
    values = [0.0, np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324]
    odd = pd.DataFrame(dict.fromkeys(FEATURES, values)).assign(Channel=[None, "new", *"abcde"])
    scores = estimator.fit(FEATURES, LABELS).detector_.score(odd)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_a_models_circuit_runs_as_a_qnode():
    detector = QAEClassifier(preset="paper", rounds=1).fit(FEATURES, LABELS).detector_
    amplitudes = detector.network.prepare(detector.pipeline(as_rows(TABLE[:4])))
    (fidelities,) = qfraud.to_qnode(detector.circuit)(amplitudes, detector.weights["circuit"])
    np.testing.assert_allclose(1 - fidelities, detector.score(FEATURES[:4]), atol=1e-10)
