"""QTGNN's engines, against PennyLane on all amplitudes."""

from dataclasses import replace

import numpy as np
import pennylane as qml
import pytest
import torch

from benchmarks.peers import subgraphs as peer
from qfraud.backends import BackendChoice, make_backend
from qfraud.core.errors import InputError
from qfraud.models.qtgnn import information
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.circuit import Shape, qtgnn_circuit
from qfraud.models.qtgnn.engine import bloch_vectors
from qfraud.models.qtgnn.engines import make_engine
from qfraud.models.qtgnn.gate_engine import MeasuringEngine, gate_list, measuring_bases
from qfraud.models.qtgnn.hamiltonian import hamiltonian, lowest_states
from qfraud.models.qtgnn.subspace_engine import SubspaceEngine


@pytest.fixture(autouse=True)
def _doubles():
    with peer.double_precision():
        yield


def engine_for(qubits=4, **choice):
    return make_engine(make_backend(BackendChoice.parse(choice)), qubits)


def with_unit_start(work):
    """Engines may differ in their slopes along the start's length, which no model changes."""
    return replace(work, start=work.start / work.start.norm(dim=1, keepdim=True))


def mixture(states):
    values = torch.view_as_real(torch.cat([state.ravel() for state in states])).ravel()
    return values @ torch.arange(len(values)).double().cos()


def slopes(states, work):
    """Of one fixed mixture of all entries, by everything that is trained."""
    leaves = [leaf for leaf in (work.theta, work.phi, work.psi, work.flips) if leaf is not None]
    loss = mixture(states)
    grad_start, *rest = torch.autograd.grad(loss, [work.start, *leaves], materialize_grads=True)
    rest[2] = rest[2] * (work.psi != 0)
    return [grad_start * (work.start != 0), *rest]


def assert_close(ours, theirs, tolerance=1e-9):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.detach(), other.detach(), atol=tolerance)


@pytest.mark.parametrize(
    ("qubits", "layers", "channel", "density"),
    [
        (2, 1, True, 0.5),
        (3, 5, True, 0.9),
        (4, 3, True, None),
        (5, 2, False, 0.5),
        (6, 2, True, 0.5),
    ],
)
def test_states_and_gradients_agree_with_default_mixed(qubits, layers, channel, density):
    work = peer.random_subgraphs(np.random.default_rng(qubits), 1, qubits, layers, channel, density)
    groups = [[qubit] for qubit in range(qubits)] + subspace(qubits).pairs.tolist()

    @qml.qnode(qml.device("default.mixed", wires=qubits), interface="torch")
    def circuit(work):
        peer.apply_subgraph(work, 0)
        return [qml.density_matrix(wires) for wires in groups]

    ones, twos = SubspaceEngine().reduced_states(with_unit_start(work))
    ours, theirs = [*ones[0], *twos[0]], circuit(with_unit_start(work))
    assert_close(ours, theirs)
    grad_ours = slopes(ours, work)
    assert_close(grad_ours[:4], slopes(theirs, work)[:4])
    if channel:  # PennyLane does not differentiate a Kraus channel
        step = 1e-5 * work.flips.detach()
        ahead, behind = (circuit(replace(work, flips=work.flips + s)) for s in (step, -step))
        change = (mixture(ahead) - mixture(behind)).item() / 2
        assert (grad_ours[4] * step).sum().item() == pytest.approx(change, rel=1e-6)

    @qml.qnode(qml.device("default.mixed", wires=qubits), interface="torch")
    def whole(work):
        peer.apply_subgraph(work, 0)
        return qml.state()

    if channel:  # `evolve` stops before the last channel
        work = replace(work, flips=work.flips * (torch.arange(layers) < layers - 1)[:, None])
    kets, bras = SubspaceEngine().evolve(work)
    places = peer.basis_places(qubits)
    assert_close([kets[0] @ bras[0].mH], [whole(work)[places][:, places]])


def test_bloch_vectors_agree_with_lightning_at_20_qubits():
    work = peer.random_subgraphs(np.random.default_rng(0), 1, 20, channel=False, density=0.03)
    with torch.no_grad():
        theirs = peer.bloch_vectors(work, 0, qml.device("lightning.qubit", wires=20))
        ours = bloch_vectors(SubspaceEngine().reduced_states(work, pairs=False)[0][0])
    assert_close([ours], [theirs])


@pytest.mark.parametrize(
    ("engine", "qubits", "spare"),
    [
        (lambda: engine_for(backend="lightning.qubit"), 6, 1),
        (lambda: MeasuringEngine(make_backend()), 5, 0),
        (lambda: engine_for(backend="aer"), 3, 0),
        (lambda: engine_for(backend="lightning.qubit"), 3, 2),
    ],
    ids=["lightning", "tomography", "aer", "isolated"],
)
def test_the_gate_list_gives_the_same_states_and_gradients(engine, qubits, spare):
    work = peer.random_subgraphs(np.random.default_rng(1), 1, qubits, density=0.8, spare=spare)
    live = work.live[0, subspace(qubits).pairs].all(axis=1)
    results = []
    for tested in (SubspaceEngine(), engine()):
        ones, twos = tested.reduced_states(with_unit_start(work))
        results.append([ones, twos[:, live], *slopes([ones, twos[:, live]], work)])
    assert_close(*results, 1e-7)


def test_drawn_branches_come_close_to_summed_ones():
    work = peer.random_subgraphs(np.random.default_rng(2), 1, 3, layers=5)
    assert len(gate_list(work, 0, np.random.default_rng(0)).flips) < 4**4
    with torch.no_grad():
        exact, drawn = (
            e.reduced_states(work) for e in (SubspaceEngine(), MeasuringEngine(make_backend()))
        )
    assert_close(exact, drawn, 0.08)


def test_extrapolation_undoes_most_of_aers_noise():
    work = peer.random_subgraphs(np.random.default_rng(3), 1, 3, channel=False)
    noisy = {"backend": "aer", "noise": "depolarizing:0.002"}
    with torch.no_grad():
        exact, plain, mitigated = (
            engine_for(**choice).reduced_states(work)[0]
            for choice in ({}, noisy, noisy | {"zne": True})
        )
    assert 0 < 5 * (mitigated - exact).abs().max() < (plain - exact).abs().max()


@pytest.mark.parametrize(
    ("qubits", "choice", "message"),
    [
        (4, {"noise": "bit_flip:0.1"}, "--backend aer"),
        (11, {"backend": "aer"}, "up to 10 qubits on aer"),
        (13, {"shots": 100}, "up to 12 qubits"),
    ],
)
def test_a_backend_that_cannot_run_the_model_is_refused(qubits, choice, message):
    with pytest.raises(InputError, match=message):
        engine_for(qubits, **choice)


def test_preparing_takes_at_most_three_cnots_a_qubit_and_six_an_edge():
    pairs = tuple(map(tuple, subspace(6).pairs.tolist()))
    gates = qtgnn_circuit(Shape(6, (), (), pairs), 0, branches=False).gates
    assert sum({"CNOT": 1, "CRY": 2}.get(gate.name, 0) for gate in gates) <= 3 * 5 + 6 * 15


@pytest.mark.parametrize("qubits", [2, 4, 5, 17])
def test_each_pair_is_measured_in_all_nine_ways(qubits):
    bases = measuring_bases(qubits)
    assert all(len({*map(tuple, bases[:, pair])}) == 9 for pair in subspace(qubits).pairs)


def test_the_hamiltonian_is_eq_1_and_vqe_finds_its_lowest_state():
    rng, space = np.random.default_rng(4), subspace(5)
    live = np.arange(5) < rng.integers(1, 6, (30, 1))
    weights = rng.random((30, 10)).round() * live[:, space.pairs].all(axis=2)
    weights[::2] *= rng.random((15, 10))
    alpha, gamma = rng.random((30, 5)) * live, weights[:, space.sides].prod(axis=2)
    matrices, row = hamiltonian(weights, alpha, gamma), np.argmax(gamma.sum(axis=1))
    terms = [a * qml.Z(qubit) for qubit, a in enumerate(alpha[row])]
    for w, (i, j) in zip(weights[row], space.pairs.tolist(), strict=True):
        terms += [w * axis(i) @ axis(j) for axis in (qml.X, qml.Y, qml.Z)]
    for g, triple in zip(gamma[row], space.triples.tolist(), strict=True):
        terms.append(g * qml.prod(*map(qml.Z, triple)))
    places = peer.basis_places(5)
    np.testing.assert_allclose(matrices[row], qml.sum(*terms).matrix(range(5))[places][:, places])

    for matrix, state, is_live in zip(matrices, lowest_states(matrices, live), live, strict=True):
        allowed = [is_live[list(excited)].all() for excited in space.states]
        assert not state[np.logical_not(allowed)].any()
        lowest = np.linalg.eigvalsh(matrix[allowed][:, allowed])[0]
        assert state @ matrix @ state == pytest.approx(lowest, abs=1e-8)


@pytest.mark.parametrize("weight", [1.0, 3.0])
def test_entropies_and_distances_follow_their_definitions(weight):
    work = peer.random_subgraphs(np.random.default_rng(5), 1, 4)
    with torch.no_grad():
        ones, twos = SubspaceEngine().reduced_states(work)
    bloch, pairs = bloch_vectors(ones), subspace(4).pairs
    mutual = sum(qml.math.mutual_info(state.numpy(), [0], [1]) for state in twos[0])
    found = information.correlation_entropy(bloch, twos, torch.ones(1, 6, dtype=torch.bool))
    assert found.item() == pytest.approx(mutual, abs=1e-5)
    root = np.diag([1, weight**0.5])
    weighted = [root @ rho @ root / np.trace(root @ rho @ root) for rho in ones[0].numpy()]
    expected = [(1 - qml.math.fidelity(weighted[i], weighted[j])) ** 0.5 for i, j in pairs]
    np.testing.assert_allclose(
        information.fidelity_distances(bloch, weight)[0], expected, atol=1e-6
    )
