"""The hand-written layers and optimiser, against torch with PennyLane's default.qubit."""

import numpy as np
import pytest
import torch

from qfraud.backends import make_backend
from qfraud.data.extract import Extractor
from qfraud.models import describe
from qfraud.models.qfnn_network import FEATURE_DROPOUT, HIDDEN_DROPOUT
from qfraud.training.trainer import Trainer
from tests.random_circuits import on_default_qubit
from tests.tables import transactions
from tests.test_survey import surveyed


def built(**settings):
    survey, rows = surveyed(transactions(), **settings)
    description = describe(settings.get("model", "qfnn"))
    plan = description.plan(survey._briefing.settings, survey)
    network = description.network(plan, make_backend())
    weights = np.random.default_rng(1).normal(0, 0.4, network.blocks.size)
    return (
        network,
        weights,
        Extractor(plan.features)(rows.frame[:50]),
        rows.labels[:50].astype(float),
    )


def ramp_columns(feature, values):
    """A dense column for each of the feature's slots."""
    if feature.kind == "level":
        return (values[:, None] == np.arange(len(feature.table) + 1)).astype(float)
    knots = np.array(feature.knots)
    centre = np.argmin(abs(knots))
    columns = np.zeros((len(values), len(knots) + 1))
    for place, knot in enumerate(knots):
        if place != centre:
            inner = knots[place + (1 if place < centre else -1)]
            columns[:, place] = np.nan_to_num(np.clip((values - inner) / (knot - inner), 0, 1))
    columns[:, -1] = np.isnan(values)
    return columns


def torch_logits(network, weights, values, rng=None):
    shapes = network.blocks.shapes
    parts = weights.split([int(np.prod(shape)) for shape in shapes.values()])
    block = {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    def dropout(shape, share):
        if rng is None or "mix" not in block:
            return np.ones(shape)
        return (rng.random(shape, np.float32) >= share) / (1 - share)

    triples = zip(
        network.plan.features, values.T, dropout(values.shape, FEATURE_DROPOUT).T, strict=True
    )
    dense = np.hstack([ramp_columns(f, column) * kept[:, None] for f, column, kept in triples])
    angles = torch.tensor(dense) @ block["ramps"][1:] + block["ramp_bias"]
    if "mix" in block:
        hidden = angles.relu() * torch.tensor(dropout(angles.shape, HIDDEN_DROPOUT))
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
    inputs = torch.tensor(network.prepare(values))
    readout = on_default_qubit(network.program.circuit)(weights, inputs)[:, 0]
    return 1 - readout if network.plan.model == "qae" else ((1 - readout) / 2 - labels) ** 2


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden_units": 6, "qubits": 3, "layers": 2},
        {"preset": "paper"},
        {"model": "qae", "qubits": 3, "trash_qubits": 2, "layers": 1},
        {"model": "qae", "preset": "paper", "layers": 2},
    ],
    ids=str,
)
def test_three_steps_agree_with_torch_and_its_adamw(settings):
    network, weights, values, labels = built(**settings)
    shares = np.random.default_rng(2).dirichlet(np.ones(len(labels)))
    tensors = [torch.tensor([weight], requires_grad=True) for weight in weights]
    decay = network.plan.recipe.weight_decay
    optimiser = torch.optim.AdamW(
        {"params": [tensor], "lr": 0.01 * rate, "weight_decay": decay * factor}
        for tensor, rate, factor in zip(tensors, *network.pace(), strict=True)
    )
    trainer, inputs = Trainer(network), network.prepare(values)
    for seed in range(3):
        optimiser.zero_grad()
        losses = torch_losses(
            network, torch.cat(tensors), values, labels, np.random.default_rng(seed)
        )
        expected = losses @ torch.tensor(shares)
        expected.backward()
        _, gradient = network.loss_and_gradient(
            weights, inputs, labels, shares, np.random.default_rng(seed)
        )
        np.testing.assert_allclose(gradient, [tensor.grad.item() for tensor in tensors], atol=1e-7)
        optimiser.step()
        loss = trainer.step(weights, inputs, labels, shares, 0.01, np.random.default_rng(seed))
        assert loss == pytest.approx(expected.item(), abs=1e-7)
        np.testing.assert_allclose(weights, torch.cat(tensors).detach(), atol=1e-7)


@pytest.mark.parametrize("hidden_units", [0, 6])
def test_scores_agree_with_torch(hidden_units):
    network, weights, values, _ = built(hidden_units=hidden_units)
    logits = torch_logits(network, torch.tensor(weights), values) + network.plan.recipe.logit_offset
    np.testing.assert_allclose(
        network.scores(weights, network.prepare(values)), logits.sigmoid(), atol=1e-10
    )
