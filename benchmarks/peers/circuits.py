"""A paper preset's scores and training step, written as users of each peer library would."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit as tc

from qfraud.circuits.qnode import to_qnode

jax.config.update("jax_enable_x64", True)
tc.set_backend("jax")
tc.set_dtype("complex128")

SCORE = {"qfnn": lambda z: 0.5 - 0.5 * z, "qae": lambda fidelity: 1 - fidelity}
LOSS = {"qfnn": lambda scores, labels: (scores - labels) ** 2, "qae": lambda scores, labels: scores}


def tensorcircuit_readout(circuit):
    (readout,) = circuit.readouts

    def one_row(row, weights):
        state = (row / jnp.linalg.norm(row)).astype(complex) if circuit.amplitude_wires else None
        built = tc.Circuit(circuit.wires, inputs=state)
        for gate in circuit.gates:
            add = getattr(built, gate.name.lower())
            if gate.angle is None:
                add(*gate.wires)
            else:
                add(*gate.wires, theta=(row if gate.reads_input else weights)[gate.angle.index])
        z = jnp.real(built.expectation_ps(z=list(readout.wires)))
        return z if readout.kind == "z" else 0.5 + 0.5 * z

    return jax.vmap(one_row, in_axes=(0, None))


def pennylane_readout(circuit):
    qnode = to_qnode(circuit, interface="jax", diff_method="backprop")
    return lambda inputs, weights: qnode(inputs, weights)[0]


def adam(weights, state, gradient, rate):
    steps, mean, square = state
    steps, mean, square = (
        steps + 1,
        0.9 * mean + 0.1 * gradient,
        0.999 * square + 0.001 * gradient**2,
    )
    step = mean / (1 - 0.9**steps) / ((square / (1 - 0.999**steps)) ** 0.5 + 1e-8)
    return weights - rate * step, (steps, mean, square)


def jax_scorer(readout, model, weights, inputs):
    score = jax.jit(lambda weights, inputs: SCORE[model](readout(inputs, weights)))
    weights, inputs = jnp.asarray(weights), jnp.asarray(inputs)
    return lambda: score(weights, inputs).block_until_ready()


def jax_stepper(readout, model, weights, inputs, labels, rate):
    """Loss, gradient and Adam in one compiled function. Each call returns the new weights."""

    @jax.jit
    def step(weights, state, inputs, labels):
        def loss(weights):
            return LOSS[model](SCORE[model](readout(inputs, weights)), labels).mean()

        return adam(weights, state, jax.grad(loss)(weights), rate)

    zeros = jnp.zeros(len(weights))
    carried = [jnp.asarray(weights), (jnp.zeros(()), zeros, zeros)]
    batch = jnp.asarray(inputs), jnp.asarray(labels)

    def call():
        carried[:] = step(*carried, *batch)
        return carried[0].block_until_ready()

    return call


def lightning_stepper(circuit, model, weights, inputs, labels, rate):
    """A QNode on lightning.qubit with adjoint gradients, given the whole batch."""
    qnode = to_qnode(circuit, "lightning.qubit", diff_method="adjoint")
    inputs = qml.numpy.array(inputs, requires_grad=False)
    slope = qml.grad(
        lambda w: qml.math.mean(LOSS[model](SCORE[model](qnode(inputs, w)[0]), labels))
    )
    carried = [weights, (0, 0.0, 0.0)]

    def call():
        gradient = np.asarray(slope(qml.numpy.array(carried[0], requires_grad=True)))
        carried[:] = adam(*carried, gradient, rate)
        return carried[0]

    return call
