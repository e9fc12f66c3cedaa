"""The QTGNN model: what its scores may depend on, its gradients, its training, its explanations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.core.errors import InputError
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.federation.trainer import Trainer
from qfraud.inference.detector import Detector
from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Scores
from qfraud_lab.synthetic_graph import synthetic_graph
from tests.support.graphs import (
    graph_of,
    lone_bank,
    random_detector,
    tied_transfers,
    transfer_table,
)

ACCOUNTS = pd.DataFrame({"account": range(14)})
VARIANTS = [
    {},
    {"preset": "paper"},
    {"topology": False},
    {"channel": False},
    {"learning": "supervised"},
    {"learning": "unsupervised"},
    {"embedding": "vqe"},
    {"sampler": "spectral", "homology": 2, "fidelity_weight": 2, "layers": 3, "qubits": 4},
    {"qubits": 20},
]
# A self-transfer, twins, a triangle, and an amount of 0. Most accounts are isolated.
ODD = transfer_table(
    [(0, 0, 5, 1), (1, 2, 9, 1), (1, 3, 9, 1), (4, 5, 70, 2), (5, 6, 80, 3), (6, 4, 0, 4)]
)


def train(bank=None, **options):
    settings = TrainingSettings.parse({"model": "qtgnn", "qubits": 4, "rounds": 3} | options)
    return coordinate(bank or lone_bank(), settings), settings


def test_a_run_goes_on_from_a_model_with_its_graph_settings(tmp_path):
    first = train(topology=False, rounds=1)[0].model
    first.save(tmp_path / "model")
    second = train(start_from=str(tmp_path / "model"), rounds=1, local_steps=1)[0].model
    for field in ("architecture", "derivations", "data_schema"):
        assert getattr(second.card.plan, field) == getattr(first.card.plan, field)
    assert 0 < np.median(abs(second.weights - first.weights)) < 0.02
    with pytest.raises(InputError, match="topology is False"):
        train(start_from=str(tmp_path / "model"), topology=True)


def inputs_of(detector, *tables):
    return detector.network.prepare(detector.pipeline(graph_of(*tables).rows))


@given(tied_transfers(), st.permutations(range(14)), st.booleans())
def test_names_and_row_order_change_no_score(transfers, names, of_accounts):
    detector, names = random_detector("account" if of_accounts else "transfer"), np.array(names)
    renamed = transfers.assign(source=names[transfers.source], target=names[transfers.target])
    shuffled = renamed.sample(frac=1, random_state=0)
    before, after = (detector.score(table, ACCOUNTS) for table in (transfers, shuffled))
    if of_accounts:
        np.testing.assert_allclose(after[names], before, atol=1e-9)
    else:
        np.testing.assert_allclose(after, before[shuffled.index], atol=1e-9)


@given(tied_transfers(), tied_transfers(accounts=18), st.sampled_from([None, 3]))
def test_later_transfers_change_no_score(transfers, more, window):
    detector = random_detector("transfer", window=window)
    later = more.assign(time=more.time + transfers.time.max() + 1)
    scores = detector.score(pd.concat([later, transfers]))[len(later) :]
    np.testing.assert_allclose(scores, detector.score(transfers), atol=1e-9)


@pytest.mark.parametrize("scored", ["account", "transfer"])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_odd_accounts_get_finite_scores_and_gradients(scored, options):
    detector = random_detector(scored, **options)
    inputs = inputs_of(detector, ODD, ACCOUNTS[:8] if scored == "account" else None)
    scores = detector.network.scores(detector.model.weights, inputs)
    assert ((scores > 0) & (scores < 1)).all()
    labels, row_weights = np.arange(len(inputs)) % 2.0, np.full(len(inputs), 1 / len(inputs))
    loss, gradient = detector.network.loss_and_gradient(
        detector.model.weights, inputs, labels, row_weights, None
    )
    assert np.isfinite([loss, *gradient]).all()
    assert detector.network.blocks.split(gradient)["edge_angles"].any()


@pytest.mark.parametrize("options", VARIANTS[:2] + VARIANTS[5:6], ids=str)
def test_the_gradient_is_that_of_the_loss_through_every_stage(options):
    detector, rng = random_detector(**options), np.random.default_rng(0)
    network, weights = detector.network, detector.model.weights
    batch = (
        inputs_of(detector, *synthetic_graph(60))[:8],
        np.arange(8) % 2.0,
        np.full(8, 1 / 8),
        rng,
    )
    gradient = network.loss_and_gradient(weights, *batch)[1]
    for name in network.blocks.shapes:
        step = np.zeros_like(weights)
        block = network.blocks.split(step)[name]
        if name not in ("normal_points", "normal_landscapes", "normal_log_width"):  # also fitted
            block[:] = rng.normal(0, 1e-7, block.shape)
            ahead, behind = (
                network.loss_and_gradient(weights + s, *batch)[0] for s in (step, -step)
            )
            assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-3, abs=1e-14), name


def test_a_repeated_subgraph_counts_as_often_as_it_stands():
    detector = random_detector()
    network, weights = detector.network, detector.model.weights
    inputs = inputs_of(detector, *synthetic_graph(60))[[0, 1, 0, 2, 2, 0, 1, 0]]
    batch = inputs, np.arange(8) % 2.0, np.full(8, 1 / 8), None
    once = network.loss_and_gradient(weights, *batch)
    network.rows_per_round = 8  # with which every row is run
    each = network.loss_and_gradient(weights, *batch)
    np.testing.assert_allclose(np.append(*once), np.append(*each), atol=1e-10)


def test_a_stall_lowers_the_rate():
    detector = random_detector(qubits=4)
    inputs, labels = inputs_of(detector, ODD, ACCOUNTS), np.arange(14) % 2

    def steps(trainer):
        """The same round again and again makes no progress."""
        for number in range(1, 6):
            trainer.state[:-2] = 0
            update = trainer.round(weights, inputs, labels, number, np.random.default_rng(0))
            yield abs(update.weights - weights).max()

    weights = detector.model.weights
    detector.network.rows_per_round = 4  # one step a round
    try:
        lengths = np.array([*steps(Trainer(detector.network))])
    finally:
        detector.network.rows_per_round = None
    np.testing.assert_allclose(lengths / lengths[0], np.array([1, 1, 2, 3, 4]) ** -0.5)


def test_training_stops_on_a_small_gradient():
    assert [len(train(tolerance=tolerance)[0].history) for tolerance in (0, 1e3)] == [3, 1]


def test_validation_f1_picks_kappa():
    bank = lone_bank()
    outcome, settings = train(bank, kappa=[0.2, 1.0, 0.5], preset="paper")
    plan = outcome.model.card.plan
    totals, subgraphs = plan.derivations

    def f1(kappa):
        other = plan.changed(derivations=(totals, subgraphs.changed(kappa=kappa)))
        query = Scores(part="validation", bins=FINE_BINS)
        found = ScoreHistogram(bank.total(RunConfig(settings, other), query, outcome.model.weights))
        return found.metrics(found.best_threshold())["f1"]

    assert f1(subgraphs.kappa) == max(map(f1, settings.kappa)) > min(map(f1, settings.kappa))


def test_unsupervised_training_reads_no_label_and_alerts_on_a_fraction():
    blind = lone_bank()
    blind._rows = replace(blind._rows, labels=np.zeros_like(blind._rows.labels))
    options = {"learning": "unsupervised", "alert_share": 0.2, "rounds": 6}
    (outcome, _), (other, _) = train(**options), train(blind, **options)
    np.testing.assert_array_equal(outcome.model.weights, other.model.weights)
    assert outcome.model.card.plan.hyperparameters.fraud_fraction == 0
    assert outcome.history[-1].validation_loss < outcome.history[0].validation_loss
    assert 0.08 < Detector(outcome.model).predict(*synthetic_graph(300)).mean() < 0.35


@pytest.mark.parametrize("backend", ["lightning.qubit", "aer"])
def test_other_backends_train_and_score_as_the_exact_engine_does(backend):
    exact = random_detector(qubits=3)
    other, weights = Detector(exact.model, backend), exact.model.weights
    np.testing.assert_allclose(
        other.score(ODD, ACCOUNTS[:5]), exact.score(ODD, ACCOUNTS[:5]), atol=1e-6
    )
    batch = inputs_of(exact, ODD, ACCOUNTS)[3:5], np.arange(2.0), np.full(2, 0.5), None
    ours, theirs = (
        detector.network.loss_and_gradient(weights, *batch)[1] for detector in (exact, other)
    )
    np.testing.assert_allclose(theirs, ours, atol=1e-5)


def test_an_explanation_names_the_accounts_and_transfers_behind_a_score():
    detector = random_detector()
    found = detector.explain(ODD, ACCOUNTS, row=4)
    assert found.score == pytest.approx(detector.score(ODD, ACCOUNTS)[4])
    assert {*found.accounts.account} == {"4", "5", "6"}
    assert {*found.transfers.row} == {4, 5, 6}
    assert found.transfers.effect.is_monotonic_decreasing
    assert len(found.diagram) == 2
    assert 0 <= found.kernel <= 1

    inputs = inputs_of(detector, ODD, ACCOUNTS)[4:5]
    edges = slice(-28 * 8, None)
    scaled = inputs.repeat(2, axis=0)
    scaled[:, edges] *= np.array([[1 + 1e-6], [1 - 1e-6]])
    scores = detector.network.scores(detector.model.weights, scaled)
    change = np.subtract(*np.log(scores / (1 - scores))) / 2e-6
    assert found.transfers.effect.sum() == pytest.approx(change, rel=1e-3)
    assert (found.landscape.effect != 0).tolist() == (found.landscape.value != 0).tolist()
    with pytest.raises(InputError, match="no rows have the id '99'"):
        detector.explain(ODD, ACCOUNTS, row=99)


@pytest.mark.parametrize("options", VARIANTS[1:3] + VARIANTS[6:7], ids=str)
def test_every_variant_explains_a_transfer(options):
    found = random_detector("transfer", **options).explain(ODD, row=5)
    assert {*found.transfers.row} == {4, 5}  # not the later one that closes the ring


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "qtgnn", "qubits": 21}, "qubits is 21.*20"),
        ({"qubits": 13}, "qfnn takes up to 12 qubits"),
        ({"topology": False}, "qtgnn only"),
        ({"model": "qtgnn", "kappa": 0}, "kappa"),
        ({"model": "qtgnn", "alert_share": 0.1}, "unsupervised"),
    ],
)
def test_settings_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        TrainingSettings.parse(options)
