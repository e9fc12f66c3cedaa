"""Backends: each runs any circuit, and differentiates it by its weights and its inputs."""

from typing import TYPE_CHECKING

from qfraud.backends.choice import BACKENDS, BackendChoice
from qfraud.registry import look_up

if TYPE_CHECKING:
    from qfraud.backends.program import Backend

__all__ = ["BACKENDS", "BackendChoice", "make_backend"]


def make_backend(choice: BackendChoice | str = "exact") -> "Backend":
    if isinstance(choice, str):
        choice = BackendChoice.parse({"backend": choice})
    backend: Backend = look_up(BACKENDS, choice.backend, "backend")(choice)
    return backend
