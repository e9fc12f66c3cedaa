"""Stage 5: what is behind one score.

Through the circuit, an effect is a gradient of the score's log-odds times its input: to first
order, how far the log-odds would fall without that input. A positive effect speaks for fraud.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import torch

from qfraud.core.arrays import Flags, Floats, Integers, chunks
from qfraud.data.graph_reader import Books
from qfraud.features.encoder import Encoder
from qfraud.inference.explanation import (
    ExplainedColumns,
    Explanation,
    cell_text,
    effect_table,
    ranked,
)
from qfraud.inference.shapley import Shapley
from qfraud.model_api.model_file import Model
from qfraud.models.qtgnn import charts
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.embedding import LINKED
from qfraud.models.qtgnn.information import fidelity_distances
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud.models.qtgnn.spec import LANDSCAPE_DEPTH, SCALES
from qfraud.models.qtgnn.topology import euler_curve
from qfraud.report.document import Section, Table

KERNEL_LEVEL = 0.05  # δ of Eq. 18: three times a normal row's mean squared distance
_MOST_JUDGED = 500  # of a subgraph's transfers, the latest
_TILE_ROWS = 32
_HEAD_EVALUATIONS = 128
_READ_BY_THE_HEAD = ("phi", "landscapes", "wasserstein")


@dataclass(frozen=True)
class GraphExplanation(Explanation):
    anomaly_score: float  # Eq. 23
    kernel: float  # Eq. 19
    abnormal: bool  # the kernel test's verdict
    entropy: float
    correlation_entropy: float
    wasserstein: float
    accounts: pd.DataFrame  # account, qubit, x, y, z, standing, effect
    transfers: pd.DataFrame  # row, source, target, amount, time, effect
    distances: Floats  # Eq. 11, between the accounts in the order of their qubits
    landscape: pd.DataFrame  # dimension, depth, scale, value, slope, effect
    diagram: pd.DataFrame  # dimension, birth, death
    curves: pd.DataFrame  # scale, betti_0, …, euler

    @property
    def method(self) -> str:
        return (
            "Effects are in log-odds. A column's is its Shapley value, against its usual value. "
            "An account's or a transfer's is a gradient through the circuit times its "
            "input; what a transfer adds to the totals is under the columns."
        )

    def tables(self) -> dict[str, Table]:
        return super().tables() | {
            "Accounts": effect_table(self.accounts, ["account", "standing"]),
            "Transfers": effect_table(self.transfers, ["source", "target", "row", "amount"]),
        }

    def sections(self) -> list[Section]:
        return charts.sections(self)


class _Effects:
    """Of a batch of units: by column, by pair of qubits, by qubit, and by term of a landscape."""

    def __init__(self, network: QtgnnNetwork, model: Model, books: Books, units: Integers) -> None:
        self.frame, self.columns = books.rows(units).frame, ExplainedColumns(network.plan)
        self._network, self._block = network, network.tensors(torch.tensor(model.weights))
        self._values = values = Encoder(network.plan.features)(self.frame)
        self.subgraphs = subgraphs = network.sampler(books.graph)(units)
        with torch.enable_grad():
            inputs = torch.tensor(network.joined(values, subgraphs.nodes, subgraphs.edges))
            self.reading = network.read(self._block, inputs.requires_grad_())
            found, log_odds = self.reading.signature, network.log_odds(self.reading)
            sources = [inputs, found.landscapes] if found.diagrams else [inputs]
            slopes = torch.autograd.grad(log_odds.sum(), sources, materialize_grads=True)
        _, nodes, edges, _ = network.split((slopes[0] * inputs.detach()).nan_to_num())
        qubits = np.arange(nodes.shape[1])
        ends = (subspace(len(qubits)).pairs[..., None] == qubits).any(axis=1)
        self.scores = log_odds.sigmoid().detach().numpy()
        self.by_pair = edges.sum(2).numpy()
        self.by_qubit = nodes.sum(2).numpy() + self.by_pair @ ends / 2
        self.landscape_slopes = slopes[1].numpy() if found.diagrams else np.zeros(1)

    def by_column(self) -> Floats:
        """Shapley values, as the head's ramps are flat in places and very steep in others."""
        network, found = self._network, self.reading.signature

        def log_odds(values: Floats, sources: Integers) -> Floats:
            parts = {name: getattr(found, name)[sources] for name in _READ_BY_THE_HEAD}
            reading = network.head(self._block, replace(found, **parts), torch.from_numpy(values))
            return network.log_odds(reading).numpy()

        shapley = Shapley(self.columns.owners, self.columns.reference, _HEAD_EVALUATIONS)
        with torch.no_grad():
            return shapley(log_odds, self._values)


def reasons(
    network: QtgnnNetwork, model: Model, books: Books, units: Integers, count: int
) -> list[list[str]]:
    """For each unit, the columns and the accounts that speak most for fraud."""

    def of_some(effects: _Effects) -> list[list[str]]:
        members = effects.subgraphs.members

        def name(row: int, qubit: int) -> str:
            return f"the links of {cell_text(books.names[members[row, qubit]])}"

        by_cause = np.hstack([effects.by_column(), effects.by_qubit * (members >= 0)])
        return effects.columns.reasons(effects.frame, by_cause, count, name)

    batches = (_Effects(network, model, books, units[t]) for t in chunks(len(units), _TILE_ROWS))
    return [own for effects in batches for own in of_some(effects)]


def explain(
    network: QtgnnNetwork, model: Model, books: Books, unit: int, row: str
) -> GraphExplanation:
    effects = _Effects(network, model, books, np.array([unit]))
    subgraph, reading, found = effects.subgraphs, effects.reading, effects.reading.signature
    members = subgraph.members[0]
    live, linked = np.flatnonzero(members >= 0), subgraph.edges[0, :, LINKED] > 0
    transfers = _transfers(network, books, unit, members, linked, effects.by_pair[0])
    bloch = found.bloch.detach()

    accounts = pd.DataFrame(bloch[0].numpy()[live], columns=["x", "y", "z"])
    accounts.insert(0, "account", books.names[members[live]])
    accounts.insert(1, "qubit", live)
    accounts["standing"] = _standings(network, model, books, unit, members[live], transfers)
    distances, pairs = np.zeros((len(members),) * 2), subspace(len(members)).pairs
    distances[*pairs.T] = fidelity_distances(bloch, network.graph.fidelity_weight)[0].numpy()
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
    landscape["effect"] = landscape["value"] * effects.landscape_slopes.ravel()
    curves = {f"betti_{k}": curve.numpy() for k, curve in enumerate(found.betti[0])}
    score, kernel = effects.scores.item(), reading.kernel.item()
    return GraphExplanation(
        row=row,
        score=score,
        threshold=model.card.threshold,
        alert=score >= model.card.threshold,
        anomaly_score=reading.anomaly.item(),
        kernel=kernel,
        abnormal=kernel < KERNEL_LEVEL,
        entropy=found.entropy.item(),
        correlation_entropy=found.correlation.item(),
        wasserstein=found.wasserstein.item(),
        accounts=ranked(accounts.assign(effect=effects.by_qubit[0, live])),
        transfers=ranked(transfers),
        distances=(distances + distances.T)[np.ix_(live, live)],
        columns=effects.columns.table(effects.frame.iloc[0], effects.by_column()[0]),
        landscape=ranked(landscape),
        diagram=pd.DataFrame(points, columns=["dimension", "birth", "death"]),
        curves=pd.DataFrame({"scale": SCALES, **curves, "euler": euler_curve(found.betti)[0]}),
    )


def _standings(
    network: QtgnnNetwork,
    model: Model,
    books: Books,
    unit: int,
    accounts: Integers,
    transfers: pd.DataFrame,
) -> list[str]:
    """By each account's own score, or else by the worst of its transfers in the subgraph."""
    graph, threshold = books.graph, model.card.threshold
    if graph.scores_transfers:
        units = np.union1d(transfers.row.to_numpy()[-_MOST_JUDGED:] - 1, [unit])
        parties = np.stack([graph.sources[units], graph.targets[units]], axis=1)
    else:
        units = accounts[accounts < len(books.cells)]
        parties = units[:, None]
    levels = np.empty(len(units), np.int64)
    for some in chunks(len(units), _TILE_ROWS):
        judged = _Effects(network, model, books, units[some])
        odd = (judged.scores >= threshold / 2) | (judged.reading.kernel < KERNEL_LEVEL).numpy()
        levels[some] = np.where(judged.scores >= threshold, 3, 1 + odd)
    words = "unscored", "normal", "suspicious", "fraudulent"
    return [words[levels[(parties == own).any(axis=1)].max(initial=0)] for own in accounts]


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
