"""QTGNN's network with a part exchanged, where no setting does that."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from qfraud.backends import make_backend
from qfraud.core.arrays import Floats, Integers
from qfraud.core.seeds import stream
from qfraud.data.graph import TransferGraph
from qfraud.federation.progress import Progress
from qfraud.model_api.network import Blocks
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.models.qtgnn.engine import Convolution
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud.models.qtgnn.signature import Signature
from qfraud_lab.studies.node2vec import DIMENSIONS


class Node2vecNetwork(QtgnnNetwork):
    """Each qubit's amplitude is a trained, complex projection of its account's node2vec vector.

    Nothing else goes into the state: no pair amplitudes, and no features of accounts or edges.
    """

    def __init__(self, vectors: Floats, plan: Plan) -> None:
        shapes = model_spec(plan.model).blocks(plan).shapes | {
            "node_projection": (DIMENSIONS + 1, 2)
        }
        super().__init__(plan, Blocks(shapes), make_backend())
        self._vectors = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
        self._vectors = np.pad(self._vectors, ((0, 1), (0, 0)))  # for a spare qubit, which is -1
        self._added = plan.recipe.qubits * (DIMENSIONS + 1)

    @staticmethod
    def start(progress: Progress, seed: int) -> Progress:
        projection = stream(seed, "projection").normal(0, 0.1, (DIMENSIONS + 1, 2))
        projection[-1, 0] = 1
        return replace(progress, weights=np.append(progress.weights, projection))

    def prepare_units(self, values: Floats, graph: TransferGraph | None, units: Integers) -> Floats:
        inputs = super().prepare_units(values, graph, units)
        assert graph is not None
        vectors = self._vectors[self.sampler(graph)(units).members]
        return np.hstack([inputs, vectors.reshape(len(units), self._added)])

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


class HeadAloneNetwork(QtgnnNetwork):
    """No circuit and no topology: the head sees the scored unit's own features, and zeros."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, model_spec(plan.model).blocks(plan), make_backend())

    def signature(self, block: Mapping[str, Tensor], inputs: Tensor) -> Signature:
        phi, landscapes = (
            inputs.new_zeros(len(inputs), block[name].shape[1])
            for name in ("normal_points", "normal_landscapes")
        )
        none = phi[:, 0]
        return Signature(phi, none, none, none, [], none, landscapes, none)
