"""Which run and which data a client's checkpoint and model came from."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from stat import S_ISREG
from typing import Literal

from pydantic import BaseModel

from qfraud.core.errors import InputError
from qfraud.data.settings import ColumnSettings, HistorySettings
from qfraud_client.records import read_record

ORIGIN_FILE_NAME = "model-origin.json"


class Origin(BaseModel):
    """Either is None if it is not known, as in a folder from before it was recorded."""

    format_version: Literal[1] = 1
    run: str | None = None
    data: str | None = None


def model_origin(folder: Path) -> Origin:
    return read_record(folder / ORIGIN_FILE_NAME, Origin, "move it away")


def data_digest(paths: Sequence[Path], test_paths: Sequence[Path], settings: ColumnSettings) -> str:
    """Of the files' bytes and the options that say how to read them.

    Unlike a digest of the rows, this needs no reader, and stays the same after an upgrade.
    """
    options = ColumnSettings.pick(settings).model_dump(exclude_defaults=True, exclude={"accounts"})
    options |= HistorySettings.pick(settings).model_dump(exclude_defaults=True)
    groups = paths, test_paths, [Path(settings.accounts)] if settings.accounts else []
    files = [[digest for path in group for digest in _file_digests(path)] for group in groups]
    return hashlib.sha256(json.dumps([files, options], sort_keys=True).encode()).hexdigest()


def _file_digests(path: Path) -> list[str]:
    try:
        if path.is_dir():  # a table in parts, beside which its writer leaves hidden files and marks
            parts = sorted(part for part in path.iterdir() if not part.name.startswith((".", "_")))
            return [f"{part.name}/{digest}" for part in parts for digest in _file_digests(part)]
        if not S_ISREG(path.stat().st_mode):  # reading a pipe could take for ever
            raise InputError(f"{path} is a pipe or a device; name a file")
        with path.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
