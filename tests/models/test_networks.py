"""The hand-written layers and optimiser, against torch with PennyLane's default.qubit."""

import numpy as np
import pytest
import torch

from qfraud.backends import make_backend
from qfraud.features.derivations import Batch
from qfraud.features.encoder import Encoder
from qfraud.federation.trainer import Trainer
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.models.qfnn.piecewise_linear import PiecewiseLinear
from tests.support.random_circuits import on_default_qubit
from tests.support.tables import statistics_of, transactions


def built(many_frauds=False, **settings):
    table = transactions()
    if many_frauds:
        table = table[["V2", "Class"]].assign(
            Rare=table.V1.where(table.V3 > 0.5),
            Channel=np.where(table.V3 > 1, table.Channel, "pos"),
        )
    statistics, rows = statistics_of(table, **settings)
    statistics.frauds *= 100 if many_frauds else 1
    spec = model_spec(settings.get("model", "qfnn"))
    plan = spec.plan(TrainingSettings(**settings), statistics)
    network = spec.network(plan, make_backend())
    weights = np.random.default_rng(1).normal(0, 0.4, network.blocks.size)
    return (
        network,
        weights,
        Encoder(plan.features)(rows.frame[:50]),
        rows.labels[:50].astype(float),
    )


def piecewise_columns(feature, values):
    """A dense column for each of the feature's slots."""
    if feature.kind == "level":
        levels = np.arange(len(feature.table) + 1)
        return ((values[:, None] == levels) & ~((levels == 1) & feature.sparse)).astype(float)
    knots = np.array(feature.knots)
    centre = np.argmin(abs(knots))
    columns = np.zeros((len(values), len(knots) + 1))
    for place, knot in enumerate(knots):
        if place != centre:
            inner = knots[place + (1 if place < centre else -1)]
            columns[:, place] = np.nan_to_num(np.clip((values - inner) / (knot - inner), 0, 1))
    if feature.sparse:
        columns[:, centre] = ~np.isnan(values)
    else:
        columns[:, -1] = np.isnan(values)
    return columns


def torch_logits(network, weights, values, rng=None):
    shapes = network.blocks.shapes
    pieces = weights.split([int(np.prod(shape)) for shape in shapes.values()])
    block = {name: piece.reshape(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}

    def dropout(shape, rate):
        if rng is None or "mix" not in block:
            return np.ones(shape)
        return (rng.random(shape, np.float32) >= rate) / (1 - rate)

    pairs = zip(network.plan.features, values.T, strict=True)
    dense = np.hstack([piecewise_columns(feature, column) for feature, column in pairs])
    angles = torch.tensor(dense) @ block["ramps"][1:] + block["ramp_bias"]
    if "mix" in block:
        hidden = torch.nn.functional.leaky_relu(angles, network.plan.architecture.hidden_slope)
        hidden = hidden * torch.tensor(dropout(angles.shape, network.plan.architecture.dropout))
        angles = hidden @ block["mix"] + block["mix_bias"]
    readouts = on_default_qubit(network.program.circuit)(block["circuit"], angles)
    return readouts @ block["readout"] + block["readout_bias"]


def torch_losses(network, weights, values, labels, rng):
    labels = torch.tensor(labels)
    if (network.plan.model, network.plan.preset) == ("qfnn", "default"):
        logits = torch_logits(network, weights, values, rng)
        return torch.nn.functional.binary_cross_entropy_with_logits(
            logits, labels, reduction="none"
        )
    inputs = torch.tensor(network.prepare(Batch(values)))
    readout = on_default_qubit(network.program.circuit)(weights, inputs)[:, 0]
    return 1 - readout if network.plan.model == "qae" else ((1 - readout) / 2 - labels) ** 2


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden_units": 6, "qubits": 3, "layers": 2},
        {"hidden_units": 2, "qubits": 2, "many_frauds": True},
        {"preset": "paper"},
        {"model": "qae", "qubits": 3, "trash_qubits": 2, "layers": 1},
        {"model": "qae", "preset": "paper", "layers": 2},
    ],
    ids=str,
)
def test_three_steps_agree_with_torch_and_its_adamw(settings):
    network, weights, values, labels = built(**settings)
    row_weights = np.random.default_rng(2).dirichlet(np.ones(len(labels)))
    tensors = [torch.tensor([weight], requires_grad=True) for weight in weights]
    decay, epsilon = (
        network.plan.hyperparameters.weight_decay,
        network.plan.hyperparameters.adam_epsilon,
    )
    optimiser = torch.optim.AdamW(
        {"params": [tensor], "lr": 0.01 * rate, "weight_decay": decay * factor, "eps": epsilon}
        for tensor, rate, factor in zip(tensors, *network.multipliers(), strict=True)
    )
    trainer, inputs = Trainer(network), network.prepare(Batch(values))
    for seed in range(3):
        optimiser.zero_grad()
        losses = torch_losses(
            network, torch.cat(tensors), values, labels, np.random.default_rng(seed)
        )
        expected = losses @ torch.tensor(row_weights)
        expected.backward()
        _, gradient = network.loss_and_gradient(
            weights, inputs, labels, row_weights, np.random.default_rng(seed)
        )
        np.testing.assert_allclose(gradient, [tensor.grad.item() for tensor in tensors], atol=1e-7)
        optimiser.step()
        loss = trainer.step(weights, inputs, labels, row_weights, 0.01, np.random.default_rng(seed))
        assert loss == pytest.approx(expected.item(), abs=1e-7)
        np.testing.assert_allclose(weights, torch.cat(tensors).detach(), atol=1e-7)


@pytest.mark.parametrize("many_frauds", [False, True])
@pytest.mark.parametrize("hidden_units", [0, 6])
def test_scores_agree_with_torch(hidden_units, many_frauds):
    network, weights, values, _ = built(many_frauds, hidden_units=hidden_units)
    logits = (
        torch_logits(network, torch.tensor(weights), values)
        + network.plan.hyperparameters.logit_offset
    )
    np.testing.assert_allclose(
        network.scores(weights, network.prepare(Batch(values))), logits.sigmoid(), atol=1e-10
    )


def test_the_length_of_a_rows_gradient_counts_sparse_features():
    """Differential privacy clips by it, and may go on from a model that has them."""
    network, _, values, _ = built(many_frauds=True, hidden_units=0)
    features, encoding = network.plan.features, PiecewiseLinear(network.plan.features)
    assert {feature.kind for feature in features if feature.sparse} == {"number", "level"}
    dense = np.hstack([piecewise_columns(*pair) for pair in zip(features, values.T, strict=True)])
    np.testing.assert_allclose(
        encoding.lengths(encoding.positions(values)), np.linalg.norm(dense, axis=1)
    )
