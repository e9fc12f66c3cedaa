"""log.jsonl: a JSON object on each line, for each round and event."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

FORMAT_VERSION = 1


class LogEntry(BaseModel):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    level: str
    run: str
    round: int | None
    client: str | None = None
    message: str
    figures: dict[str, float | int | None] | None = None  # of a round


def append(path: Path, entries: list[LogEntry]) -> None:
    with path.open("a+b") as file:
        # A crash may have left half a line, which would spoil the next one too.
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")
        file.writelines(entry.model_dump_json().encode() + b"\n" for entry in entries)


class Follower:
    """Reads what has been added since it last looked."""

    def __init__(self, path: Path) -> None:
        self._path, self.offset = path, 0

    def is_cut(self) -> bool:
        """Whether the file is shorter than what has been read of it."""
        return self.offset > (self._path.stat().st_size if self._path.is_file() else 0)

    def fresh(self) -> Iterator[LogEntry]:
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.offset += len(line)
                try:
                    yield LogEntry.model_validate_json(line)
                except ValidationError:
                    continue
