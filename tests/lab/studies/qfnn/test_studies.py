"""QFNN-FFD's experiments and its classical twin, on small data."""

import numpy as np
import pennylane as qml
import pytest
import torch

from qfraud.backends.choice import BackendChoice
from qfraud.circuits import qfnn_circuit
from qfraud_lab.studies.contenders import UnentangledBackend
from qfraud_lab.studies.noise_sweep import EACH_GATE, ONCE
from qfraud_lab.studies.qfnn.contenders import TanhBackend
from tests.support.studies import means, run_study, write_separable_table


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_separable_table(tmp_path_factory.mktemp("papers"))


def test_qfnn_training_lowers_the_loss_and_up_sampling_raises_recall(data):
    tables = run_study("qfnn-training", data, rounds=4, clients=2, seeds=2)
    loss = means(tables["Validation rows, by round"], "squared_error")
    assert loss["as it comes", 4] < loss["as it comes", 0] / 2
    recall = means(tables["Test rows, after the last round"], "recall")
    assert recall["up-sampled",] >= recall["as it comes",]
    assert recall["up-sampled",] > 0.8


def test_qfnn_noise_has_six_channels_and_a_certain_flip_turns_the_answer(data):
    tables = run_study("qfnn-noise", data, rounds=3, clients=2, points=2)
    accuracy = means(tables["Test rows under noise"], "accuracy")
    assert len({case[2] for case in accuracy}) == 6
    clean = accuracy["up-sampled", EACH_GATE, "bit flip", 0]
    assert accuracy["up-sampled", ONCE, "bit flip", 1] == pytest.approx(1 - clean)
    assert accuracy["up-sampled", ONCE, "phase flip", 1] == pytest.approx(clean)
    assert accuracy["up-sampled", EACH_GATE, "depolarizing", 1] != clean


def test_the_twins_gradient_is_torchs():
    inputs = torch.randn(5, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    program = TanhBackend(BackendChoice()).compile(qfnn_circuit())
    _, pullback = program.differentiate(np.ones(32), inputs.numpy(), wrt_inputs=True)
    (expected,) = torch.autograd.grad((3 * inputs.requires_grad_().tanh()).sum(), inputs)
    np.testing.assert_allclose(pullback(np.full((5, 4), 3.0))[1], expected)


def test_without_entanglement_each_qubit_is_a_circuit_of_its_own():
    circuit, rng = qfnn_circuit(), np.random.default_rng(0)
    weights, row = rng.normal(size=32), rng.normal(size=4)

    @qml.qnode(qml.device("default.qubit", wires=1))
    def height(wire):
        for gate in (gate for gate in circuit.gates if gate.wires == (wire,)):
            getattr(qml, gate.name)((row if gate.reads_input else weights)[gate.angle.index], 0)
        return qml.expval(qml.Z(0))

    values = UnentangledBackend(BackendChoice()).compile(circuit).run(weights, [row])[0]
    np.testing.assert_allclose(values, [height(wire) for wire in range(4)], atol=1e-12)
