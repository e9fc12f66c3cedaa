"""Noise, shots and other devices, each against a simulator that shares no code with ours."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qfraud.backends import aer, density
from qfraud.backends.encoding import Encoding
from qfraud.backends.ibm.fakes import fake_backend
from qfraud.backends.ibm.transpiling import qubits_of, transpile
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
from qfraud.circuits.angles import AngleTable
from qfraud.circuits.noise import CHANNELS
from qfraud.core.errors import InputError
from tests.support.random_circuits import circuits, random_arguments
from tests.support.simulators import assert_all_agree, everything, program

pytestmark = pytest.mark.filterwarnings("ignore:Output seems independent", "ignore:Casting complex")


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(
    ("circuit", "after"),
    [(qfnn_circuit(), "every"), (qae_swap_test_circuit(), "entangling")],
    ids=["qfnn", "six-wire swap test"],
)
def test_aer_exact_and_default_mixed_agree_on_each_channel(circuit, after, channel):
    choice = {"noise": f"{channel}:0.02", "noise_after": after, "readout_error": 0.03}
    assert_all_agree(circuit, ["exact", "aer", "default.mixed"], 4, **choice)


@settings(max_examples=20)
@given(
    circuit=circuits(max_wires=4),
    rows=st.integers(1, 4),
    channel=st.sampled_from(CHANNELS),
    probability=st.sampled_from([0.01, 0.05, 0.3, 1.0]),
    after=st.sampled_from(["entangling", "every"]),
)
def test_they_agree_on_random_gate_lists(circuit, rows, channel, probability, after):
    choice = {"noise": f"{channel}:{probability}", "noise_after": after}
    assert_all_agree(circuit, ["exact", "aer"], rows, **choice)
    # PennyLane adds 1e-14 under a square root, which is 1e-7 where the rest is 0.
    if probability < 1:
        assert_all_agree(circuit, ["exact", "default.mixed"], rows, **choice)


@settings(max_examples=15)
@given(circuit=circuits(max_wires=4))
def test_aer_without_noise_is_exact(circuit):
    assert_all_agree(circuit, ["exact", "aer"], 3)


def test_a_circuit_too_large_to_keep_in_memory_gives_the_same(monkeypatch):
    arguments = random_arguments(qfnn_circuit(), 6)
    kept = everything(program(qfnn_circuit(), noise="bit_flip:0.1"), *arguments)
    monkeypatch.setattr(density, "_BATCH_BYTES", 1)
    redone = everything(program(qfnn_circuit(), noise="bit_flip:0.1"), *arguments)
    for ours, theirs in zip(redone, kept, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_aer_takes_two_jobs_for_a_step_and_one_for_any_number_of_rows(monkeypatch):
    compiled = program(qfnn_circuit(), backend="aer")
    jobs, controller = [], aer.aer_controller_execute
    monkeypatch.setattr(aer, "aer_controller_execute", lambda: jobs.append(1) or controller())
    weights, inputs, grad_values = random_arguments(compiled.circuit, 5000)
    compiled.differentiate(weights, inputs, wrt_inputs=True)[1](grad_values)
    assert len(jobs) == 2
    compiled.run(weights, inputs)
    assert len(jobs) == 3


@pytest.mark.parametrize("backend", ["exact", "aer"])
@pytest.mark.parametrize(
    ("channel", "z_of_one", "x_of_plus"),
    [
        ("depolarizing", -(1 - 0.4 / 3), 1 - 0.4 / 3),
        ("bit_flip", -0.8, 1),
        ("phase_flip", -1, 0.8),
        ("bit_phase_flip", -0.8, 0.8),
        ("amplitude_damping", -0.8, 0.9**0.5),
        ("phase_damping", -1, 0.9**0.5),
    ],
)
def test_a_channel_changes_the_result_by_the_predicted_amount(
    backend, channel, z_of_one, x_of_plus
):
    # A transpiler would remove this gate, and with it a noise model's only hook.
    plus, idle = Gate("Hadamard", (1,)), Gate("IsingZZ", (0, 1), weight(0))
    readouts = Readout("z", (0,)), Readout("z", (1,))
    circuit = Circuit(2, (Gate("PauliX", (0,)), plus, idle, plus), readouts)
    values = program(circuit, backend=backend, noise=f"{channel}:0.1").run([0], np.empty((2, 0)))
    np.testing.assert_allclose(values, [[z_of_one, x_of_plus]] * 2, atol=1e-12)


@pytest.mark.parametrize(
    "choice",
    [
        {"backend": "exact", "readout_error": 1e-12},
        {"backend": "lightning.qubit", "shots": 100_000},
        {"backend": "aer"},
        {"backend": "aer", "noise": "FakeManila"},
        {"backend": "ibm", "ibm_device": "FakeManila"},
        {"backend": "default.qubit"},
        {"backend": "qiskit.aer"},
    ],
    ids=lambda choice: "-".join(map(str, choice.values())),
)
def test_an_asymmetric_circuit_has_one_bit_order_everywhere(choice):
    gates = Gate("RY", (0,), feature(0)), Gate("CNOT", (0, 3)), Gate("PauliX", (1,))
    readouts = *(Readout("z", (wire,)) for wire in range(4)), Readout("zeros", (2, 3))
    values = program(Circuit(4, gates, readouts), **choice).run([], [[np.pi / 2]] * 5)
    tolerance = 0.3 if "FakeManila" in choice.values() else 0.02
    np.testing.assert_allclose(values, [[0, -1, 1, 0, 0.5]] * 5, atol=tolerance)


@pytest.mark.parametrize("device", ["qiskit.aer", "default.qubit"])
def test_a_pennylane_device_trains_through_its_qnode(device):
    gates = Gate("RX", (0,), feature(0)), Gate("CRY", (0, 1), weight(0))
    assert_all_agree(Circuit(2, gates, (Readout("z", (1,)),)), ["exact", device], 2)


@pytest.mark.parametrize(
    "choice",
    [
        {"noise": "depolarizing:0.02", "shots": 64},
        {"backend": "aer"},
        {"backend": "default.mixed"},
        {"backend": "ibm", "ibm_device": "FakeManila", "shots": 64},
    ],
    ids=["shots", "aer", "default.mixed", "ibm"],
)
def test_a_row_of_zeros_or_with_nan_has_a_finite_score(choice):
    rows = [[0, 0, 0, 0], [np.nan, 1, 2, 3], [np.nan] * 4]
    values = program(qae_swap_test_circuit(2), **choice).run(np.ones(15), rows)
    assert (abs(values) <= 1).all()


@pytest.mark.parametrize("decoupling", [False, True])
def test_a_devices_noise_is_what_aer_itself_makes_of_that_device(decoupling):
    circuit, device = qfnn_circuit(), fake_backend("FakeManila")
    weights, inputs, grad_values = random_arguments(circuit, 4)
    compiled = program(circuit, backend="aer", noise="FakeManila", decoupling=decoupling)

    native = transpile(circuit, Encoding(circuit).body, device.target, decoupling=decoupling)
    bound = native.circuit.assign_parameters(AngleTable(circuit, native.angles).values(weights)[0])
    whole, read = QuantumCircuit(*bound.qregs), {}
    for qubit, angle in zip(native.starts, inputs[0], strict=True):
        whole.unitary(aer._unitary("RX", 1, angle), qubit)  # no error is tied to this name
    for step in bound.data:
        if step.name == "measure":
            read[3 - bound.find_bit(step.clbits[0]).index] = qubits_of(bound, step)[0]
        else:
            whole.append(step.operation, step.qubits)
    for wire, qubit in read.items():
        whole.save_probabilities([qubit], f"wire{wire}")
    simulator = AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(device))
    saved = simulator.run(whole).result().data()
    expected = [
        saved[f"wire{wire}"] @ [1, -1] * (1 - 2 * device.target["measure"][read[wire],].error)
        for wire in range(4)
    ]
    values, pullback = compiled.differentiate(weights, inputs)
    np.testing.assert_allclose(values[0], expected, rtol=0, atol=1e-8)
    assert abs(values - program(circuit).run(weights, inputs)).max() > 0.02

    step = 1e-5 * np.random.default_rng(1).normal(size=len(weights))
    change = compiled.run(weights + step, inputs) - compiled.run(weights - step, inputs)
    assert pullback(grad_values)[0] @ step == pytest.approx(
        (grad_values * change).sum() / 2, rel=1e-5
    )


@pytest.mark.parametrize("circuit", [qfnn_circuit(), qfnn_circuit(7), qae_circuit()])
def test_shots_scatter_about_the_exact_value_as_counts_do(circuit):
    weights, inputs, _ = random_arguments(circuit, 1)
    exact = program(circuit).run(weights, inputs)[0]
    sampled = program(circuit, shots=100).run(weights, inputs.repeat(4000, axis=0))
    variance = 1 - exact**2 if circuit.readouts[0].kind == "z" else exact * (1 - exact)
    np.testing.assert_allclose(sampled.mean(axis=0), exact, atol=0.007)
    np.testing.assert_allclose(sampled.var(axis=0), variance / 100, rtol=0.1)
    np.testing.assert_allclose(sampled * 100, np.round(sampled * 100), atol=1e-9)


def test_readouts_of_one_row_come_from_the_same_shots():
    gates = Gate("RY", (0,), feature(0)), Gate("CNOT", (0, 1))
    circuit = Circuit(2, gates, (Readout("z", (0,)), Readout("z", (1,))))
    values = program(circuit, backend="aer", shots=20).run([], np.ones((50, 1)))
    assert values[:, 0].std() > 0.1
    np.testing.assert_array_equal(values[:, 0], values[:, 1])


def test_the_gradient_scatters_about_as_much_as_sampled_parameter_shifts():
    circuit = qfnn_circuit(measured=1)
    weights, inputs, grad_values = random_arguments(circuit, 16)
    compiled, shift = program(circuit, shots=50), np.pi / 2 * np.eye(32)[5]
    run = compiled.run
    ours = [compiled.differentiate(weights, inputs)[1](grad_values)[0][5] for _ in range(600)]
    shifted = [
        np.sum(grad_values * (run(weights + shift, inputs) - run(weights - shift, inputs))) / 2
        for _ in range(600)
    ]
    assert np.mean(ours) == pytest.approx(np.mean(shifted), abs=0.2 * np.std(shifted))
    assert np.std(ours) == pytest.approx(np.std(shifted), rel=0.15)


def test_float32_states_with_shots_give_probabilities_that_sum_to_one():
    encoder = qae_circuit(2)
    flipped = (*encoder.gates, Gate("CNOT", (1, 2)), Gate("PauliX", (2,)))
    circuit = Circuit(3, flipped, (Readout("zeros", (1,)), Readout("zeros", (2,))), 2)
    weights, inputs, _ = random_arguments(circuit, 500)
    states = (inputs / np.linalg.norm(inputs, axis=1, keepdims=True)).astype(np.float32)
    for backend in ("exact", "lightning.qubit", "aer"):
        values = program(circuit, backend=backend, shots=1000).run(np.float32(weights), states)
        np.testing.assert_allclose(values.sum(axis=1), 1, atol=1e-12)


def test_shot_noise_is_new_in_each_call_and_the_same_in_each_run():
    weights, inputs, _ = random_arguments(qfnn_circuit(), 9)
    one, again, other = (program(qfnn_circuit(), shots=99, shot_seed=seed) for seed in (0, 0, 1))
    first = one.run(weights, inputs)
    np.testing.assert_array_equal(again.run(weights, inputs), first)
    assert (one.run(weights, inputs) != first).mean() > 0.7
    assert (other.run(weights, inputs) != first).mean() > 0.7


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"noise": "depolarising:0.1"}, "no channel .*bit_flip"),
        ({"noise": "bit_flip:1.5"}, "from 0 to 1"),
        ({"noise": "bit_flip:-0.1"}, "from 0 to 1"),
        ({"noise": "bit_flip:nan"}, "from 0 to 1"),
        ({"noise": "bit_flip"}, "needs a probability"),
        ({"readout_error": 2}, "less than or equal to 1"),
        ({"shots": 0}, "shots is 0"),
        ({"backend": "aer", "noise": "FakeFes"}, "unknown fake device 'FakeFes'.*FakeFez"),
        ({"backend": "aer", "noise": "FakeManila"}, "needs 6 qubits, and the device has 5"),
        ({"noise": "FakeFez"}, "needs the backend aer"),
        ({"backend": "lightning.qubit", "noise": "bit_flip:0.1"}, "simulates no noise"),
        ({"backend": "default.qubit", "noise": "bit_flip:0.1"}, "cannot run these noisy"),
        ({"backend": "air"}, "one of exact"),
        ({"backend": "default.mixd"}, "unknown backend .*default.mixed"),
        ({"backend": "qiskit.remote"}, "use --backend ibm"),
        ({"zne": True, "decoupling": True}, "zne needs noise.*; decoupling needs a device"),
    ],
)
def test_a_bad_choice_is_refused(choice, cause):
    with pytest.raises(InputError, match=cause):
        program(qae_swap_test_circuit(), **choice)


@pytest.mark.parametrize("backend", ["exact", "aer"])
def test_a_density_matrix_that_would_not_fit_is_refused(backend):
    with pytest.raises(InputError, match="up to 10 wires, not 11"):
        program(qfnn_circuit(11), backend=backend, noise="bit_flip:0.1")
