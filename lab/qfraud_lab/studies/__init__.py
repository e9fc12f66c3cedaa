"""The studies. Each is one function from a `Study` to its `Findings`, and a line in STUDIES."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Entry(NamedTuple):
    function: str  # "module:name", within this package
    summary: str
    fixed: Mapping[str, Any] = {}  # settings that the user cannot change
    defaults: Mapping[str, Any] = {}  # and those that they can


_QFNN = {"model": "qfnn", "preset": "paper"}

STUDIES = {
    "qfnn-training": Entry(
        "qfnn_training:run", "QFNN-FFD's accuracy and loss by round", _QFNN, {"seeds": 10}
    ),
    "qfnn-noise": Entry(
        "qfnn_noise:run", "QFNN-FFD's accuracy under six channels", _QFNN, {"points": 11}
    ),
}
