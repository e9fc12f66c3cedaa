"""The studies. Each is a function from a `Study` to its `Findings`, and a `StudyEntry`.

A subpackage named after a model holds all that is specific to it. Its `__init__.py` declares
`STUDIES` and `CONTENDERS`, and imports nothing heavy, because `--help` reads it. So they name their
functions as "module:name", relative to this package.
"""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules, resolve_name
from typing import Any, NamedTuple

from qfraud.model_api.registry import default_model


class StudyEntry(NamedTuple):
    function: str
    summary: str
    fixed: Mapping[str, Any] = {}  # settings that the user cannot change
    defaults: Mapping[str, Any] = {}  # settings that the user can change


class ExtraContenders(NamedTuple):
    """What a model's subpackage adds to the study `baselines` and to `qfraud demo`."""

    twin: str | None = None  # (trial, start) -> the model's classical twin
    guests: str | None = None  # (trial) -> contenders to add, whichever model is studied
    pooled: str | None = None  # (trial, pool) -> contenders that see this model's rows in one place
    demo: Mapping[str, tuple[str, str]] = {}  # JSON key: (title, (shards, settings) -> metrics)


def resolve(function: str) -> Any:
    return resolve_name(f"{__name__}.{function}")


def model_packages() -> dict[str, Any]:
    """By the model's name, in alphabetical order."""
    names = sorted(module.name for module in iter_modules(__path__) if module.ispkg)
    return {name: import_module(f"{__name__}.{name}") for name in names}


def extra_contenders(model: str) -> ExtraContenders:
    return getattr(model_packages().get(model), "CONTENDERS", ExtraContenders())


def all_studies() -> dict[str, StudyEntry]:
    """In the order of `--help`, where the default model comes before the others."""
    summary = "the federation beside banks alone, its twins and classical detectors"
    defaults = {"tries": 2, "rows": 60_000, "fraud_loss": 100, "alert_cost": 2}
    studies = {"baselines": StudyEntry("baselines:run", summary, {"preset": "default"}, defaults)}
    packages = model_packages()
    for model in sorted(packages, key=lambda model: model != default_model()):
        studies |= packages[model].STUDIES
    return studies | {
        "poisoning": StudyEntry("poisoning:run", "each strategy against clients that lie"),
        "privacy": StudyEntry("privacy:run", "average precision against epsilon", {}, {"seeds": 5}),
    }
