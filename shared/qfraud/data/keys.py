"""An id as one 64-bit number, the same however a file spells it.

A whole number is its own key, so 7, 007 and 7.0 are one card. Any other id is known by its hash.
History stores and shared signals hold these keys, so the rule must not change.
"""

import hashlib
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.arrays import Integers
from qfraud.core.errors import InputError
from qfraud.data.tidy import BLANK, LARGEST_EXACT
from qfraud.data.typed import MISSING

NO_KEY = int(np.iinfo(np.int64).min)
_WHOLE = re.compile(r"#?([+-]?\d[\d ]{0,40})([.,]00?)?")
_NO_ID = frozenset({*BLANK, *MISSING})


def keys_of(cells: pd.Series) -> Integers:
    """Of a tidy or typed column."""
    if cells.dtype.kind != "f":
        return _of_text(pa.array(cells.astype("str")))
    values = cells.to_numpy(np.float64)
    with np.errstate(invalid="ignore"):
        keys = values.astype(np.int64)
    if len(odd := np.flatnonzero((keys != values) | (abs(values) >= LARGEST_EXACT))):
        if (abs(values[odd]) >= LARGEST_EXACT).any():
            raise InputError(
                f"the ids in column {cells.name!r} are floating-point numbers, which have lost "
                "their last digits; save them as text or as integers"
            )
        keys[odd] = _of_text(pa.array(cells.iloc[odd].astype("str")))
    return keys


def _of_text(text: pa.Array) -> Integers:
    if pc.all(pc.ascii_is_decimal(text)).as_py():
        with suppress(pa.ArrowInvalid):  # for one that is too long
            return np.asarray(text.cast(pa.int64()).fill_null(NO_KEY))
    distinct = pc.unique(text)
    keys = np.array([key_of(name or "") for name in distinct.to_pylist()], np.int64)
    return np.asarray(keys[np.asarray(pc.index_in(text, distinct))])


def key_of(name: str) -> int:
    if (name := name.strip().lower()) in _NO_ID:
        return NO_KEY
    if whole := _WHOLE.fullmatch(name):
        if abs(number := int(whole[1].replace(" ", ""))) < 2**63:
            return number
        name = str(number)
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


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
