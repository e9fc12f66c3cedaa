"""The model file: safetensors, with one JSON card as its metadata. Loading one runs no code."""

import json
import platform
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.files import write_atomically
from qfraud.core.options import Options
from qfraud.model_api.format_1 import upgraded_plan
from qfraud.model_api.plan import Plan
from qfraud.model_api.registry import load_model
from qfraud.model_api.spec import model_spec

MODEL_FILE_NAME = "model.qfraud"
FORMAT_VERSION = 2
_CARD_KEY = "qfraud"
_LIBRARIES = {
    *("qfraud", "flwr", "numpy", "numba", "pandas", "pyarrow"),
    *("pennylane", "pennylane-lightning", "qiskit", "qiskit-aer"),
}


class ModelCard(Options):
    format_version: int = FORMAT_VERSION
    plan: Plan
    threshold: float = Field(ge=0, le=1)
    best_round: int
    settings: dict[str, Any]  # a record of the run, the seed among it
    versions: dict[str, str]


@dataclass(frozen=True)
class Model:
    card: ModelCard
    weights: Floats

    def changed(self, **fields: Any) -> Self:
        """With other fields on its card."""
        return replace(self, card=self.card.changed(**fields))

    def to_bytes(self) -> bytes:
        blocks = model_spec(self.card.plan.model).blocks(self.card.plan).split(self.weights)
        return safetensors.numpy.save(blocks, {_CARD_KEY: self.card.model_dump_json()})

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())


def model_path(path: Path) -> Path:
    """A run's folder stands for the model in it."""
    return path / MODEL_FILE_NAME if path.is_dir() else path


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            card = _read_card(path, (file.metadata() or {})[_CARD_KEY])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, AttributeError, json.JSONDecodeError):
        raise InputError(f"{path} is cut off, damaged, or not a qfraud model file") from None
    blocks = model_spec(card.plan.model).blocks(card.plan)
    if {name: array.shape for name, array in arrays.items()} != blocks.shapes:
        raise InputError(f"the model file {path} is damaged: its weights do not fit its card")
    weights = blocks.join(arrays).astype(np.float64)
    if not np.isfinite(weights).all():
        raise InputError(f"the model file {path} is damaged: its weights are not finite")
    return Model(card, weights)


def _read_card(path: Path, text: str) -> ModelCard:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {fields['format_version']}, and this qfraud reads up to "
            f"{FORMAT_VERSION}; upgrade qfraud"
        )
    load_model(fields["plan"]["model"])  # so that one which is not installed is not called damaged
    if fields.pop("format_version") == 1:
        fields["plan"] = upgraded_plan(fields["plan"], fields["settings"])
    try:
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = "is damaged, or is of another version of its model"
        raise InputError(f"the model file {path} {cause}: {place}: {problem['msg']}") from None


@cache
def library_versions() -> dict[str, str]:
    """Those that are installed: a server has no simulator."""
    found = (
        package for name in sorted(_LIBRARIES) for package in metadata.distributions(name=name)
    )
    return {"python": platform.python_version()} | {p.name.lower(): p.version for p in found}
