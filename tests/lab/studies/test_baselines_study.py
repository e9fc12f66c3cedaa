"""The study `baselines`, and the stand-ins and rules that it is made of."""

import numpy as np
import pennylane as qml
import pytest
import torch

from qfraud.circuits import qfnn_circuit
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES
from qfraud.metrics.histogram import ScoreHistogram
from qfraud_lab.classical_gnn import shape_of_subgraphs
from qfraud_lab.studies.baselines import _tuned
from qfraud_lab.studies.contest import PER_ROWS, Contender, Fitted, benefits
from qfraud_lab.studies.measurements import Measurements
from qfraud_lab.studies.twins import TanhBackend, UnentangledBackend
from qfraud_lab.synthetic_graph import write_synthetic_graph
from tests.support.studies import means, run_study
from tests.support.tables import transactions


def histogram(scores, labels):
    return ScoreHistogram.of(np.array(scores), np.array(labels))


def test_without_entanglement_each_qubit_is_a_circuit_of_its_own():
    circuit, rng = qfnn_circuit(), np.random.default_rng(0)
    weights, row = rng.normal(size=32), rng.normal(size=4)

    @qml.qnode(qml.device("default.qubit", wires=1))
    def height(wire):
        for gate in (own for own in circuit.gates if own.wires == (wire,)):
            getattr(qml, gate.name)((row if gate.reads_input else weights)[gate.angle.index], 0)
        return qml.expval(qml.Z(0))

    values = UnentangledBackend().compile(circuit).run(weights, [row])[0]
    np.testing.assert_allclose(values, [height(wire) for wire in range(4)], atol=1e-12)


def test_the_twins_gradient_is_torchs():
    inputs = torch.randn(5, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    program = TanhBackend().compile(qfnn_circuit())
    _, pullback = program.differentiate(np.ones(32), inputs.numpy(), wrt_inputs=True)
    (expected,) = torch.autograd.grad((3 * inputs.requires_grad_().tanh()).sum(), inputs)
    np.testing.assert_allclose(pullback(np.full((5, 4), 3.0))[1], expected)


def test_the_classical_topology_tells_a_ring_from_a_chain():
    edges = torch.zeros(2, 6, len(EDGE_FEATURES), dtype=torch.float64)
    edges[:, [0, 3, 5], :2] = edges[1, 2, :2] = 1  # 01, 12, 23; and 03
    nodes = torch.ones(2, 4, len(NODE_FEATURES), dtype=torch.float64)
    loops = shape_of_subgraphs(nodes, edges)[:, 8:16] * 4
    assert loops.tolist() == [[0] * 8, [1] * 8]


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

    contender = Contender("it", [{"score": own} for own in (0.1, 0.9, 0.2, 1.0)], fit)
    tuning = Measurements("", "detector", "setting")
    assert _tuned(contender, 3, tuning).setting == {"score": 0.9}
    assert len(tuning.cases()) == 3


def test_every_detector_of_a_table_is_tuned_as_often_and_finds_the_fraud(tmp_path):
    transactions(900).to_csv(data := tmp_path / "data.csv", index=False)
    tables = run_study("baselines", data, rounds=3, clients=2, tries=2)
    ranking = means(tables["Detection on the test rows"], "roc_auc")
    assert len(ranking) == 14
    assert min(ranking.values()) > 0.7
    tried = [row["detector"] for row in tables["Tuning, on the first seed's validation rows"]]
    assert {tried.count(name) for (name,) in ranking} == {2}


def test_a_graph_adds_the_gnns_and_both_views(tmp_path):
    transfers, accounts = write_synthetic_graph(tmp_path, 400)
    given = {"rounds": 1, "local_steps": 6, "clients": 2, "tries": 1, "qubits": 4}
    tables = run_study("baselines", transfers, accounts=str(accounts), **given)
    ranking = means(tables["Detection on the test rows"], "roc_auc")
    names = ["GNN, pooled", "GNN with topology, pooled", "QTGNN, each bank alone"]
    names += ["QTGNN, federated", "QTGNN, federated, whole graph"]
    assert min(ranking[name,] for name in names) > 0.7
