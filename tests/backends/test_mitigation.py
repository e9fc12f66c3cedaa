import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from qfraud.backends.ibm.fakes import fake_backend
from qfraud.backends.ibm.transpiling import qubits_of, transpile
from qfraud.backends.mitigation import extrapolate
from qfraud.circuits import Circuit, Gate, Readout, qae_circuit, qfnn_circuit, weight
from qfraud.circuits.rewriting import fold_gates, prune
from qfraud.core.errors import InputError
from tests.support.random_circuits import circuits, random_arguments
from tests.support.simulators import assert_all_agree, program


def mean_error(circuit, **choice):
    weights, inputs, _ = random_arguments(circuit, 200)
    exact = program(circuit).run(weights, inputs)
    return abs(program(circuit, **choice).run(weights, inputs) - exact).mean()


@pytest.mark.parametrize("backend", ["exact", "aer"])
@pytest.mark.parametrize("after", ["entangling", "every"])
def test_extrapolation_halves_the_error_under_one_percent_depolarizing(backend, after):
    choice = {"backend": backend, "noise": "depolarizing:0.01", "noise_after": after}
    assert mean_error(qfnn_circuit(), zne=True, **choice) < mean_error(qfnn_circuit(), **choice) / 2


@pytest.mark.lengthy
def test_extrapolation_halves_the_error_of_a_devices_gates():
    choice = {"backend": "aer", "noise": "FakeFez"}
    assert mean_error(qfnn_circuit(), zne=True, **choice) < mean_error(qfnn_circuit(), **choice) / 2


def test_extrapolated_gradients_agree_with_default_mixed():
    assert_all_agree(qfnn_circuit(2), ["aer", "default.mixed"], 3, noise="bit_flip:0.02", zne=True)
    compiled = program(qfnn_circuit(2), noise="bit_flip:0.02", zne=True)
    weights, inputs, grad_values = random_arguments(compiled.circuit, 3)
    step = np.full(len(weights), 1e-5)
    change = compiled.run(weights + step, inputs) - compiled.run(weights - step, inputs)
    slope = compiled.differentiate(weights, inputs)[1](grad_values)[0] @ step
    assert slope == pytest.approx((grad_values * change).sum() / 2, rel=1e-5)


@given(st.lists(st.floats(-5, 5), min_size=3, max_size=3))
def test_a_parabola_extrapolates_exactly(coefficients):
    values = np.polyval(coefficients, [1, 3, 5])
    assert extrapolate((1, 3, 5), values) == pytest.approx(coefficients[-1], abs=1e-10)


@given(circuit=circuits(), scale=st.sampled_from([3, 5]), every_gate=st.booleans())
def test_folding_changes_nothing_without_noise(circuit, scale, every_gate):
    weights, inputs, _ = random_arguments(circuit, 3)
    folded = program(fold_gates(circuit, scale, every_gate)).run(weights, inputs)
    np.testing.assert_allclose(folded, program(circuit).run(weights, inputs), atol=1e-10)


def test_folding_survives_the_transpiler_and_needs_an_odd_scale():
    circuit, target = qfnn_circuit(), fake_backend("FakeManila").target
    plain, folded = (transpile(circuit, circuit.gates, target, scale) for scale in (1, 3))
    assert folded.two_qubit_gates == 3 * plain.two_qubit_gates >= 48
    with pytest.raises(InputError, match="odd scale"):
        fold_gates(circuit, 2)


@given(circuit=circuits(), seed=st.integers(0, 99))
def test_pruning_gates_that_do_nothing_changes_nothing(circuit, seed):
    weights, inputs, _ = random_arguments(circuit, 3)
    weights = np.random.default_rng(seed).choice([0, 2 * np.pi, 4 * np.pi, 1], len(weights))
    pruned = program(circuit, prune=1e-6).run(weights, inputs)
    np.testing.assert_allclose(pruned, program(circuit).run(weights, inputs), atol=1e-10)


def test_pruning_cancels_the_gates_around_a_small_turn_and_so_their_noise():
    cnot = Gate("CNOT", (0, 1))
    gates = Gate("RY", (0,), weight(0)), cnot, Gate("RZ", (1,), weight(1)), cnot
    circuit, weights = Circuit(2, gates, (Readout("z", (0,)),)), np.array([1, 0.01])
    assert prune(circuit, weights, 0.05).gates == gates[:1]
    assert prune(circuit, weights, 0.005).gates == gates
    noisy = program(circuit, noise="bit_flip:0.1", prune=0.05)
    assert noisy.run(weights, [[]]) == pytest.approx(np.cos(1))
    # Training sees the whole circuit.
    assert noisy.differentiate(weights, [[]])[0] == pytest.approx(0.8**2 * np.cos(1))


def test_decoupling_echoes_away_the_drift_of_idle_qubits():
    circuit, target = qae_circuit(), fake_backend("FakeManila").target

    def fidelity_under_drift(decoupling):
        native = transpile(circuit, circuit.gates, target, decoupling=decoupling).circuit
        bound = native.assign_parameters(np.linspace(0, 9, native.num_parameters))
        still, drifting = QuantumCircuit(5), QuantumCircuit(5)
        for step in bound.data:
            if step.name == "delay":  # each qubit is 20 kHz off its frequency
                turn = 2 * np.pi * 20e3 * step.operation.duration * target.dt
                drifting.rz(turn, qubits_of(bound, step))
            elif step.name not in ("measure", "barrier"):
                for built in (still, drifting):
                    built.append(step.operation, qubits_of(bound, step))
        return abs(Statevector(still).inner(Statevector(drifting))) ** 2

    # Some drift stays: the shortest waits have no room for two pulses.
    assert 1 - fidelity_under_drift(True) < (1 - fidelity_under_drift(False)) / 3
