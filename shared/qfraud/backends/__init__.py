"""Backends run any circuit, and give its gradients with respect to its weights and inputs."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from qfraud.backends.choice import BACKENDS, BackendChoice

if TYPE_CHECKING:
    from qfraud.backends.program import Backend

__all__ = ["BACKENDS", "BackendChoice", "make_backend"]

_ANY_DEVICE = "qfraud.backends.any_device:AnyDeviceBackend"


def make_backend(choice: BackendChoice | str = "exact") -> "Backend":
    """Build the backend that `choice` describes, with its shots, ZNE and pruning.

    A string is short for `BackendChoice(backend=name)`. The name is a key of `BACKENDS`, or a
    PennyLane device such as "default.mixed". An unknown name raises `InputError`.
    """
    from qfraud.backends.mitigation import ExtrapolatingBackend, PruningBackend
    from qfraud.backends.shots import SamplingBackend

    if isinstance(choice, str):
        choice = BackendChoice.parse({"backend": choice})
    backend: Backend = resolve_name(BACKENDS.get(choice.backend, _ANY_DEVICE))(choice)
    on_device = choice.backend == "ibm"
    if choice.shots and not on_device:
        backend = SamplingBackend(backend)
    if choice.zne and (choice.noise or on_device):
        backend = ExtrapolatingBackend(backend)
    return PruningBackend(backend) if choice.prune else backend
