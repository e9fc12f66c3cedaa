"""The JSON files in a client's folder."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from qfraud.core.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


def read_record(path: Path, kind: type[Record], remedy: str) -> Record:
    """Without the file, the record is empty. `remedy` says what to do about a damaged one."""
    try:
        return kind.model_validate_json(path.read_bytes()) if path.exists() else kind()
    except (OSError, ValueError):
        raise InputError(f"{path} is damaged, or has a newer format; {remedy}") from None
