"""Circuits as plain gate lists. Every backend runs the same lists."""

from qfraud.circuits.gates import Angle, Circuit, Gate, Readout, feature, fixed, weight
from qfraud.models.qae.circuit import qae_circuit, qae_swap_test_circuit
from qfraud.models.qfnn.circuit import qfnn_circuit

__all__ = [
    "Angle",
    "Circuit",
    "Gate",
    "Readout",
    "feature",
    "fixed",
    "qae_circuit",
    "qae_swap_test_circuit",
    "qfnn_circuit",
    "weight",
]
