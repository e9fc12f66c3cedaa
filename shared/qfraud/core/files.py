"""Writing files so that a reader sees all of one or nothing, and reading settings from one."""

import os
import secrets
import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_IMODE, S_IRWXG
from typing import Any, BinaryIO

from qfraud.core.errors import InputError

USUAL_MODE, PRIVATE_MODE = 0o666, 0o600  # before the umask


@contextmanager
def atomic_file(path: Path, mode: int = USUAL_MODE) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error.

    It gets no permission that `mode` lacks, or that the file before it lacked.
    """
    with _successor(path, mode) as file, _synced(file):
        yield file


def write_atomically(path: Path, content: bytes, mode: int = USUAL_MODE) -> None:
    with atomic_file(path, mode) as file:
        file.write(content)


def copy_atomically(source: Path, path: Path) -> None:
    write_atomically(path, source.read_bytes(), mode_of(source))


def write_together(files: Iterable[tuple[Path, bytes, int]]) -> None:
    """Each path with its content and mode. None is replaced until all are on the disk."""
    with ExitStack() as successors:
        for path, content, mode in files:
            file = successors.enter_context(_successor(path, mode))
            with _synced(file):
                file.write(content)


def protect_inputs(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    """Refuse to replace a file that the command reads, by any of its names or in a folder."""
    for output in filter(Path.exists, outputs):
        places = [output, *output.resolve().parents]
        if any(place.samefile(path) for path in filter(Path.exists, inputs) for place in places):
            raise InputError(
                f"{output} is one of the inputs, and would be lost; choose another --out"
            )


@contextmanager
def _successor(path: Path, mode: int) -> Iterator[BinaryIO]:
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(partial, flags, mode & mode_of(target))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        with os.fdopen(descriptor, "wb") as file:
            _keep_group(partial, target)
            yield file
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _synced(file: BinaryIO) -> Iterator[None]:
    with file:
        yield
        file.flush()
        os.fsync(file.fileno())


def _keep_group(new: Path, old: Path) -> None:
    """The same mode under another group would let other people in."""
    if old.exists() and (group := old.stat().st_gid) != new.stat().st_gid:
        try:
            os.chown(new, -1, group)
        except OSError:
            narrow_mode(new, ~S_IRWXG)


def mode_of(path: Path) -> int:
    """The usual mode, if there is no such file."""
    try:
        return S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        return USUAL_MODE


def narrow_mode(path: Path, mode: int) -> None:
    """Take away the permissions that `mode` lacks, if the file exists and is this user's."""
    with suppress(OSError):
        if (before := mode_of(path)) & ~mode:
            path.chmod(before & mode)


def read_toml(path: Path) -> dict[str, Any]:
    """Its keys may be spelled with hyphens, as the options are."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return {name.replace("-", "_"): value for name, value in values.items()}
