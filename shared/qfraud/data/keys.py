"""An id as one whole number, the same however a file spells it.

A whole number is its own key, so 7, 007 and 7.0 are one card. Any other id, and a very long number,
is known by its hash. A float can hold any key, so a table can hold keys in place of its ids.
History stores and shared signals hold them too, so the rule must not change.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.core.errors import InputError
from qfraud.data.schema import MORE_MISSING, WORDS_OR_MISSING
from qfraud.data.tidy import BLANK, LARGEST_EXACT

NO_KEY = int(np.iinfo(np.int64).min)
_WHOLE = r"^#?[+-]?\d[\d ]{0,40}([.,]00?)?$"
_TO_DIGITS = (r"^[#+]+| |[.,]00?$", ""), (r"^(-?)0+(\d)", r"\1\2")
_IDS_AT_ONCE = 1 << 17


def keys_of(cells: pd.Series) -> Integers:
    """Of a tidy or typed column."""
    values = cells.to_numpy(np.float64) if cells.dtype.kind == "f" else keys_as_floats(cells)
    with np.errstate(invalid="ignore"):
        keys = values.astype(np.int64)
    if len(odd := np.flatnonzero((keys != values) | (abs(values) >= LARGEST_EXACT))):
        if (abs(values[odd]) >= LARGEST_EXACT).any():
            raise InputError(
                f"the ids in column {cells.name!r} are floating-point numbers, which have lost "
                "their last digits; save them as text or as integers"
            )
        keys[odd] = NO_KEY
        if len(odd := odd[~np.isnan(values[odd])]):
            keys[odd] = keys_as_floats(cells.iloc[odd])
    return keys


def key_of(name: str) -> int:
    return int(keys_of(pd.Series([name]))[0])


def keys_as_floats(cells: pd.Series) -> Floats:
    """Of text. A missing id is NaN."""
    text, keys = pa.array(cells.astype("str")), np.empty(len(cells))
    for some in chunks(len(keys), _IDS_AT_ONCE):
        distinct = pc.unique(text[some])
        keys[some] = _of_distinct(distinct)[np.asarray(pc.index_in(text[some], distinct))]
    return keys


def _of_distinct(text: Any) -> Floats:
    names = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    spelled, keys = np.asarray(names), np.full(len(names), np.inf)
    if len(whole := np.flatnonzero(pc.match_substring_regex(names, _WHOLE))):
        digits = names.take(whole)
        for pattern, replacement in _TO_DIGITS:
            digits = pc.replace_substring_regex(digits, pattern, replacement)
        spelled[whole], keys[whole] = digits, digits.cast(pa.float64())
    hashed = abs(keys) >= LARGEST_EXACT
    # SipHash under pandas' fixed key, cut to what a float holds. A test pins it.
    hashes = pd.util.hash_array(spelled[hashed], categorize=False)
    keys[hashed] = hashes.view(np.int64) >> 10 | 1
    missing = pa.array([*BLANK, *WORDS_OR_MISSING, *MORE_MISSING])
    return np.where(pc.is_in(names, missing), np.nan, keys)


def key_numbers(*columns: Integers) -> tuple[Integers, int]:
    """For each row a number from 0, which rows with the same keys share, and how many there are.

    A row that lacks one of its keys gets -1.
    """
    numbers, distinct = pd.factorize(columns[0])
    for column in columns[1:]:
        more, of_column = pd.factorize(column)
        numbers, distinct = pd.factorize(numbers * len(of_column) + more)
    for column in columns:
        numbers[column == NO_KEY] = -1
    return numbers, len(distinct)
