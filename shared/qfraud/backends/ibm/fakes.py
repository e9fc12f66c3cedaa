"""Qiskit's fake backends: a real device's layout and calibration, on a local simulator."""

from difflib import get_close_matches
from typing import Any

from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qfraud.core.errors import InputError


def fake_backend(name: str) -> Any:
    """Find a fake backend by name. Case, underscores and a final V2 make no difference."""
    kinds = {
        _spelling(title): kind
        for title, kind in vars(fake_provider).items()
        if isinstance(kind, type) and issubclass(kind, FakeBackendV2)
    }
    if _spelling(name) not in kinds:
        close = get_close_matches(_spelling(name), kinds, n=3, cutoff=0)
        nearest = ", ".join(kinds[key].__name__ for key in close)
        raise InputError(f"unknown fake device {name!r}; the nearest names are {nearest}")
    return kinds[_spelling(name)]()


def _spelling(name: str) -> str:
    return name.lower().replace("_", "").removesuffix("v2")
