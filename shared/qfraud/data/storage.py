"""Where a text table's bytes lie: in a plain file, a gzip file, or a member of a zip file."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from stat import S_ISREG

import pyarrow as pa

from qfraud.core.errors import InputError
from qfraud.data.limits import check_packing

_ENCRYPTED = 1


@dataclass(frozen=True)
class Stored:
    """A file, or one `member` of a zip file."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.member} in {self.path}"

    def chunks(self, size: int) -> Iterator[bytes]:
        if self.member is not None:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as file:
                yield from iter(lambda: file.read(size), b"")
        elif self.path.suffix.lower() == ".gz":
            yield from self._gzip_chunks(size)
        else:
            with self.path.open("rb") as plain:
                yield from iter(lambda: plain.read(size), b"")

    def _gzip_chunks(self, size: int) -> Iterator[bytes]:
        """gzip's stated size cannot be trusted, so it is estimated from what has been read."""
        packed = self.path.stat().st_size
        with self.path.open("rb") as raw, gzip.open(raw) as file:
            while chunk := file.read(size):
                check_packing(packed, file.tell() * packed / raw.tell(), str(self))
                yield chunk


def tables_in(path: Path) -> list[Stored]:
    with errors_named(path):
        # A file is read more than once, and a pipe would lose its first rows.
        if not S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is a folder, a pipe or a device; name a file")
        if path.suffix.lower() != ".zip":
            return [Stored(path)]
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not (m.is_dir() or _is_hidden(m.filename))]
    if len(members) > 1:
        members = [m for m in members if m.filename.lower().endswith((".csv", ".tsv"))]
    if not members:
        raise InputError(f"{path} holds no .csv or .tsv file")
    for member in members:
        # zipfile unpacks only these two in pieces of bounded size.
        usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not usual or member.flag_bits & _ENCRYPTED:
            raise InputError(f"{path} is encrypted, or packed in an unusual way; unpack it")
    check_packing(path.stat().st_size, sum(member.file_size for member in members), str(path))
    return [Stored(path, member.filename) for member in members]


def _is_hidden(name: str) -> bool:
    return "__MACOSX" in name or PurePosixPath(name).name.startswith(".")


@contextmanager
def errors_named(source: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text; save it as CSV UTF-8") from None
    except MemoryError:  # Arrow's is also an ArrowException, but the file is not at fault
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from None
