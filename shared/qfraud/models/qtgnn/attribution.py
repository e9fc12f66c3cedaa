"""Stage 5: what is behind one score.

Through the circuit, an effect is a gradient of the score's log-odds times its input: to first
order, how far the log-odds would fall without that input. A positive effect speaks for fraud.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch

from qfraud.backends import make_backend
from qfraud.core.arrays import Flags, Floats, Integers, chunks
from qfraud.core.torch_threads import one_torch_thread
from qfraud.data.graph import TransferGraph
from qfraud.data.rows import Rows
from qfraud.features.pipeline import Pipeline, derive
from qfraud.inference.explanation import ExplainedColumns, cell_text, ranked
from qfraud.inference.shapley import Shapley
from qfraud.model_api.model_file import Model
from qfraud.model_api.spec import model_spec
from qfraud.models.qtgnn.architecture import LANDSCAPE_DEPTH, SCALES, subgraphs_of
from qfraud.models.qtgnn.basis import subspace
from qfraud.models.qtgnn.embedding import LINKED
from qfraud.models.qtgnn.explanation import GraphExplanation
from qfraud.models.qtgnn.information import fidelity_distances
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud.models.qtgnn.topology import euler_curve

KERNEL_LEVEL = 0.05  # δ of Eq. 18: three times a normal row's mean squared distance
_MOST_SCORED = 500  # of a subgraph's transfers, the latest
_CHUNK_ROWS = 32
_HEAD_EVALUATIONS = 128
_READ_BY_THE_HEAD = ("phi", "landscapes", "wasserstein")


class _Effects:
    """A batch's effects: by column, by pair of qubits, by qubit, and by term of a landscape."""

    def __init__(self, explainer: "GraphExplainer", rows: Rows) -> None:
        self._explainer, network = explainer, explainer.network
        rows = derive(rows, network.plan.derivations[:1])
        self.frame, self.batch = rows.frame, explainer.pipeline(rows)
        with torch.enable_grad():
            inputs = torch.tensor(network.prepare(self.batch))
            self.reading = network.read(explainer.block, inputs.requires_grad_())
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
        """Shapley values, as the classifier is flat in places and very steep in others."""
        explainer, found = self._explainer, self.reading.signature
        network, columns = explainer.network, explainer.columns

        def log_odds(values: Floats, sources: Integers) -> Floats:
            parts = {name: getattr(found, name)[sources] for name in _READ_BY_THE_HEAD}
            repeated = replace(found, **parts)
            reading = network.head(explainer.block, repeated, torch.from_numpy(values))
            return network.log_odds(reading).numpy()

        shapley = Shapley(columns.owners, columns.reference, _HEAD_EVALUATIONS)
        with torch.no_grad():
            return shapley(log_odds, self.batch.values)


class GraphExplainer:
    """QTGNN's `Explainer`: the effects of columns, and of the subgraph's accounts and transfers."""

    def __init__(self, model: Model) -> None:
        plan, self._threshold = model.card.plan, model.card.threshold
        network = model_spec(plan.model).network(plan, make_backend())
        assert isinstance(network, QtgnnNetwork)
        self.network, self.block = network, network.tensors(torch.tensor(model.weights))
        self.pipeline, self.columns = Pipeline(plan), ExplainedColumns(plan)

    @one_torch_thread()
    def reasons(self, rows: Rows, count: int) -> list[list[str]]:
        assert rows.graph is not None
        names = rows.graph.names

        def of_chunk(effects: _Effects) -> list[list[str]]:
            members = effects.batch.arrays["members"]

            def name(row: int, qubit: int) -> str:
                return f"the links of {cell_text(names[members[row, qubit]])}"

            by_cause = np.hstack([effects.by_column(), effects.by_qubit * (members >= 0)])
            return self.columns.reasons(effects.frame, by_cause, count, name)

        batches = (_Effects(self, rows.take(chunk)) for chunk in chunks(len(rows), _CHUNK_ROWS))
        return [causes for effects in batches for causes in of_chunk(effects)]

    @one_torch_thread()
    def explain(self, rows: Rows, place: int, row_id: str) -> GraphExplanation:
        effects = _Effects(self, rows.take(np.array([place])))
        network, graph = self.network, rows.graph
        reading, found = effects.reading, effects.reading.signature
        assert graph is not None
        members = effects.batch.arrays["members"][0]
        live, linked = np.flatnonzero(members >= 0), effects.batch.arrays["edges"][0, :, LINKED] > 0
        window = subgraphs_of(network.plan).window
        transfers = _transfers(graph, window, place, members, linked, effects.by_pair[0])
        bloch = found.bloch.detach()

        accounts = pd.DataFrame(bloch[0].numpy()[live], columns=["x", "y", "z"])
        accounts.insert(0, "account", graph.names[members[live]])
        accounts.insert(1, "qubit", live)
        accounts["standing"] = self._verdicts(rows, place, members[live], transfers)
        distances, pairs = np.zeros((len(members),) * 2), subspace(len(members)).pairs
        weight = network.architecture.fidelity_weight
        distances[*pairs.T] = fidelity_distances(bloch, weight)[0].numpy()
        points = [
            (dimension, birth, death)
            for dimension, diagram in enumerate(found.diagrams)
            for birth, death in diagram[0].tolist()
            if death > birth
        ]
        terms = product(range(len(found.diagrams)), range(1, LANDSCAPE_DEPTH + 1), SCALES)
        landscape = pd.DataFrame(terms, columns=["dimension", "depth", "scale"])
        landscape["value"] = found.landscapes.detach().numpy().ravel()
        landscape["slope"] = [
            _slope(points, d, x, value) for d, _, x, value in landscape.to_numpy()
        ]
        landscape["effect"] = landscape["value"] * effects.landscape_slopes.ravel()
        curves = {f"betti_{k}": curve.numpy() for k, curve in enumerate(found.betti[0])}
        score, kernel = effects.scores.item(), reading.kernel.item()
        return GraphExplanation(
            row=row_id,
            score=score,
            threshold=self._threshold,
            alert=score >= self._threshold,
            anomaly_score=reading.anomaly.item(),
            kernel=kernel,
            abnormal=kernel < KERNEL_LEVEL,
            entropy=found.entropy.item(),
            correlation_entropy=found.correlation.item(),
            wasserstein=found.wasserstein.item(),
            accounts=ranked(accounts.assign(effect=effects.by_qubit[0, live])),
            transfers=ranked(transfers),
            distances=(distances + distances.T)[np.ix_(live, live)],
            columns=self.columns.table(effects.frame.iloc[0], effects.by_column()[0]),
            landscape=ranked(landscape),
            diagram=pd.DataFrame(points, columns=["dimension", "birth", "death"]),
            curves=pd.DataFrame({"scale": SCALES, **curves, "euler": euler_curve(found.betti)[0]}),
        )

    def _verdicts(
        self, rows: Rows, place: int, accounts: Integers, transfers: pd.DataFrame
    ) -> list[str]:
        """By each account's score, or else by the worst of its transfers in the subgraph."""
        if (graph := rows.graph) and graph.scores_transfers:
            entities = np.union1d(transfers.row.to_numpy()[-_MOST_SCORED:] - 1, [place])
            parties = np.stack([graph.sources[entities], graph.targets[entities]], axis=1)
        else:
            entities = accounts[accounts < len(rows)]
            parties = entities[:, None]
        levels = np.empty(len(entities), np.int64)
        for chunk in chunks(len(entities), _CHUNK_ROWS):
            effects = _Effects(self, rows.take(entities[chunk]))
            abnormal = (effects.reading.kernel < KERNEL_LEVEL).numpy()
            odd = (effects.scores >= self._threshold / 2) | abnormal
            levels[chunk] = np.where(effects.scores >= self._threshold, 3, 1 + odd)
        words = "unscored", "normal", "suspicious", "fraudulent"
        return [words[levels[(parties == one).any(axis=1)].max(initial=0)] for one in accounts]


def _slope(points: list[tuple[int, float, float]], dimension: int, x: float, value: float) -> int:
    """Eq. 26: a landscape rises on the near side of its tent, and falls on the far side."""
    rises = any(k == dimension and x - birth == value for k, birth, _ in points)
    return 0 if value == 0 else 1 if rises else -1


def _transfers(
    graph: TransferGraph,
    window: float | None,
    entity: int,
    members: Integers,
    linked: Flags,
    by_pair: Floats,
) -> pd.DataFrame:
    """The transfers on the subgraph's edges. Those on one edge share its effect equally."""
    qubits = np.full(graph.accounts, -1)
    qubits[members[members >= 0]] = np.flatnonzero(members >= 0)
    after, until = graph.horizons(np.array([entity]), window)[1][0]
    low, high = np.sort([qubits[graph.sources], qubits[graph.targets]], axis=0)
    in_window = (graph.times > after) & (graph.times <= until)
    rows = np.flatnonzero((low >= 0) & (low < high) & in_window)
    pairs = subspace(len(members)).pair_numbers(low[rows], high[rows])
    rows, pairs = rows[linked[pairs]], pairs[linked[pairs]]
    return pd.DataFrame(
        {
            "row": rows + 1,
            "source": graph.names[graph.sources[rows]],
            "target": graph.names[graph.targets[rows]],
            "amount": graph.amounts[rows],
            "time": graph.times[rows],
            "effect": by_pair[pairs] / np.bincount(pairs)[pairs],
        }
    )
