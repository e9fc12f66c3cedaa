import copy

import pytest
import torch
from torch.autograd import functional

from qfraud import QuantumLayer, to_qnode
from qfraud.backends import BackendChoice
from qfraud.circuits import Circuit, Gate, Readout, feature, weight

GATES = Gate("RY", (0,), feature(0)), Gate("RX", (0,), weight(0))
CIRCUIT = Circuit(1, GATES, (Readout("z", (0,)),))  # cos(input) cos(weight)
INPUTS = torch.linspace(0.5, 2, 50, dtype=torch.float64)[:, None]


@pytest.mark.parametrize("loss", [torch.sum, lambda values: values.square().sum()])
def test_a_second_derivative_raises_however_it_is_asked_for(loss):
    layer = QuantumLayer(CIRCUIT)

    def of_weights(weights):
        return loss(torch.func.functional_call(layer, {"weights": weights}, INPUTS))

    def of_inputs(inputs):
        return loss(layer(inputs))

    def gradient_penalty():
        inputs = INPUTS.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(value := of_inputs(inputs), inputs, create_graph=True)
        (value + gradient.square().sum()).backward()

    for derivative in (
        lambda: functional.hessian(of_weights, layer.weights.detach()),
        lambda: functional.hessian(of_inputs, INPUTS),
        lambda: functional.hvp(of_inputs, INPUTS, INPUTS),
        lambda: functional.jvp(layer, INPUTS, INPUTS),  # which differentiates twice
        gradient_penalty,
    ):
        with pytest.raises(NotImplementedError, match="no second derivatives"):
            derivative()


def test_a_first_derivative_may_keep_its_graph():
    layer = QuantumLayer(CIRCUIT)
    (gradient,) = torch.autograd.grad(layer(INPUTS).sum(), layer.weights, create_graph=True)
    torch.testing.assert_close(gradient, -INPUTS.cos().sum() * layer.weights.sin())


def test_the_qnode_has_the_second_derivative():
    qnode, weights = to_qnode(CIRCUIT), torch.tensor([0.3], dtype=torch.float64)
    hessian = functional.hessian(lambda weights: qnode(INPUTS[0], weights)[0], weights)
    torch.testing.assert_close(hessian[0], -INPUTS[0].cos() * weights.cos())


def test_each_layer_has_its_own_shot_noise_which_torchs_seed_repeats():
    def values():
        torch.manual_seed(0)
        first, second = (QuantumLayer(CIRCUIT, BackendChoice(shots=100)) for _ in range(2))
        second.load_state_dict(first.state_dict())
        layers = first, second, copy.deepcopy(first), first
        return [tuple(layer(INPUTS).ravel().tolist()) for layer in layers]

    assert len(set(values())) == 4
    assert values() == values()
