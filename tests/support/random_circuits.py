"""Random gate lists, and PennyLane's default.qubit as the oracle for them."""

import numpy as np
import torch
from hypothesis import strategies as st

from qfraud.circuits import Angle, Circuit, Gate, Readout, feature
from qfraud.circuits.gates import GATE_KINDS
from qfraud.circuits.qnode import to_qnode

scales = st.sampled_from([1.0, -1.0, 0.5, 2.3])


def wire_sets(wires, count=None):
    counts = st.just(count) if count else st.integers(1, wires)
    return st.tuples(st.permutations(range(wires)), counts).map(lambda p: tuple(p[0][: p[1]]))


@st.composite
def gates(draw, wires, sources):
    name = draw(
        st.sampled_from([n for n, kind in GATE_KINDS.items() if (kind.wires or 1) <= wires])
    )
    kind = GATE_KINDS[name]
    angles = st.builds(Angle, st.sampled_from(sources), st.integers(0, 5), scales)
    return Gate(name, draw(wire_sets(wires, kind.wires)), draw(angles) if kind.rotation else None)


@st.composite
def circuits(draw, max_wires=5, reuploading=True):
    wires = draw(st.integers(1, max_wires))
    amplitude_wires = draw(st.integers(1, wires)) if draw(st.booleans()) else 0
    encoding = [
        Gate(draw(st.sampled_from(["RX", "RY"])), (wire,), feature(draw(st.integers(0, 3)), 0.7))
        for wire in (() if amplitude_wires else draw(wire_sets(wires)))
    ]
    sources = ["weight", "weight", "fixed"] + ["input"] * (reuploading and draw(st.booleans()))
    body = draw(st.lists(gates(wires, sources), min_size=6, max_size=25))
    readouts = st.builds(Readout, st.sampled_from(["z", "zeros"]), wire_sets(wires))
    readouts = draw(st.lists(readouts, min_size=1, max_size=3))
    return Circuit(wires, (*encoding, *body), tuple(readouts), amplitude_wires)


def random_arguments(circuit, rows, seed=0):
    """Weights, inputs, and a gradient by the values."""
    rng = np.random.default_rng(seed)
    return (
        rng.uniform(-4, 4, circuit.weight_count),
        rng.normal(0, 3, (rows, circuit.input_count)),
        rng.normal(size=(rows, len(circuit.readouts))),
    )


def with_gradients(function, weights, inputs, grad_values):
    """The values of a torch function, and its gradients by the weights and by the inputs."""
    arguments = [torch.tensor(array, requires_grad=True) for array in (weights, inputs)]
    values = function(*arguments)
    loss = (values * torch.tensor(grad_values)).sum()
    gradients = torch.autograd.grad(loss, arguments, materialize_grads=True)
    return [tensor.detach().numpy() for tensor in (values, *gradients)]


def on_default_qubit(circuit):
    qnode = to_qnode(circuit, interface="torch", diff_method="backprop")
    return lambda weights, inputs: torch.stack(qnode(inputs, weights), dim=-1)
