"""Each column's type, decided once, from the cells that training reads."""

import logging
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.arrays import Floats
from qfraud.data import dates
from qfraud.data.cells import FLAGS, numbers_or_nan, text_cells
from qfraud.data.names import column_key
from qfraud.data.schema import WORDS_OR_MISSING, Column, Kind, Schema
from qfraud.data.sources import Source, open_frames
from qfraud.data.spelling import shown_mark
from qfraud.data.typed import (
    NO_NUMBER,
    Typing,
    are_long_codes,
    without_leading_zeros,
    words_in,
)

log = logging.getLogger(__name__)

_TEXT_FRACTION = 0.2  # of the cells; below it, text among numbers is taken for a mistake
_DATE_FRACTION, _DISTINCT_LOOKED_AT = 0.9, 1000
_MANY_NUMBERS, _FEW_WORDS = 20, 3  # distinct ones
_CELLS_OF_A_MARKER = 10  # a word that stands less often is a slip


def read_for_training(
    data: Source,
    names: Collection[str],
    also: Collection[str] = (),
    verbatim: Collection[str] = (),
    *,
    categories: Iterable[str] = (),
    time: str | None = None,
    ids: Collection[str] = (),
    needs_spans: bool = False,
) -> tuple[pd.DataFrame, Schema]:
    """The columns with these `names` typed, the others only tidy, and the schema of the former.

    Unless it `needs_spans` of time, dates are accepted that leave only their order certain.
    """
    coded = {*map(column_key, categories), *data.categorical()} & {*names} - {time, *ids}
    kinds: dict[str, Kind] = {name: "id" if name in ids else "category" for name in (*coded, *ids)}
    known = Schema(columns=tuple(Column(name=name, kind=kind) for name, kind in kinds.items()))
    wanted, marks = {*names, *also, *verbatim}, data.decimal_marks()
    frame = data.read(wanted, verbatim, known)
    if not marks and any(_has_decimal_commas(frame[name]) for name in {*names, *also} - {*kinds}):
        marks = dict.fromkeys(wanted, ",")  # though the first rows had none
        frame = data.read(wanted, verbatim, known.with_marks(marks))
    found = [
        _category(frame[name]) if name in coded else column_type(frame[name], name == time)
        for name in names
        if name not in ids
    ]
    typing = Typing(known.with_columns(found), names, [time] if time and not needs_spans else [])
    frame = typing(frame)
    columns = [
        c.changed(
            decimal_mark=marks.get(name),
            has_text=c.kind not in ("category", "id") and frame[name].dtype == "str",
        )
        for name, c in typing.columns.items()
    ]
    titles = tuple(data.titles[name] for name in sorted(names) if data.titles[name] != name)
    return frame, Schema(titles=titles).with_columns(
        [*columns, *(Column(name=name, decimal_mark=marks.get(name)) for name in also)]
    )


def _has_decimal_commas(cells: pd.Series) -> bool:
    if cells.dtype != "str":
        return False
    text = text_cells(pd.Series(cells.unique()[:_DISTINCT_LOOKED_AT]))
    return 2 * sum(shown_mark(cell) == "," for cell in text) > len(text)


def column_type(cells: pd.Series, is_time: bool = False) -> Column:
    """Of a tidy column."""
    column = Column(name=str(cells.name))
    if cells.dtype.kind == "f":
        return _numbers(column, cells.to_numpy())
    if cells.dtype.kind == "M":
        return column.changed(kind="date")
    counts = cells.value_counts(sort=False)
    counts = counts[~counts.index.isin(NO_NUMBER)]
    if counts.empty:  # such a word may still differ from an empty cell
        return _category(cells) if cells.nunique(dropna=False) > 1 else column.changed(kind="empty")
    distinct = pd.Series(counts.index, counts.index)
    for kind in ("date", "time_of_day"):
        if (read := _fraction_read(distinct, kind, is_time)) >= _DATE_FRACTION:
            return _moments(column.changed(kind=kind), cells, is_time, read)
    if is_time:
        return column
    if distinct.isin(FLAGS).all():
        # "yes" beside empty cells, and no "no", says something only as a category.
        is_a_mark = cells.hasnans and all(FLAGS[name] for name in distinct)
        return _category(cells) if is_a_mark else column.changed(kind="flag")
    return _numbers_or_category(column, cells, counts, distinct)


def _numbers(column: Column, values: Floats) -> Column:
    for some in (values[:100], values):
        if ((some != 0) & (some != 1) & ~np.isnan(some)).any():
            return column
    return column.changed(kind="empty" if np.isnan(values).all() else "flag")


def _fraction_read(distinct: pd.Series, kind: str, is_time: bool) -> float:
    some = distinct.iloc[:: max(len(distinct) // _DISTINCT_LOOKED_AT, 1)]
    if kind == "time_of_day":
        return float(some.str.fullmatch(dates.TIME_OF_DAY).mean())
    if is_time:  # whatever is text there has to be a date
        return float(2 * len(text_cells(some[~some.str.fullmatch(dates.TIME_OF_DAY)])) > len(some))
    if (like := some[some.str.fullmatch(dates.LIKE_A_DATE)]).empty:
        return 0.0
    read = np.fmax(dates.seconds(like, "day"), dates.seconds(like, "month"))
    return np.count_nonzero(~np.isnan(read)) / len(some)


def _moments(column: Column, cells: pd.Series, is_time: bool, fraction_read: float) -> Column:
    if is_time or fraction_read == 1:
        return column
    log.warning("Some cells of %r are no %s, and count as missing", cells.name, column.kind)
    return column.changed(words_are_missing=True)


def _numbers_or_category(
    column: Column, cells: pd.Series, counts: pd.Series, distinct: pd.Series
) -> Column:
    text, values = text_cells(distinct), numbers_or_nan(distinct)
    in_text, filled = counts[text].sum(), counts.sum()
    if counts[np.asarray(are_long_codes(pa.array(distinct)))].sum() >= _TEXT_FRACTION * filled:
        return _category(cells)
    different = len(np.unique(values[~np.isnan(values)]))
    is_measure = different >= _MANY_NUMBERS or (different > _FEW_WORDS and (values % 1 > 0).any())
    if is_measure and len(text) <= _FEW_WORDS:
        if counts[words := words_in(text)].sum() < _CELLS_OF_A_MARKER:
            return column
        log.warning("In the numbers of %r, %r counts as missing", cells.name, words.iloc[0][:60])
        return column.changed(words_are_missing=True)
    few = (
        _TEXT_FRACTION * filled if is_measure else min(_TEXT_FRACTION * filled, _CELLS_OF_A_MARKER)
    )
    is_stray = in_text < few or (in_text == 1 and different > 1)
    return column if is_stray else _category(cells)


def _category(cells: pd.Series) -> Column:
    names = pd.Series(cells.dropna().unique(), dtype="str")
    # Where empty cells are the missing ones, such a word is a value: NA beside ZA and BW.
    are_pairs = names.str.len().eq(2).mean() > 0.5
    literal = [word for word in WORDS_OR_MISSING if cells.hasnans and (names == word).any()]
    if len(literal) > 1 or (literal == ["na"] and not are_pairs):
        literal = []
    whole = names[names.str.fullmatch(r"-?\d+")]
    zeros_matter = len(without_leading_zeros(pa.array(whole)).unique()) < len(whole)
    codes = "digits" if zeros_matter else "value"
    return Column(name=str(cells.name), kind="category", literal=tuple(literal)).changed(
        codes=codes
    )


def typed_table(table: pd.DataFrame) -> tuple[pd.DataFrame, Schema]:
    """All columns of a user's DataFrame, and their schema."""
    data = open_frames(table)
    return read_for_training(data, data.columns)
