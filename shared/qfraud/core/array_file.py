"""A private file of named arrays and one JSON card: safetensors, so reading it runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from qfraud.core.errors import InputError
from qfraud.core.files import PRIVATE_MODE, write_atomically

Card = TypeVar("Card", bound=BaseModel)
Arrays = dict[str, NDArray[Any]]

_CARD_KEY = "qfraud"


def write_arrays(path: Path, card: BaseModel, arrays: Mapping[str, NDArray[Any]]) -> None:
    whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save(whole, {_CARD_KEY: card.model_dump_json()})
    write_atomically(path, content, PRIVATE_MODE)


def read_arrays(path: Path, kind: type[Card], remedy: str) -> tuple[Card, Arrays]:
    """`kind` has a `format_version`, whose default is the newest. `remedy` is for a bad file."""
    try:
        path.open("rb").close()  # safetensors would not say why it cannot
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads(file.metadata()[_CARD_KEY])
            if fields["format_version"] <= kind.model_fields["format_version"].default:
                names = file.keys()
                return kind.model_validate(fields), {name: file.get_tensor(name) for name in names}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is cut off or damaged; {remedy}") from None
    raise InputError(f"{path} has a newer format than this qfraud reads; upgrade it")
