"""Limits on a table's columns, cells, lines and compression ratio."""

from qfraud.core.errors import InputError

MAX_COLUMNS = 4096
CATEGORY_BUCKETS = 8192  # a category is known by the bucket of its hash
MAX_CELL_CHARACTERS = 1 << 17  # also the limit of Python's csv module
MAX_LINE_BYTES = 1 << 22
MAX_PACKING = 200  # real tables pack 3 to 30 times smaller, and a bomb about 1,000 times
HARMLESS_BYTES = 1 << 28


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{source} has {count:,} columns; the limit is {MAX_COLUMNS:,}")


def cell_too_long(where: str) -> InputError:
    return InputError(f"{where} has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters")


def check_packing(packed: int, unpacked: float, source: str, advice: str = "unpack it") -> None:
    if unpacked > max(MAX_PACKING * packed, HARMLESS_BYTES):
        raise InputError(
            f"{source} would unpack to {unpacked / max(packed, 1):,.0f} times its size; the limit "
            f"is {MAX_PACKING}. If it is a real table, {advice}"
        )
