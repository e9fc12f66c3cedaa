"""Batched persistence and its summaries, against GUDHI's own routines on one subgraph at a time."""

import gudhi
import numpy as np
import pytest
import torch
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from qfraud.models.qtgnn import topology
from qfraud.models.qtgnn.information import fidelity_distances

SCALES = torch.linspace(0.05, 2, 60).double()
seeds = st.integers(0, 10**6)


def points_of(diagram):
    points = diagram.detach().numpy()
    return np.array(sorted(points[points[:, 1] > points[:, 0]].tolist())).reshape(-1, 2)


def on_a_sphere(rng, rows, qubits):
    points = rng.normal(size=(rows, qubits, 3))
    points /= np.linalg.norm(points, axis=2, keepdims=True)
    return torch.tensor(np.array([pdist(cloud) for cloud in points]))


@given(seeds, st.integers(2, 12), st.integers(0, 2), st.booleans())
def test_a_batch_has_the_diagrams_and_curves_of_each_subgraph_alone(seed, qubits, highest, tied):
    rng = np.random.default_rng(seed)
    distances = on_a_sphere(rng, 3, qubits)
    distances = distances.round(decimals=1) + 0.01 if tied else distances
    live = (rng.random((3, qubits)) < rng.choice([0, 0.8, 1])) | (np.arange(qubits) == 0)
    found = topology.diagrams(distances, live, highest)
    betti = topology.betti_curves(found, SCALES)
    for row, is_live in enumerate(live):
        matrix = squareform(distances[row])[is_live][:, is_live]
        tree = gudhi.RipsComplex(distance_matrix=matrix).create_simplex_tree(highest + 1)
        tree.compute_persistence(persistence_dim_max=True)
        for dimension, diagram in enumerate(found):
            points = np.reshape(tree.persistence_intervals_in_dimension(dimension), (-1, 2))
            finite = np.reshape(sorted(points[np.isfinite(points[:, 1])].tolist()), (-1, 2))
            np.testing.assert_array_equal(points_of(diagram[row]), finite)
            alive = [sum(birth <= x < death for birth, death in points) for x in SCALES.tolist()]
            assert betti[row, dimension].tolist() == alive


def test_an_octahedron_has_a_void_and_the_euler_number_of_a_sphere():
    distances = torch.tensor(pdist(np.vstack([np.eye(3), -np.eye(3)])))[None]
    found = topology.diagrams(distances, np.ones((1, 6), bool), 2)
    scales = torch.tensor([1.0, 1.6, 2.1], dtype=torch.float64)
    assert topology.euler_curve(topology.betti_curves(found, scales)).tolist() == [[6, 2, 1]]
    heights = topology.landscapes(found, scales, 2)[0]
    np.testing.assert_allclose(heights[2], [[0, 1.6 - 2**0.5, 0], [0, 0, 0]])
    np.testing.assert_allclose(heights[0], [[2**0.5 - 1, 0, 0]] * 2)


@given(seeds, st.integers(3, 10), st.floats(0, 0.3))
def test_diagrams_move_no_further_than_the_distances(seed, qubits, change):
    """Theorem 3.5."""
    rng = np.random.default_rng(seed)
    bloch = rng.normal(size=(qubits, 3)) + change * rng.normal(size=(2, qubits, 3))
    bloch /= np.maximum(np.linalg.norm(bloch, axis=2, keepdims=True), 1)
    distances = fidelity_distances(torch.tensor(bloch))
    bound = (distances[0] - distances[1]).abs().max().item()
    for one, other in topology.diagrams(distances, np.ones((2, qubits), bool), 2):
        assert gudhi.bottleneck_distance(points_of(one), points_of(other), 0) <= bound + 1e-12


@given(seeds)
def test_the_wasserstein_distance_is_that_of_optimal_transport(seed):
    rng = np.random.default_rng(seed)
    found = topology.diagrams(on_a_sphere(rng, 2, 9), np.ones((2, 9), bool), 1)
    normal = np.sort(rng.uniform(0, 2, (3, 2)))
    for diagram in found:
        ours = topology.squared_wasserstein(diagram, torch.tensor(normal)).sqrt()
        theirs = [
            wasserstein_distance(points_of(d), normal, order=2, internal_p=2) for d in diagram
        ]
        assert ours.tolist() == pytest.approx(theirs)


def test_gradients_pass_through_births_and_deaths():
    def summaries(distances):
        found = topology.diagrams(distances, np.ones((6, 12), bool), 1)
        normal = torch.tensor([[1.0, 1.5]]).double()
        return topology.landscapes(found, SCALES, 2), topology.squared_wasserstein(found[1], normal)

    distances = on_a_sphere(np.random.default_rng(1), 6, 12).requires_grad_()
    assert summaries(distances)[0][:, 1].any()
    assert torch.autograd.gradcheck(summaries, distances, fast_mode=True)
