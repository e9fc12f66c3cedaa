"""QTGNN's experiments and contenders, on a small made-up graph."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qfraud.data.graph import TransferGraph
from qfraud.features.derivations import EDGE_FEATURES, NODE_FEATURES
from qfraud_lab.studies.qtgnn.contenders import shape_of_subgraphs
from qfraud_lab.studies.qtgnn.gradients import STARTS, SubgraphSample, first_slopes, scored_heights
from qfraud_lab.studies.qtgnn.node2vec import node2vec
from qfraud_lab.synthetic_graph import write_synthetic_graph
from tests.support.studies import means, run_study, study_of


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    transfers, accounts = write_synthetic_graph(tmp_path_factory.mktemp("graph"), 400)
    return transfers, {"model": "qtgnn", "accounts": str(accounts), "qubits": 4}


def test_node2vec_puts_each_clique_together():
    pairs = [(a + at, b + at) for at in (0, 12) for a in range(12) for b in range(a)] + [(0, 12)]
    ones = np.ones(len(pairs))
    vectors = node2vec(TransferGraph(25, *np.array(pairs).T, ones, ones, False), 0)[:24]
    gaps = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag([np.inf] * 24)
    assert (gaps.argmin(axis=1) // 12 == np.arange(24) // 12).all()


def test_each_ablation_learns_and_is_another_model(graph):
    tables = run_study("qtgnn-ablations", graph[0], **graph[1], rounds=1, local_steps=8)
    ranking = tables["Ranking and time"]
    assert len(set(means(ranking, "log_loss").values())) == 6
    assert min(means(ranking, "roc_auc").values()) > 0.7
    assert len(means(ranking, "average_precision_minus_full")) == 5


@pytest.mark.parametrize("start", STARTS)
def test_the_gradient_whose_variance_is_taken_is_a_finite_difference(graph, start):
    trial = next(study_of(*graph).random_trials(pooled=True))
    work = SubgraphSample(trial).circuits(start, 3, True, np.random.default_rng(0))
    step = 0 * work.theta
    step[:, 0, 0] = 1e-6
    ends = [scored_heights(replace(work, theta=work.theta + shift)) for shift in (step, -step)]
    np.testing.assert_allclose(first_slopes(work), (ends[0] - ends[1]) / 2e-6, atol=1e-7)
    assert first_slopes(work).abs().max() > 0.01


def test_gradients_of_random_angles_shrink_with_depth(graph):
    tables = run_study("qtgnn-gradients", graph[0], **graph[1], layers=8, points=2)
    variance = means(tables["Gradient variance by depth"], "variance")
    assert len(variance) == 2 * 3 * 2
    assert 0 < variance["on", "random", 8] < variance["on", "random", 2]


def test_scaling_varies_qubits_and_kappa_around_one_shared_run(graph):
    tables = run_study("qtgnn-scaling", graph[0], **graph[1], rounds=1, local_steps=4, points=2)
    widths, kappas = (means(tables[title], "roc_auc") for title in ("By qubits", "By κ"))
    assert (list(widths), list(kappas)) == ([(2,), (4,)], [(0.5,), (1.0,)])
    assert widths[4,] == kappas[1.0,]


def test_the_classical_topology_tells_a_ring_from_a_chain():
    edges = torch.zeros(2, 6, len(EDGE_FEATURES), dtype=torch.float64)
    edges[:, [0, 3, 5], :2] = edges[1, 2, :2] = 1  # 01, 12, 23; and 03
    nodes = torch.ones(2, 4, len(NODE_FEATURES), dtype=torch.float64)
    loops = shape_of_subgraphs(nodes, edges)[:, 8:16] * 4
    assert loops.tolist() == [[0] * 8, [1] * 8]


def test_a_graph_adds_the_gnns_and_both_views(tmp_path):
    transfers, accounts = write_synthetic_graph(tmp_path, 400)
    given = {"rounds": 1, "local_steps": 6, "clients": 2, "tries": 1, "qubits": 4}
    tables = run_study("baselines", transfers, accounts=str(accounts), **given)
    ranking = means(tables["Detection on the test rows"], "roc_auc")
    names = ["GNN, pooled", "GNN with topology, pooled", "QTGNN, each bank alone"]
    names += ["QTGNN, federated", "QTGNN, federated, whole graph"]
    assert min(ranking[name,] for name in names) > 0.7
