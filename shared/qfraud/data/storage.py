"""Where a table's bytes lie: in a plain file, a gzip file, a zip file, or a folder's parts."""

import codecs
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
_PARQUET_START = b"PAR1\x15"  # the magic, and the start of a page or of the footer


@dataclass(frozen=True)
class Stored:
    """A file, or one `member` of a zip file. A folder's part gets columns from its path."""

    path: Path
    member: str | None = None
    partition: tuple[tuple[str, str | None], ...] = ()
    encoding: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.member} in {self.path}"

    def is_parquet(self) -> bool:
        with self.path.open("rb") as file:
            start = file.read(len(_PARQUET_START))
        return start == _PARQUET_START or self.path.suffix.lower() in (".parquet", ".pq")

    def chunks(self, size: int) -> Iterator[bytes]:
        """Of UTF-8 text."""
        if self.encoding is None:
            return self._raw_chunks(size)
        return (text.encode() for text in codecs.iterdecode(self._raw_chunks(size), self.encoding))

    def _raw_chunks(self, size: int) -> Iterator[bytes]:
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
        if path.is_dir():
            return _parts_of(path)
        # A file is read more than once, and a pipe would lose its first rows.
        if not S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is a pipe or a device; name a file")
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


def _parts_of(folder: Path) -> list[Stored]:
    """Arrow finds the parts, and the values in folder names such as day=3."""
    import pyarrow.dataset as ds

    for log in filter(lambda log: (folder / log).is_dir(), ("_delta_log", ".hoodie")):
        raise InputError(
            f"{folder} is a table with a log ({log}), whose parts may hold deleted rows; "
            "export it as plain Parquet"
        )

    # Only the paths matter here, and a schema keeps Arrow from opening a part.
    paths = [Path(path) for path in sorted(ds.dataset(str(folder), pa.schema([]), "csv").files)]
    levels = (level for path in paths for level in path.parent.relative_to(folder).parts)
    names = list(dict.fromkeys(level.partition("=")[0] for level in levels if "=" in level))
    hive = ds.partitioning(pa.schema([(name, pa.string()) for name in names]), flavor="hive")
    parts = []
    for path in paths:
        if path.stat().st_size:  # Spark leaves an empty part for a task that had no rows
            values = ds.get_partition_keys(hive.parse(f"/{path.relative_to(folder).as_posix()}"))
            parts.append(Stored(path, partition=tuple((name, values.get(name)) for name in names)))
    if not parts:
        raise InputError(f"the folder {folder} holds no table")
    return parts


def _is_hidden(name: str) -> bool:
    return "__MACOSX" in name or PurePosixPath(name).name.startswith(".")


@contextmanager
def errors_named(source: object, encoding: str | None = None) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{source} is not {encoding or 'UTF-8'} text; name its encoding with --encoding, such "
            "as cp1252 or utf-16, or save it as CSV UTF-8"
        ) from None
    except MemoryError:  # Arrow's is also an ArrowException, but the file is not at fault
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from None
