"""The IBM role for QTGNN, where each subgraph has a circuit of its own."""

import numpy as np
import torch

from qfraud.backends import make_backend
from qfraud.backends.choice import BackendChoice
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.federation.inputs import Inputs
from qfraud.model_api.plan import Plan
from qfraud.models import model_spec
from qfraud.models.qtgnn.gate_engine import gate_list
from qfraud.models.qtgnn.network import QtgnnNetwork
from qfraud_client.device_work import DeviceWork


class GraphDeviceWork(DeviceWork):
    """A check runs one subgraph's gates, in `ibm_rows` of its measurements."""

    def __init__(self, plan: Plan, choice: BackendChoice) -> None:
        if choice.ibm_spsa:
            raise InputError(
                "ibm_spsa shifts a circuit's own weights, and qtgnn's circuits have none"
            )
        description = model_spec(plan.model)
        self._graph_network = QtgnnNetwork(plan, description.blocks(plan), make_backend())
        self._choice, self.circuit = choice, description.circuit(plan)

    def _sample(
        self, weights: Floats, rows: Inputs | None, rng: np.random.Generator
    ) -> tuple[Circuit, Floats, Floats]:
        network, count = self._graph_network, self._choice.ibm_rows
        if rows is None:
            angles = rng.uniform(-np.pi, np.pi, self.circuit.weight_count)
            return self.circuit, angles, self._probes(rng)
        subgraph = torch.tensor(rows[rng.integers(len(rows), size=1)])
        work = network.convolution(network.tensors(torch.tensor(weights)), subgraph)
        gates = gate_list(work, 0, rng)
        inputs = rng.permutation(gates.measurements())[:count]
        return gates.circuit(measured=True), gates.angles.numpy(), inputs
