"""node2vec, from "node2vec: Scalable Feature Learning for Networks": biased walks and skip-gram."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel
from qfraud.core.seeds import stream
from qfraud.data.graph import TransferGraph
from qfraud.features.derivations import Batch
from qfraud.federation.progress import Progress
from qfraud.model_api.network import Blocks
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.models.qtgnn.engine import Convolution
from qfraud.models.qtgnn.network import QtgnnNetwork

DIMENSIONS = 16
_WALKS, _LENGTH, _WINDOW, _NEGATIVES = 5, 20, 3, 3
_RETURN, _IN_OUT = 1.0, 2.0  # p and q: the walks stay close, as rings do
_RATE = 0.05


def node2vec(graph: TransferGraph, seed: int) -> Floats:
    """A standardised vector for each account. Directions, amounts and labels are not used."""
    rng, count = stream(seed, "node2vec"), graph.accounts
    ends = np.stack([graph.sources, graph.targets])[:, graph.sources != graph.targets]
    ends = np.hstack([ends, ends[::-1]])
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count)).tocsr()
    starts, others = links.indptr.astype(np.int64), links.indices.astype(np.int64)
    degrees = np.diff(starts)
    vectors = rng.uniform(-0.5, 0.5, (count, DIMENSIONS)) / DIMENSIONS
    if degrees.any():
        chances = degrees**0.75 / (degrees**0.75).sum()
        origins = rng.permutation(np.flatnonzero(degrees).repeat(_WALKS))
        negatives = rng.choice(count, 16 * count, p=chances)
        _learn(vectors, starts, others, origins, negatives, int(rng.integers(2**31)))
    vectors -= vectors.mean(axis=0)
    return vectors / float(vectors.std() or 1)


@kernel
def _next_account(starts: Integers, others: Integers, last: int, here: int) -> int:
    """Drawn by rejection, with the weights 1/p to go back, 1 to stay beside `last`, else 1/q."""
    beside = others[starts[last] : starts[last + 1]]
    while True:
        drawn: int = others[np.random.randint(starts[here], starts[here + 1])]  # noqa: NPY002
        place = min(int(np.searchsorted(beside, drawn)), len(beside) - 1)
        weight = 1 / _RETURN if drawn == last else 1.0 if beside[place] == drawn else 1 / _IN_OUT
        if np.random.random() * max(1 / _RETURN, 1.0, 1 / _IN_OUT) < weight:  # noqa: NPY002
            return drawn


@kernel
def _learn(
    vectors: Floats,
    starts: Integers,
    others: Integers,
    origins: Integers,
    negatives: Integers,
    seed: int,
) -> None:
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, which numpy does not see)
    contexts, walk = np.zeros_like(vectors), np.empty(_LENGTH, np.int64)
    drawn = 0
    for number, origin in enumerate(origins):
        rate = _RATE * (1 - number / len(origins))
        walk[0] = origin
        for step in range(1, _LENGTH):
            walk[step] = _next_account(starts, others, walk[max(step - 2, 0)], walk[step - 1])
        for step, account in enumerate(walk):
            for near in range(max(step - _WINDOW, 0), min(step + _WINDOW + 1, _LENGTH)):
                for turn in range((1 + _NEGATIVES) * (near != step)):
                    drawn = (drawn + 1) % len(negatives)
                    other, product = negatives[drawn] if turn else walk[near], 0.0
                    for i in range(DIMENSIONS):
                        product += vectors[account, i] * contexts[other, i]
                    push = rate * ((turn == 0) - 1 / (1 + math.exp(-product)))
                    for i in range(DIMENSIONS):
                        context = contexts[other, i]
                        contexts[other, i] += push * vectors[account, i]
                        vectors[account, i] += push * context


class Node2vecNetwork(QtgnnNetwork):
    """Each qubit's amplitude is a trained, complex projection of its account's node2vec vector.

    Nothing else goes into the state: no pair amplitudes, and no features of accounts or edges.
    """

    def __init__(self, vectors: Floats, plan: Plan) -> None:
        spec = model_spec(plan.model)
        blocks = Blocks(spec.blocks(plan).shapes | {"node_projection": (DIMENSIONS + 1, 2)})
        super().__init__(plan, blocks, spec.circuit(plan), make_backend())
        self._vectors = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
        self._vectors = np.pad(self._vectors, ((0, 1), (0, 0)))  # for a spare qubit, which is -1
        self._added = plan.architecture.qubits * (DIMENSIONS + 1)

    @staticmethod
    def start(progress: Progress, seed: int) -> Progress:
        projection = stream(seed, "projection").normal(0, 0.1, (DIMENSIONS + 1, 2))
        projection[-1, 0] = 1
        return replace(progress, weights=np.append(progress.weights, projection))

    def prepare(self, batch: Batch) -> Floats:
        vectors = self._vectors[batch.arrays["members"]]
        return np.hstack([super().prepare(batch), vectors.reshape(len(vectors), self._added)])

    def split(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        return super().split(inputs[:, : -self._added])

    def convolution(self, block: Mapping[str, Tensor], inputs: Tensor) -> Convolution:
        work = super().convolution(block, inputs)
        vectors = inputs[:, -self._added :].reshape(len(inputs), -1, DIMENSIONS + 1)
        singles = torch.view_as_complex(vectors @ block["node_projection"])
        spare = work.start.shape[1] - 1 - singles.shape[1]
        state = torch.cat([torch.ones_like(singles[:, :1]), singles], 1)
        state = torch.nn.functional.pad(state / state.norm(dim=1, keepdim=True), (0, spare))
        return replace(work, start=state)
