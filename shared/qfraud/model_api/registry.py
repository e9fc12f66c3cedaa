"""Finding models through the entry point `qfraud.models`, the built-in ones too."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Literal

from qfraud.core.errors import InputError
from qfraud.core.failures import NoModelError

GROUP = "qfraud.models"


@cache
def _built_in() -> Any:
    """Quicker than a search of all installed packages, none of which can take these names."""
    return import_module("importlib.metadata").distribution("qfraud").entry_points


def _everywhere(**wanted: str) -> Any:
    """The import is late here and above, so that `qfraud --help` does not wait for it."""
    return import_module("importlib.metadata").entry_points(**wanted)


def model_names() -> list[str]:
    points = *_built_in().select(group=GROUP), *_everywhere(group=GROUP)
    return list(dict.fromkeys(point.name for point in points))


def default_model(data: Literal["table", "graph"] = "table") -> str:
    (default,) = _built_in().select(group="qfraud.default_models", name=data)
    return str(next(iter(_built_in().select(group=GROUP, value=default.value))).name)


@cache
def load_model(name: str) -> Any:
    """Its `ModelSpec`. Layers above this module get that typed, from `spec.model_spec`."""
    built_in = _built_in().select(group=GROUP, name=name)
    for point in built_in or _everywhere(group=GROUP, name=name):
        try:
            return point.load()()
        except Exception as error:
            raise InputError(
                f"the model {name!r} ({point.value}) cannot be loaded: {error!r}"
            ) from error
    raise NoModelError(
        f"the model {name!r} is not installed; install its package, or choose from "
        + ", ".join(model_names())
    )


@cache
def installed_models() -> dict[str, Any]:
    """All that can be loaded. A broken package must not stop those who use another model."""
    specs = {}
    for name in model_names():
        with suppress(InputError):
            specs[name] = load_model(name)
    return specs


def models_that(suits: Callable[[Any], object]) -> str:
    """The names of the models whose spec suits, for a message."""
    return " or ".join(name for name, spec in installed_models().items() if suits(spec))
