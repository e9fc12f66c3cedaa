from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qfraud.backends import make_backend
from qfraud.backends.torch_layer import QuantumLayer, run_circuit
from qfraud.circuits import (
    Circuit,
    Gate,
    Readout,
    feature,
    qae_circuit,
    qae_swap_test_circuit,
    qfnn_circuit,
    weight,
)
from qfraud.core.errors import InputError
from tests.support.random_circuits import (
    circuits,
    on_default_qubit,
    random_arguments,
    with_gradients,
)

both_backends = pytest.mark.parametrize("backend", ["exact", "lightning.qubit"])


def assert_agrees_with_default_qubit(backend, circuit, rows, seed=0):
    program = make_backend(backend).compile(circuit)
    weights, inputs, grad_values = random_arguments(circuit, rows, seed)
    expected = with_gradients(on_default_qubit(circuit), weights, inputs, grad_values)
    found = with_gradients(partial(run_circuit, program), weights, inputs, grad_values)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)
    np.testing.assert_allclose(program.run(weights, inputs), expected[0], rtol=0, atol=1e-10)


@both_backends
@given(circuit=circuits(), rows=st.integers(2, 5), seed=st.integers(0, 99))
def test_random_gate_lists_agree_with_default_qubit(backend, circuit, rows, seed):
    assert_agrees_with_default_qubit(backend, circuit, rows, seed)


@given(circuit=circuits(max_wires=3))
def test_batches_of_several_chunks_agree_with_default_qubit(circuit):
    assert_agrees_with_default_qubit("exact", circuit, rows=2100)


def reuploading(qubits):
    layer = qfnn_circuit(qubits)
    return Circuit(qubits, layer.gates * 3, layer.readouts)


@both_backends
@pytest.mark.parametrize(
    ("circuit", "rows"),
    [
        (qfnn_circuit(), 9),
        (qae_circuit(), 9),
        (qae_swap_test_circuit(4, 1, 2), 3),
        (reuploading(3), 40),
        (qfnn_circuit(7), 3),
        (qfnn_circuit(7), 70),
        (qfnn_circuit(10), 19),
    ],
    ids=["qfnn", "qae", "swap test", "re-uploading", "small batch", "large batch", "wide"],
)
def test_the_models_circuits_agree_with_default_qubit(backend, circuit, rows):
    assert_agrees_with_default_qubit(backend, circuit, rows)


@both_backends
def test_a_batch_gives_what_its_rows_give_alone(backend):
    program = make_backend(backend).compile(qae_circuit())
    weights, inputs, _ = random_arguments(program.circuit, 5)
    alone = np.vstack([program.run(weights, row[None]) for row in inputs])
    np.testing.assert_allclose(program.run(weights, inputs), alone, atol=1e-13)
    assert program.run(weights, inputs[:0]).shape == (0, 1)


@both_backends
def test_rows_without_a_usable_length_still_encode(backend):
    program = make_backend(backend).compile(qae_circuit())
    weights, (row, *_), _ = random_arguments(program.circuit, 1)
    first, holed = np.eye(16)[0], np.where(np.arange(16) == 3, 0, row)
    odd = [0 * row, np.nan * row, np.where(holed, row, np.inf), row * 1e300, row * 1e-300]
    values, pullback = program.differentiate(weights, odd, wrt_inputs=True)
    np.testing.assert_allclose(values, program.run(weights, [first, first, holed, row, row]))
    assert all(np.isfinite(gradient).all() for gradient in pullback(np.ones((5, 1))))


def test_large_angles_keep_their_precision_and_huge_ones_stay_in_range():
    circuit = Circuit(1, (Gate("RY", (0,), feature(0)),), (Readout("z", (0,)),))
    program = make_backend().compile(circuit)
    angles = np.random.default_rng(0).uniform(-1, 1, 5000) * np.logspace(-3, 7, 5000)
    np.testing.assert_allclose(program.run([], angles[:, None])[:, 0], np.cos(angles), atol=1e-14)
    assert (abs(program.run([], np.logspace(15, 300, 99)[:, None])) <= 1 + 1e-12).all()


def test_a_step_on_lightning_is_two_device_runs_whatever_the_batch(monkeypatch):
    device_class, runs = type(qml.device("lightning.qubit", wires=1)), []
    for name in ("execute", "compute_derivatives"):
        method = getattr(device_class, name)
        spy = lambda *given, name=name, method=method: runs.append(name) or method(*given)  # noqa: E731
        monkeypatch.setattr(device_class, name, spy)
    program = make_backend("lightning.qubit").compile(qfnn_circuit())
    weights, inputs, grad_values = random_arguments(program.circuit, 900)
    program.differentiate(weights, inputs, wrt_inputs=True)[1](grad_values)
    assert runs == ["execute", "compute_derivatives"]


@both_backends
def test_a_layer_trains_inside_a_float32_network(backend):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(3, 2), QuantumLayer(qfnn_circuit(2), backend), torch.nn.Linear(2, 1)]
    network, inputs = torch.nn.Sequential(*layers), torch.randn(32, 3)
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.05), []
    for _ in range(60):
        optimiser.zero_grad()
        loss = (network(inputs) - inputs[:, :1].tanh()).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.1 * losses[0]


def test_arguments_of_the_wrong_shape_are_refused():
    program = make_backend().compile(qfnn_circuit())
    with pytest.raises(InputError, match="32 weights"):
        program.run(np.zeros(31), np.zeros((1, 4)))
    with pytest.raises(InputError, match=r"\(rows, 4\)"):
        program.run(np.zeros(32), np.zeros(4))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Gate("Rot", (0,)), "unknown gate 'Rot'"),
        (lambda: Gate("CNOT", (1, 1)), "2 different wires"),
        (lambda: Gate("RX", (0,)), "takes an angle"),
        (lambda: Gate("RX", (0,), weight(-1)), "weight -1"),
        (lambda: Circuit(2, (Gate("PauliX", (2,)),), (Readout("z", (0,)),)), "wire 2"),
        (lambda: Circuit(40, (), (Readout("z", (0,)),)), "1 to 24 wires"),
    ],
)
def test_a_malformed_circuit_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
