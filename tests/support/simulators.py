"""Circuits on a chosen backend, and the check that several backends agree."""

import numpy as np

from qfraud.backends import make_backend
from qfraud.backends.choice import BackendChoice
from tests.support.random_circuits import random_arguments


def program(circuit, **choice):
    return make_backend(BackendChoice.parse(choice)).compile(circuit)


def assert_all_agree(circuit, backends, rows, **choice):
    arguments = random_arguments(circuit, rows)
    first, *others = (
        everything(program(circuit, backend=b, **choice), *arguments) for b in backends
    )
    for other in others:
        for ours, theirs in zip(first, other, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8, equal_nan=False)


def everything(compiled, weights, inputs, grad_values):
    values, pullback = compiled.differentiate(weights, inputs, wrt_inputs=True)
    return [compiled.run(weights, inputs), values, *pullback(grad_values)]
