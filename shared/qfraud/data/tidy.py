"""Cells as any tool wrote them, in one of three plain forms.

A tidy column is float64 if every cell is a number or missing, and timestamps if it plainly holds
those. Otherwise it is lower-case text, in which the cells that are numbers are spelled in the plain
way. Nothing is lost that the column's type could still need; `typed.py` applies that type.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.errors import InputError
from qfraud.data.limits import MAX_CELL_CHARACTERS, cell_too_long
from qfraud.data.schema import WORDS_OR_MISSING, Column, DecimalMark
from qfraud.data.spelling import CURRENCY

# From a batch of Arrow columns as a file has them, and its number of rows.
Convert = Callable[[dict[str, Any], int], pd.DataFrame]

LARGEST_EXACT = 2**53  # from here on, a float64 cannot hold every whole number
BLANK = ("", "-", "?", "n/a", "#n/a", "<na>", "nan", "nat", "null")
_DECORATION = r"[\s\x{a0}\x{202f}'\x{2019}$€£¥₹%]"
_NUMBER = {
    mark: rf"^[+-]?(inf|infinity|((\d+|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})"
    rf"(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?)$"
    for mark, group in (".,", ",.")
}
_TIMESTAMP = pa.timestamp("us")


def tidy(cells: Any, column: Column, decimal_mark: DecimalMark = ".") -> Any:
    """An Arrow column of any type. One that is known to be a category stays text."""
    kind, is_category = cells.type, column.kind == "category"
    if _is_number(kind) and (not is_category or column.codes == "float"):
        values = cells.cast(pa.float64(), safe=False)
        if pa.types.is_floating(kind) or is_category or _are_exact(values):
            return values
    if (pa.types.is_timestamp(kind) or pa.types.is_date(kind)) and not is_category:
        return cells.cast(_TIMESTAMP, safe=False)
    if column.kind == "id":
        return _tidy_ids(as_text(cells, column.name))
    if is_text(kind):
        return _tidy_text(cells.cast(pa.string()), column, decimal_mark)
    return _tidy_text(as_text(cells, column.name), column, ".")


def as_text(cells: Any, name: str) -> Any:
    """An Arrow column of ids or codes, spelled as a text file would have them."""
    kind = cells.type
    if pa.types.is_floating(kind):
        cells = pc.if_else(pc.is_finite(cells), cells, None)
        if not _are_exact(cells, LARGEST_EXACT if kind == pa.float64() else 2**24):
            raise InputError(
                f"the ids or codes in column {name!r} are floating-point numbers, which have lost "
                "their last digits; save them as text or as integers"
            )
        whole = pc.trunc(cells)
        spelled = whole.cast(pa.int64()).cast(pa.string())
        return pc.if_else(pc.equal(cells, whole), spelled, cells.cast(pa.string()))
    if kind in (pa.uuid(), pa.binary(16)):
        ids = cells.cast(pa.binary(16)).to_pylist()
        return pa.array([id_ and str(UUID(bytes=id_)) for id_ in ids], pa.string())
    if _is_number(kind) or is_text(kind):
        return cells.cast(pa.string())
    return pa.array(cells.to_pandas().astype("str"), pa.string())


def _tidy_ids(text: Any) -> Any:
    """So many differ that tidying them would be slow. `keys.py` undoes their spelling."""
    if pc.all(pc.ascii_is_decimal(text)).as_py() and _are_exact(values := text.cast(pa.float64())):
        return values
    return text


def tidy_verbatim(cells: pd.Series, column: Column) -> Any:
    """For an id that is a feature too."""
    return tidy(pa.array(cells), column).to_pandas().array


def _is_number(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests) or pa.types.is_null(kind)


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _are_exact(values: Any, limit: int = LARGEST_EXACT) -> bool:
    return not (pc.max(pc.abs(values)).as_py() or 0) >= limit


def _tidy_text(cells: Any, column: Column, decimal_mark: DecimalMark) -> Any:
    if column.kind != "category":
        if decimal_mark == "." and (values := _cast(cells, pa.float64())) and _are_exact(values):
            return values
        if (moments := _cast(cells, _TIMESTAMP)) and moments.null_count < len(moments):
            return moments
    distinct = pc.unique(cells)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(distinct, "NFKC")))
    text = pc.if_else(pc.is_in(text, pa.array(BLANK)), None, text)
    plain = text if column.codes == "float" else _without_currency(text, column, decimal_mark)
    plain, is_number = _plain_numbers(plain, decimal_mark)
    result = pc.if_else(is_number, plain, text)
    is_missing = pc.is_in(text, pa.array(WORDS_OR_MISSING))
    # With no number beside it, "NA" may yet be a category.
    if column.kind != "category" and _all(is_number, unless=is_missing):
        values = pc.if_else(is_number, plain, None).cast(pa.float64())
        is_long_code = pc.any(pc.match_substring_regex(plain, r"^[+-]?\d{16,}$")).as_py()
        if not is_long_code or _are_exact(values):
            result = values
    return pc.take(result, pc.index_in(cells, distinct))


def _all(is_number: Any, unless: Any) -> bool:
    if pc.any(is_number).as_py():
        is_number = pc.or_(is_number, unless)
    return bool(pc.all(is_number, min_count=0).as_py())


def _cast(cells: Any, kind: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        pc.cast(cells[:16], kind)  # a cast that fails is slow, so try a few first
        return pc.cast(cells, kind)
    return None


def _plain_numbers(text: Any, decimal_mark: DecimalMark) -> tuple[Any, Any]:
    """The cells as Python spells numbers, and which of them are numbers."""
    replacements = [
        (_DECORATION, ""),
        (r"\x{2212}", "-"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
    ]
    for pattern, replacement in [*replacements, ("^true$", "1"), ("^false$", "0")]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    is_number = pc.match_substring_regex(text, _NUMBER[decimal_mark])
    text = pc.replace_substring(text, "," if decimal_mark == "." else ".", "")
    return pc.replace_substring(text, ",", "."), is_number


def _without_currency(text: Any, column: Column, decimal_mark: DecimalMark) -> Any:
    """12.5 EUR is a number. EUR12 could be a code, so a space or a decimal mark is needed."""
    pattern = rf"^({CURRENCY})\s+[(+-]?\d|\d\)?\s+({CURRENCY})$|[.,]\d+({CURRENCY})$"
    if not pc.any(priced := pc.match_substring_regex(text, pattern)).as_py():
        return text
    bare = pc.replace_substring_regex(text, rf"^({CURRENCY})|({CURRENCY})$", "")
    priced = pc.and_(priced, _plain_numbers(bare, decimal_mark)[1])
    codes = pc.extract_regex(text.filter(priced), rf"(?P<code>{CURRENCY})").field("code").unique()
    if len(codes) > 1 and column.kind != "category":
        raise InputError(
            f"column {column.name!r} has amounts in both {codes[0].as_py().upper()} and "
            f"{codes[1].as_py().upper()}; convert them to one currency, or use --ignore"
        )
    return pc.if_else(priced, bare, text)


def check_cell_sizes(cells: Any, where: str) -> Any:
    """Returns the bytes in each cell of an Arrow column of text."""
    sizes = pc.binary_length(cells)
    if (pc.max(sizes).as_py() or 0) > MAX_CELL_CHARACTERS and (
        pc.max(pc.utf8_length(cells)).as_py() > MAX_CELL_CHARACTERS
    ):
        raise cell_too_long(where)
    return sizes
