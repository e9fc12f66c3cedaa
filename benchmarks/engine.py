"""The training step and scoring of both paper presets, against the fastest peers, on one core."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.measure import best_seconds, one_core, real_data, say
from qfraud.backends import make_backend
from qfraud.features.feature import Feature
from qfraud.federation.trainer import Trainer
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.models.qae import spec as qae
from qfraud.models.qfnn import spec as qfnn

HYPERPARAMETERS = {"qfnn": qfnn.PAPER, "qae": qae.PAPER}


def run():
    report_commands()
    with one_core():
        ratios = [compare(model) for model in HYPERPARAMETERS]
    return {case: min(by_case[case] for by_case in ratios) for case in ratios[0]}


def paper_network(model, backend):
    spec = model_spec(model)
    plan = Plan(
        model=model,
        preset="paper",
        features=(Feature(column="any"),),
        architecture=spec.Architecture(),
        hyperparameters=HYPERPARAMETERS[model],
    )
    return spec.network(plan, make_backend(backend))


def our_stepper(network, weights, inputs, labels, rate):
    """`Trainer.step` is what every client calls for every batch."""
    trainer, weights, rng = Trainer(network), weights.copy(), np.random.default_rng(0)
    row_weights = np.full(len(labels), 1 / len(labels))

    def call():
        trainer.step(weights, inputs, labels, row_weights, rate, rng)
        return weights

    return call


def compare(model):
    from benchmarks.peers import circuits as peers

    network, rng = paper_network(model, "exact"), np.random.default_rng(0)
    circuit = network.program.circuit
    weights = rng.uniform(0, 1, circuit.weight_count)
    rows = rng.normal(size=(100_000, circuit.input_count))
    labels = rng.integers(0, 2, len(rows)).astype(float)
    readouts = {
        "TensorCircuit-NG": peers.tensorcircuit_readout(circuit),
        "PennyLane, jax.jit": peers.pennylane_readout(circuit),
    }

    def batch(size):
        return weights, rows[:size], labels[:size], HYPERPARAMETERS[model].learning_rate

    cases = {
        f"step_{size}": {"qfraud": our_stepper(network, *batch(size))}
        | {name: peers.jax_stepper(r, model, *batch(size)) for name, r in readouts.items()}
        for size in (64, 4096)
    }
    cases["score_100k"] = {"qfraud": lambda: network.scores(weights, rows)} | {
        name: peers.jax_scorer(r, model, weights, rows) for name, r in readouts.items()
    }
    cases["lightning_step"] = {
        "qfraud": our_stepper(paper_network(model, "lightning.qubit"), *batch(64)),
        "PennyLane": peers.lightning_stepper(circuit, model, *batch(64)),
    }
    return {case: ratio(f"{model} {case}", rivals) for case, rivals in cases.items()}


def ratio(title, rivals):
    for _ in range(3):  # several steps, so that the optimiser's state is compared too
        ours, *theirs = (np.array(call()) for call in rivals.values())
        for other in theirs:
            # Adam divides rounding noise by 1e-8 for a weight whose true gradient is 0.
            np.testing.assert_allclose(ours, other, rtol=0, atol=1e-7)
    seconds = best_seconds(rivals)
    say(f"{title:22}" + "; ".join(f"{name} {1e3 * s:.3g} ms" for name, s in seconds.items()))
    ours = seconds.pop("qfraud")
    return min(seconds.values()) / ours


def report_commands():
    """Wall time and peak memory, the better of two runs: the first may have to compile."""
    with tempfile.TemporaryDirectory() as folder:
        commands = {"--help": ["--help"], "demo": ["demo"]}
        if ulb := real_data("creditcard.csv"):
            commands["simulate creditcard.csv"] = ["simulate", ulb, "--out", folder, "--overwrite"]
        else:
            say("qfraud simulate is not timed: the folder QFRAUD_DATA has no creditcard.csv")
        for title, arguments in commands.items():
            seconds, megabytes = min(time_command(arguments) for _ in range(2))
            say(f"qfraud {title:24}{seconds:7.2f} s {megabytes:6.0f} MB")


def time_command(arguments):
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, "-m", "qfraud_cli", *arguments]
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
