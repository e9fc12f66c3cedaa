"""Training a finished model further."""

import pytest

import qfraud
from qfraud import InputError, QAEClassifier, QFNNClassifier
from tests.support.tables import run_json, transactions

TABLE, LATER = transactions(), transactions(3000, seed=1)
COLUMNS = ["V1", "V2", "V3", "Amount", "Channel"]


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
    before, after = (
        qfraud.load(run, refit=False).model for run in (first_model, tmp_path / "warm")
    )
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
