"""The classifier on the fidelity and entropy of the counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

import qfraud
from qfraud.backends import BackendChoice
from qfraud.circuits.qnode import to_operation
from qfraud.data.dataset import Dataset
from qfraud.data.settings import ColumnSettings
from qfraud.models.qae.fidelity_entropy import CountClassifier, CountMeter
from qfraud_cli.main import main
from tests.support.ibm_stand_in import platform as platform
from tests.support.runs import files as files
from tests.support.tables import as_rows, run_json


def test_fidelity_and_entropy_are_those_of_all_six_wires(files):
    import pennylane as qml

    detector = qfraud.load(files / "qae", BackendChoice(backend="aer"))
    features, labels = CountMeter(detector).measure(Dataset([files / "test.csv"]), ColumnSettings())
    table = as_rows(pd.read_csv(files / "test.csv"))

    @qml.qnode(qml.device("default.qubit", wires=6))
    def outcomes(rows):
        qml.AmplitudeEmbedding(rows, range(4), normalize=True)
        for gate in detector.circuit.gates:
            to_operation(gate, detector.weights["circuit"], rows)
        return qml.probs(range(6))

    p = outcomes(detector.network.prepare(detector.pipeline(table)))
    entropy = -(p * np.log2(np.maximum(p, 1e-300))).sum(axis=1)
    np.testing.assert_allclose(features, np.stack([p[:, 0], entropy], axis=1), atol=1e-9)
    assert labels.tolist() == [0] * 20 + [1] * 20


def test_the_classifiers_threshold_has_the_best_youdens_j():
    rng = np.random.default_rng(0)
    labels = (rng.random(400) < 0.2).astype(int)
    features = [0.01, 5] + 1e-3 * (rng.normal(size=(400, 2)) + np.outer(labels, [-1, 1]))
    classifier = CountClassifier.fit(features, labels)
    scores = classifier.scores(features)
    false, true, _ = roc_curve(labels, scores)
    alerts = scores >= classifier.threshold
    assert alerts[labels == 1].mean() - alerts[labels == 0].mean() == pytest.approx(
        max(true - false)
    )
    assert max(true - false) > 0.45


def test_the_classifier_is_fitted_on_one_file_and_evaluated_on_another(
    files, platform, tmp_path, capsys
):
    command = ["evaluate", files / "qae", files / "test.csv", "--fidelity-entropy"]
    device = ["--backend", "ibm", "--ibm-real-rows", "--ibm-ledger", tmp_path]
    metrics = run_json(capsys, *command, files / "fit.csv", *device)
    assert (metrics["rows"], len(platform.jobs)) == (40, 2)
    assert metrics["roc_auc"] > 0.8
    assert main([*map(str, command), str(files / "test.csv")]) == 2
    assert "needs other rows" in capsys.readouterr().err
