"""The model file: safetensors, with one JSON card as its metadata. Loading one runs no code."""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
from qfraud.statistics.profile import Profile

MODEL_FILE_NAME = "model.qfraud"
FORMAT_VERSION = 2
_CARD_KEY, _CHECKSUM_KEY = "qfraud", "checksum"
_BEFORE_REFIT = ":before_refit"  # a tensor beside those of the blocks
_LENGTH_BYTES = 8  # a safetensors file begins with the length of its header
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
    profile: Profile | None = None  # of the training rows; an older model has none


@dataclass(frozen=True)
class Model:
    card: ModelCard
    weights: Floats
    before_refit: Floats | None = None  # the weights that have seen no validation or test row

    def without_refit(self) -> "Model":
        return self if self.before_refit is None else Model(self.card, self.before_refit)

    def changed(self, **fields: Any) -> Self:
        """With other fields on its card."""
        return replace(self, card=self.card.changed(**fields))

    def to_bytes(self) -> bytes:
        blocks = model_spec(self.card.plan.model).blocks(self.card.plan).split(self.weights)
        if self.before_refit is not None:
            blocks[_BEFORE_REFIT] = self.before_refit
        return model_file_bytes(json.loads(self.card.model_dump_json()), blocks)

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())


def model_path(path: Path) -> Path:
    """A run's folder stands for the model in it."""
    return path / MODEL_FILE_NAME if path.is_dir() else path


def model_file_bytes(fields: Mapping[str, Any], arrays: Mapping[str, Floats]) -> bytes:
    """The checksum is part of the card, since safetensors writes several keys in no fixed order."""
    card = _compact({**fields, _CHECKSUM_KEY: _checksum(fields, arrays)})
    return safetensors.numpy.save(dict(arrays), {_CARD_KEY: card})


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    with _errors_named(path), safetensors.safe_open(path, "numpy"):  # before a large table is read
        content = path.read_bytes()
    return parse_model(content, path)


def parse_model(content: bytes, source: Path | str) -> Model:
    """Errors call the content by the name `source`."""
    with _errors_named(source):
        arrays = safetensors.numpy.load(content)
        header = content[_LENGTH_BYTES:][: int.from_bytes(content[:_LENGTH_BYTES], "little")]
        fields = json.loads(text := json.loads(header)["__metadata__"][_CARD_KEY])
        is_as_written = fields["format_version"] == 1 or text == _compact(fields)
        _check_version(source, fields["format_version"])
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError(f"the model file {source} is damaged: its weights are not finite")
        checksum = fields.pop(_CHECKSUM_KEY, None)
        is_checked = checksum or fields["format_version"] != 1
        if is_checked and not (is_as_written and checksum == _checksum(fields, arrays)):
            raise InputError(f"the model file {source} is damaged: its checksum does not match")
        card = _read_card(source, fields)
    blocks = model_spec(card.plan.model).blocks(card.plan)
    shapes = blocks.shapes | ({_BEFORE_REFIT: (blocks.size,)} if _BEFORE_REFIT in arrays else {})
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise InputError(f"the model file {source} is damaged: its weights do not fit its card")
    arrays = {name: array.astype(np.float64) for name, array in arrays.items()}
    return Model(card, blocks.join(arrays), arrays.get(_BEFORE_REFIT))


def _checksum(fields: Mapping[str, Any], arrays: Mapping[str, Floats]) -> str:
    hashed = hashlib.sha256(_compact(fields).encode())
    for name in sorted(arrays):
        hashed.update(name.encode() + arrays[name].astype("<f8").tobytes())
    return hashed.hexdigest()


def _compact(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, separators=(",", ":"))


@contextmanager
def _errors_named(source: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read the model file {source}: {error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, AttributeError, json.JSONDecodeError):
        raise InputError(f"{source} is cut off, damaged, or not a qfraud model file") from None


def _check_version(source: Path | str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has model format {version}, and this qfraud reads up to "
            f"{FORMAT_VERSION}; upgrade qfraud"
        )


def _read_card(source: Path | str, fields: dict[str, Any]) -> ModelCard:
    load_model(fields["plan"]["model"])  # so that one which is not installed is not called damaged
    if fields.pop("format_version") == 1:
        fields["plan"] = upgraded_plan(fields["plan"], fields["settings"])
    try:
        return ModelCard.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = "is damaged, or is of another version of its model"
        raise InputError(f"the model file {source} {cause}: {place}: {problem['msg']}") from None


@cache
def library_versions() -> dict[str, str]:
    """Those that are installed: a server has no simulator."""
    found = (
        package for name in sorted(_LIBRARIES) for package in metadata.distributions(name=name)
    )
    return {"python": platform.python_version()} | {p.name.lower(): p.version for p in found}
