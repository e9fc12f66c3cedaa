"""Circuits as plain gate lists. Every backend runs the same lists."""

from typing import Any

from qfraud.circuits.gates import Angle, Circuit, Gate, Readout, feature, fixed, weight

__all__ = ["Angle", "Circuit", "Gate", "Readout", "feature", "fixed", "weight"]


def __getattr__(name: str) -> Any:
    """A model's package offers its circuits here through the entry point `qfraud.circuits`."""
    if name.endswith("_circuit"):
        from importlib.metadata import entry_points

        for point in entry_points(group="qfraud.circuits", name=name):
            return point.load()
    raise AttributeError(f"module 'qfraud.circuits' has no attribute {name!r}")
