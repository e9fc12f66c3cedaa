"""Federated quantum fraud detection. Names load on first use, so that commands start quickly."""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from qfraud.core.errors import DriftError, HistoryError, InputError, QFraudError

if TYPE_CHECKING:
    from qfraud.backends.torch_layer import QuantumLayer as QuantumLayer
    from qfraud.circuits.qnode import to_qnode as to_qnode
    from qfraud.inference.detector import Detector as Detector
    from qfraud.inference.detector import load as load
    from qfraud.models.qae.estimator import QAEClassifier as QAEClassifier
    from qfraud.models.qfnn.estimator import QFNNClassifier as QFNNClassifier

# Flower reads these when it is imported, and would otherwise call home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

_HOMES = {
    "Detector": "inference.detector",
    "QAEClassifier": "models.qae.estimator",
    "QFNNClassifier": "models.qfnn.estimator",
    "QuantumLayer": "backends.torch_layer",
    "load": "inference.detector",
    "to_qnode": "circuits.qnode",
}
__all__ = ["DriftError", "HistoryError", "InputError", "QFraudError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qfraud' has no attribute {name!r}")
    return resolve_name(f"qfraud.{_HOMES[name]}:{name}")
