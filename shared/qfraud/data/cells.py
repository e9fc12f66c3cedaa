"""What the text in a column means: numbers, missing values, categories.

A tidy column is float64 if every cell is a number or missing. Otherwise it is text, in which the
cells that are numbers are spelled in the plain way.
"""

import hashlib
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.limits import CATEGORY_BUCKETS, MAX_CELL_CHARACTERS, cell_too_long
from qfraud.data.names import column_keys

ENTITY_INDEX = "entity"  # names an index that numbers a graph's entities, and no file's rows
_MISSING = pa.array(["", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"])
_DECORATION = r"[\s\x{a0}\x{202f}'\x{2019}$€£¥₹%]"
_DATE = r"\d{4}-\d\d-\d\d"
_NUMBER = {
    mark: rf"^[+-]?(inf|infinity|((\d+|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})"
    rf"(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?)$"
    for mark, group in (".,", ",.")
}


def tidy_text(cells: Any, decimal_mark: str = ".") -> Any:
    """An Arrow column of text, tidied."""
    if decimal_mark == ".":
        try:
            pc.cast(cells[:16], pa.float64())  # a cast that fails is slow, so try a few first
            return pc.cast(cells, pa.float64())
        except pa.ArrowInvalid:
            pass
    distinct = pc.unique(cells)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(distinct, "NFKC")))
    text = pc.if_else(pc.is_in(text, _MISSING), None, text)
    plain = text
    replacements = [
        (_DECORATION, ""),
        (r"\x{2212}", "-"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
    ]
    for pattern, replacement in [*replacements, ("^true$", "1"), ("^false$", "0")]:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    is_number = pc.match_substring_regex(plain, _NUMBER[decimal_mark])
    plain = pc.replace_substring(plain, "," if decimal_mark == "." else ".", "")
    tidy = pc.if_else(is_number, pc.replace_substring(plain, ",", "."), text)
    if pc.all(is_number, min_count=0).as_py():
        tidy = pc.cast(tidy, pa.float64())
    return pc.take(tidy, pc.index_in(cells, distinct))


def check_cell_sizes(cells: Any, where: str) -> Any:
    """Returns the bytes in each cell of an Arrow column of text."""
    sizes = pc.binary_length(cells)
    if (pc.max(sizes).as_py() or 0) > MAX_CELL_CHARACTERS and (
        pc.max(pc.utf8_length(cells)).as_py() > MAX_CELL_CHARACTERS
    ):
        raise cell_too_long(where)
    return sizes


def tidy_frame(
    frame: pd.DataFrame, wanted: Collection[str] | None = None, timestamps: Collection[str] = ()
) -> pd.DataFrame:
    """A user's DataFrame as if it had been read from a file; with `wanted`, those columns only."""
    keys = column_keys(frame.columns.tolist(), "the table")
    places = [place for place, key in enumerate(keys) if wanted is None or key in wanted]
    names, dtypes = pd.Index([keys[at] for at in places], dtype="object"), frame.dtypes.tolist()
    if len(places) < len(keys):
        frame = frame.take(places, axis=1)
    if all(dtypes[place].kind in "fiub" for place in places):
        return pd.DataFrame(frame.to_numpy(np.float64, na_value=np.nan), frame.index, names)
    pairs = zip(names, frame.items(), strict=True)
    columns = {key: tidy_series(series, key in timestamps) for key, (_, series) in pairs}
    return pd.DataFrame(columns, frame.index, copy=False)


def tidy_series(series: pd.Series, has_time_of_day: bool = False) -> Any:
    """pandas drops the time of day if all of a column is at midnight, as one row may be."""
    if series.dtype.kind in "fiub":
        return series.to_numpy(np.float64, na_value=np.nan)
    text = series.astype("str")
    if has_time_of_day and series.dtype.kind == "M":
        text = text.str.replace(f"^({_DATE})$", r"\1 00:00:00", regex=True)
    return tidy_text(pa.array(text, pa.string())).to_pandas().array


def spellings(frame: pd.DataFrame, titles: Mapping[str, str]) -> dict[str, Any]:
    """A schema's `titles` and `timestamps`, for the tidy columns of `frame`."""
    keys = sorted(frame.columns)
    text = (key for key in keys if frame[key].dtype.kind != "f")
    return {
        "titles": tuple(titles[key] for key in keys if titles[key] != key),
        "timestamps": tuple(
            key for key in text if frame[key].dropna()[:100].str.match(rf"{_DATE} \d\d:").any()
        ),
    }


def numbers_or_nan(column: pd.Series) -> Floats:
    """NaN stands for a missing cell, an infinite one, or text."""
    if column.dtype.kind == "f":
        values = column.to_numpy()
    else:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        values = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(np.float64)[codes]
    return np.where(np.isfinite(values), values, np.nan)


def text_cells(column: pd.Series) -> pd.Series:
    """The cells that hold something other than a number."""
    if column.dtype.kind == "f":
        return column.iloc[:0]
    text = column[np.isnan(numbers_or_nan(column))].dropna()
    return text[~text.str.fullmatch("[+-]?inf(inity)?")]


def numbers(column: pd.Series) -> Floats:
    """Like `numbers_or_nan`, but text is an error."""
    if column.dtype.kind != "f" and len(text := text_cells(column)):
        row = "a row" if text.index.name == ENTITY_INDEX else f"row {text.index[0]}"
        raise InputError(
            f"column {column.name!r} holds numbers, but {row} has "
            f"{text.iloc[0][:60]!r}; mend the cell, or train with --category or --ignore"
        )
    return numbers_or_nan(column)


def category_name(cell: object) -> str:
    """One spelling for each category: 150, "150" and "150.0" are one; so are "Ltd." and "ltd"."""
    text = unicodedata.normalize("NFKC", str(cell)).strip().casefold().removesuffix(".")
    try:
        return repr(float(text) + 0.0).removesuffix(".0")
    except ValueError:
        return text


def category_buckets(column: pd.Series) -> Integers:
    """Each cell's hash bucket. Bucket 0 is for missing cells alone."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(category_bucket, distinct.tolist()), 0], np.int64)[codes]


def category_bucket(cell: object) -> int:
    digest = hashlib.sha256(category_name(cell).encode()).digest()
    return 1 + int.from_bytes(digest[:8]) % (CATEGORY_BUCKETS - 1)
