"""Stage 5: what is behind one score.

An effect is a gradient of the score's log-odds times its input: to first order, how far the
log-odds would fall without that input. A positive effect speaks for fraud.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import torch

from qfraud.arrays import Flags, Floats, Integers
from qfraud.graph.books import Books
from qfraud.model_file import Model
from qfraud.models.qtgnn import LANDSCAPE_DEPTH, SCALES
from qfraud.qtgnn.basis import subspace
from qfraud.qtgnn.embedding import LINKED
from qfraud.qtgnn.network import QtgnnNetwork
from qfraud.qtgnn.topology import euler_curve

KERNEL_LEVEL = 0.05  # δ of Eq. 18: three times a normal row's mean squared distance


@dataclass(frozen=True)
class Explanation:
    """Each table with an `effect` has its largest first."""

    score: float
    alert: bool
    anomaly_score: float  # Eq. 23
    kernel: float  # Eq. 19
    abnormal: bool  # the kernel test's verdict
    entropy: float
    correlation_entropy: float
    wasserstein: float
    accounts: pd.DataFrame  # account, qubit, x, y, z, effect
    transfers: pd.DataFrame  # row, source, target, amount, time, effect
    columns: pd.DataFrame  # column, effect
    landscape: pd.DataFrame  # dimension, depth, scale, value, slope, effect
    diagram: pd.DataFrame  # dimension, birth, death
    curves: pd.DataFrame  # scale, betti_0, …, euler


def explain(
    network: QtgnnNetwork, model: Model, books: Books, unit: int, values: Floats
) -> Explanation:
    subgraph = network.sampler(books.graph)(np.array([unit]))
    with torch.enable_grad():
        inputs = torch.tensor(network.joined(values, subgraph.nodes, subgraph.edges))
        reading = network.read(
            network.tensors(torch.tensor(model.weights)), inputs.requires_grad_()
        )
        found, log_odds = reading.signature, network.log_odds(reading)
        sources = [inputs, found.landscapes] if found.diagrams else [inputs]
        slopes = torch.autograd.grad(log_odds.sum(), sources, materialize_grads=True)
    own, nodes, edges, _ = network.split((slopes[0] * inputs.detach()).nan_to_num())
    by_pair, members = edges[0].sum(1).numpy(), subgraph.members[0]
    pairs, live = subspace(len(members)).pairs, np.flatnonzero(members >= 0)
    by_qubit = nodes[0].sum(1).numpy() + np.bincount(pairs.ravel(), by_pair.repeat(2) / 2)

    accounts = pd.DataFrame(found.bloch[0].detach().numpy()[live], columns=["x", "y", "z"])
    accounts.insert(0, "account", books.names[members[live]])
    accounts.insert(1, "qubit", live)
    names = [feature.column for feature in network.plan.features]
    points = [
        (dimension, birth, death)
        for dimension, diagram in enumerate(found.diagrams)
        for birth, death in diagram[0].tolist()
        if death > birth
    ]
    terms = product(range(len(found.diagrams)), range(1, LANDSCAPE_DEPTH + 1), SCALES)
    landscape = pd.DataFrame(terms, columns=["dimension", "depth", "scale"])
    landscape["value"] = found.landscapes.detach().numpy().ravel()
    landscape["slope"] = [_slope(points, d, x, value) for d, _, x, value in landscape.to_numpy()]
    landscape["effect"] = landscape["value"] * (slopes[1].numpy().ravel() if found.diagrams else 0)
    curves = {f"betti_{k}": curve.numpy() for k, curve in enumerate(found.betti[0])}
    linked = subgraph.edges[0, :, LINKED] > 0
    score, kernel = log_odds.sigmoid().item(), reading.kernel.item()
    return Explanation(
        score=score,
        alert=score >= model.card.threshold,
        anomaly_score=reading.anomaly.item(),
        kernel=kernel,
        abnormal=kernel < KERNEL_LEVEL,
        entropy=found.entropy.item(),
        correlation_entropy=found.correlation.item(),
        wasserstein=found.wasserstein.item(),
        accounts=_ranked(accounts.assign(effect=by_qubit[live])),
        transfers=_ranked(_transfers(network, books, unit, members, linked, by_pair)),
        columns=_ranked(pd.DataFrame({"column": names, "effect": own[0].numpy()})),
        landscape=_ranked(landscape),
        diagram=pd.DataFrame(points, columns=["dimension", "birth", "death"]),
        curves=pd.DataFrame({"scale": SCALES, **curves, "euler": euler_curve(found.betti)[0]}),
    )


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def _slope(points: list[tuple[int, float, float]], dimension: int, x: float, value: float) -> int:
    """Eq. 26: a landscape rises on the near side of its tent, and falls on the far side."""
    rises = any(own == dimension and x - birth == value for own, birth, _ in points)
    return 0 if value == 0 else 1 if rises else -1


def _transfers(
    network: QtgnnNetwork,
    books: Books,
    unit: int,
    members: Integers,
    linked: Flags,
    by_pair: Floats,
) -> pd.DataFrame:
    """The transfers on the subgraph's edges. Those on one edge share its effect equally."""
    graph, qubits = books.graph, np.full(books.graph.accounts, -1)
    qubits[members[members >= 0]] = np.flatnonzero(members >= 0)
    after, until = graph.horizons(np.array([unit]), network.graph.window)[1][0]
    low, high = np.sort([qubits[graph.sources], qubits[graph.targets]], axis=0)
    rows = np.flatnonzero(
        (low >= 0) & (low < high) & (graph.times > after) & (graph.times <= until)
    )
    pairs = subspace(len(members)).pair_numbers(low[rows], high[rows])
    rows, pairs = rows[linked[pairs]], pairs[linked[pairs]]
    return pd.DataFrame(
        {
            "row": rows + 1,
            "source": books.names[graph.sources[rows]],
            "target": books.names[graph.targets[rows]],
            "amount": graph.amounts[rows],
            "time": graph.times[rows],
            "effect": by_pair[pairs] / np.bincount(pairs)[pairs],
        }
    )
