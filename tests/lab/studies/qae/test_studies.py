"""FiD-QAE's experiments, on small data."""

import numpy as np
import pennylane as qml
import pytest

from qfraud_lab.studies.noise_sweep import EACH_GATE, ONCE, Rescorer
from qfraud_lab.studies.qae.contenders import twin_scores
from qfraud_lab.studies.qae.fidelity import density, separation
from qfraud_lab.studies.qae.noise import SwapTestRescorer
from qfraud_lab.studies.qae.protocol import runs
from tests.support.studies import means, run_study, study_of, write_separable_table

QAE = {"model": "qae", "preset": "paper", "rounds": 4, "local_steps": 30, "learning_rate": 0.05}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_separable_table(tmp_path_factory.mktemp("papers"))


@pytest.fixture(scope="module")
def qae(data):
    return next(runs(study_of(data, QAE)))


@pytest.mark.parametrize(
    ("name", "channel"),
    [("amplitude_damping", qml.AmplitudeDamping), ("depolarizing", qml.DepolarizingChannel)],
)
def test_noise_once_is_a_channel_on_the_measured_qubit(qae, name, channel):
    test = Rescorer(qae, "test")

    @qml.qnode(qml.device("default.mixed", wires=1))
    def chance_of_one(score):
        qml.RY(2 * np.arcsin(np.sqrt(score)), 0)
        channel(0.3, 0)
        return qml.probs(0)

    expected = [chance_of_one(score)[1] for score in test.scores(None, EACH_GATE)[:3]]
    np.testing.assert_allclose(test.scores(f"{name}:0.3", ONCE)[:3], expected, atol=1e-12)


def test_shots_drawn_directly_scatter_as_the_swap_tests_do(qae):
    rows = SwapTestRescorer(qae, "train")
    errors = [rows.scores(None, at, 64) - rows.scores(None, at) for at in (ONCE, EACH_GATE)]
    assert errors[0].std() == pytest.approx(errors[1].std(), rel=0.1)
    assert abs(errors[0].mean()) < 0.01


def test_no_circuit_beats_the_twin_whose_fidelity_is_the_largest_eigenvalues(qae):
    inputs, labels = qae.inputs("train")
    legitimate = inputs[labels == 0]
    states = legitimate / np.linalg.norm(legitimate, axis=1, keepdims=True)
    best = np.square(np.linalg.svd(states, compute_uv=False)[:4]).sum() / len(states)
    assert 1 - twin_scores(qae, legitimate).mean() == pytest.approx(best)
    assert 1 - Rescorer(qae, "train").scores(None, ONCE)[labels == 0].mean() < best


def test_qae_training_raises_the_fidelity_of_legitimate_rows_alone(data):
    tables = run_study("qae-training", data, **QAE)
    fidelity = means(tables["By round"], "fidelity")
    assert fidelity["legitimate, test", 4] > fidelity["legitimate, test", 0] + 0.1
    assert fidelity["fraud, test", 4] < fidelity["legitimate, test", 4] - 0.2


def test_cohens_d_and_overlap_of_two_known_normals():
    rng = np.random.default_rng(0)
    high, low = rng.normal([[0.6], [0.4]], 0.1, (2, 50_000)).clip(0, 1)
    found = separation(high, low)
    assert (found["cohens_d"], found["overlap"]) == pytest.approx((2, 0.317), abs=0.02)
    assert density(np.zeros(5)).mean() == pytest.approx(1)


def test_qae_fidelity_sets_the_classes_apart(data):
    tables = run_study("qae-fidelity", data, **QAE)
    assert (
        min(means(tables["How far apart the classes are, on test rows"], "cohens_d").values()) > 1
    )
    assert sum(means(tables["Histogram"], "share_of_the_class").values()) == pytest.approx(2)


def test_qae_thresholds_precision_follows_from_the_mix(data):
    table = run_study("qae-thresholds", data, **QAE)["The paper's thresholds"]
    recall, specificity, precision = (
        means(table, metric) for metric in ("recall", "specificity", "precision")
    )
    case = "33% fraud", 0.55
    caught, false = 492 * recall[case], 1000 * (1 - specificity[case])
    assert precision[case] == pytest.approx(caught / (caught + false))
    assert precision["real rate", 0.55] < precision[case]
    assert recall["real rate", 0.4] <= recall[case] == pytest.approx(recall["real rate", 0.55])


def test_qae_prevalence_raises_precision(data):
    precision = means(run_study("qae-prevalence", data, **QAE)["All thresholds"], "precision")
    *papers, real = (value for (_, tau), value in precision.items() if tau == 0.8)
    assert real < papers[0] < papers[1] < papers[2] < papers[3]


def test_qae_qubits_leaves_out_a_width_that_the_columns_cannot_fill(data):
    narrow = run_study("qae-qubits", data, **QAE, ignore=["V8"])["Test rows"]
    assert {row["circuit"] for row in narrow} == {"3 qubits"}
    wide = run_study("qae-qubits", None, **QAE)["Threshold and ranking"]
    assert {row["circuit"] for row in wide} == {"3 qubits", "4 qubits"}
    assert min(means(wide, "roc_auc").values()) > 0.6


def test_qae_noise_at_its_worst_leaves_a_coin_toss(data):
    table = run_study("qae-noise", data, **QAE, points=3)["Test rows under noise"]
    ranking = means(table, "roc_auc")
    assert len({case[1] for case in ranking}) == 5
    assert ranking[ONCE, "bit flip", 0.5] == ranking[EACH_GATE, "amplitude damping", 1] == 0.5
    clean = ranking[ONCE, "amplitude damping", 0]
    assert ranking[ONCE, "amplitude damping", 0.5] == pytest.approx(clean, abs=0.01)
    assert clean > 0.8


def test_qae_shots_help(data):
    ranking = means(run_study("qae-shots", data, **QAE, points=2)["Without noise"], "roc_auc")
    assert ranking[8,] < ranking[8192,]


@pytest.mark.lengthy
def test_qae_hardware_says_that_its_device_is_simulated(data):
    table = run_study("qae-hardware", data, **QAE, device_rows=20)["Algorithm 3"]
    ranking = means(table, "roc_auc")
    assert ranking["FakeTorino (simulated)", "fitted"] > 0.5
    assert ranking["its noise, exact loading", "test, real rate"] > 0.7
    assert ("FakeTorino (simulated)", "test, real rate") not in ranking
