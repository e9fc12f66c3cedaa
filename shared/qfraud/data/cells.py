"""What the cells of a tidy or typed column mean: numbers, missing values, categories."""

import hashlib
import unicodedata

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.limits import CATEGORY_BUCKETS

ENTITY_INDEX = "entity"  # names an index that numbers a graph's entities, and no file's rows
# As databases, and spreadsheets in several languages, write booleans.
_TRUE = "1 true t yes y wahr vrai verdadero vero waar"
_FALSE = "0 false f no n falsch faux falso onwaar"
FLAGS = dict.fromkeys(_TRUE.split(), 1) | dict.fromkeys(_FALSE.split(), 0)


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
