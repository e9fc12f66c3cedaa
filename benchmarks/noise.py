"""QFNN's paper preset under noise: the aer backend against qiskit.aer through plain PennyLane."""

import numpy as np

from benchmarks.engine import HYPERPARAMETERS, our_stepper, paper_network
from benchmarks.measure import best_seconds, one_core, say
from qfraud.backends import BackendChoice, make_backend
from qfraud.circuits import qfnn_circuit

PROBABILITY, SHOTS = 0.02, 1024
SCORED_ROWS, BATCH = 1000, 64
PEER_SCORED_ROWS, PEER_BATCH = 8, 1  # its time is the same for every row, and is scaled up
CHECK_SHOTS = 200_000


def run():
    from benchmarks.peers.qiskit_aer import PlainQiskitAer

    noise = f"depolarizing:{PROBABILITY}"
    ours = paper_network("qfnn", BackendChoice(backend="aer", noise=noise, shots=SHOTS))
    circuit, rng = ours.program.circuit, np.random.default_rng(0)
    weights, rows = rng.uniform(0, 1, circuit.weight_count), rng.normal(size=(SCORED_ROWS, 4))
    labels = rng.integers(0, 2, SCORED_ROWS).astype(float)
    with one_core():
        check_agreement(
            PlainQiskitAer(circuit, PROBABILITY, CHECK_SHOTS), noise, weights, rows, labels
        )
        peer, rate = (
            PlainQiskitAer(circuit, PROBABILITY, SHOTS),
            HYPERPARAMETERS["qfnn"].learning_rate,
        )
        seconds = best_seconds(
            {
                "our score": lambda: ours.scores(weights, rows),
                "our step": our_stepper(ours, weights, rows[:BATCH], labels[:BATCH], rate),
                "peer score": lambda: peer.scores(weights, rows[:PEER_SCORED_ROWS]),
                "peer step": lambda: peer.gradient(weights, rows[:PEER_BATCH], labels[:PEER_BATCH]),
            },
            turns=2,
        )
        report_steps(noise)
        report_extrapolation(rows)
    growth = {"score": SCORED_ROWS / PEER_SCORED_ROWS, "step": BATCH / PEER_BATCH}
    ratios = {}
    for case, factor in growth.items():
        theirs, taken = factor * seconds[f"peer {case}"], seconds[f"our {case}"]
        say(f"aer_{case}: {1000 * taken:.2f} ms; qiskit.aer {theirs:.1f} s, scaled from fewer rows")
        ratios[f"aer_{case}"] = theirs / taken
    return ratios


def check_agreement(peer, noise, weights, rows, labels):
    """The peer always samples, so it gets many shots, and has to land within their error."""
    ours, ideal = (
        paper_network("qfnn", BackendChoice(backend="aer", noise=channel))
        for channel in (noise, None)
    )
    error, few = 5 * 0.5 / CHECK_SHOTS**0.5, rows[:PEER_SCORED_ROWS]
    scores = ours.scores(weights, few)
    if abs(scores - ideal.scores(weights, few)).max() < 4 * error:
        raise AssertionError("the noise is too weak for this check to see")
    np.testing.assert_allclose(peer.scores(weights, few), scores, rtol=0, atol=error)
    batch = weights, rows[:1], labels[:1]
    _, gradient = ours.loss_and_gradient(*batch, np.ones(1), None)
    np.testing.assert_allclose(peer.gradient(*batch), gradient, rtol=0, atol=error)


def report_steps(noise):
    """What a training step of each paper preset costs on each way to simulate noise."""
    choices = [
        BackendChoice(noise=noise),
        BackendChoice(backend="aer", noise=noise),
        BackendChoice(backend="aer", noise="FakeFez"),
    ]
    rng = np.random.default_rng(0)
    for model in HYPERPARAMETERS:
        steppers = {}
        for choice in choices:
            network = paper_network(model, choice)
            weights = rng.uniform(0, 1, network.blocks.size)
            rows = rng.normal(size=(BATCH, network.program.circuit.input_count))
            steppers[str(choice)] = our_stepper(network, weights, rows, np.zeros(BATCH), 0.001)
        for name, seconds in best_seconds(steppers, turns=3).items():
            say(f"{model} step, {name}: {1000 * seconds:.2f} ms")


def report_extrapolation(rows):
    """The mean error of QFNN's four readouts, over ten sets of random weights."""
    circuit = qfnn_circuit()
    weights = np.random.default_rng(0).uniform(-np.pi, np.pi, (10, circuit.weight_count))

    def values(**choice):
        program = make_backend(BackendChoice(**choice)).compile(circuit)
        return np.array([program.run(angles, rows) for angles in weights])

    exact = values()
    for choice in (
        {"noise": "depolarizing:0.01"},
        {"noise": "depolarizing:0.01", "noise_after": "every"},
        {"noise": "depolarizing:0.01", "shots": SHOTS},
        {"noise": "FakeFez"},
    ):
        plain, mitigated = (
            abs(values(backend="aer", zne=zne, **choice) - exact).mean() for zne in (False, True)
        )
        say(f"mean error of Z, {choice}: {plain:.4f}, and {mitigated:.4f} with ZNE")
