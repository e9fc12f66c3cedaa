"""Tidy cells as their columns' types say: each column becomes float64, or a category's text."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data import dates
from qfraud.data.cells import FLAGS, numbers_or_nan, text_cells
from qfraud.data.durations import DAY
from qfraud.data.keys import keys_as_floats
from qfraud.data.schema import MORE_MISSING, WORDS_OR_MISSING, Column, Schema
from qfraud.data.spelling import settled
from qfraud.data.tidy import LARGEST_EXACT, tidy_verbatim

_MARKED_CODE = r"^#(-?\d+|\d+e\d+)$"
MISSING = (*WORDS_OR_MISSING, *MORE_MISSING)
# Among categories, these are values like any other.
NO_NUMBER = (
    *(*MISSING, "unknown", "missing", "nil", "undefined", "not available", ".", "--", "n.a."),
    *("#value!", "#div/0!", "#num!", "#null!", "#ref!", "#name?", "0000-00-00"),
)


class Typing:
    """Applies a schema to the batches of one table.

    Text that is left among numbers stays, and is an error for whoever needs the numbers. Of the
    dates in the `ordering` columns, only the order matters.
    """

    def __init__(
        self,
        schema: Schema,
        names: Iterable[str],
        ordering: Collection[str] = (),
        is_shard: bool = False,
    ) -> None:
        self.columns, self._ordering = schema.columns_named(names), ordering
        # A shard's dates and times of day are numbers already.
        self._moments = set() if is_shard else {*schema.of_kind("date", "time_of_day")}
        self._dates = [name for name, column in self.columns.items() if column.kind == "date"]
        self._guessed: dict[str, dates.DateOrder | None] = {}

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        self._settle_date_orders(frame)
        forms = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        unfinished = {name for name, dtype in forms if dtype.kind != "f"} | self._moments
        changed = {
            name: self._typed(frame[name], column)
            for name, column in self.columns.items()
            if name in unfinished and name in frame
        }
        return frame.assign(**changed) if changed else frame

    def of_verbatim(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For an id that is a feature too, and so was read as written."""
        tidied = {name: tidy_verbatim(frame[name], c) for name, c in self.columns.items()}
        return self(frame.assign(**tidied))

    def _settle_date_orders(self, frame: pd.DataFrame) -> None:
        spelled = [name for name in self._dates if name in frame and frame[name].dtype == "str"]
        votes = {name: dates.shown_orders(frame[name]) for name in spelled}
        known = {name: self.columns[name].date_order for name in spelled}
        for name, order in settled(votes, known).items():
            if len(votes[name]) > 1 or self._guessed.setdefault(name, order) not in (None, order):
                raise InputError(f"column {name!r} mixes day-first and month-first dates")
            self.columns[name] = self.columns[name].changed(date_order=order)

    def _typed(self, cells: pd.Series, column: Column) -> pd.Series | Floats:
        if column.kind == "category":
            return _category(cells, column)
        if column.kind == "id":
            return keys_as_floats(cells)
        if cells.dtype == "str":
            cells = cells.mask(cells.isin(NO_NUMBER))
        if column.kind == "date":
            return self.seconds(cells, column) / DAY
        if column.kind == "time_of_day":
            return _or_refused(dates.hours(cells), cells, column, "time of day")
        cells = cells.astype("str")
        if column.kind == "flag":
            cells = cells.replace({word: str(flag) for word, flag in FLAGS.items()})
        if column.words_are_missing:
            cells = cells.mask(cells.isin(words_in(text_cells(cells))))
        return cells if len(text_cells(cells)) else numbers_or_nan(cells)

    def seconds(self, cells: pd.Series, column: Column) -> Floats:
        """Since 1970, of a column of dates."""
        if cells.dtype.kind != "M" and not len(text_cells(cells)):
            return _dates_as_numbers(cells, column)
        found = dates.seconds(cells, column.date_order or "month")
        if column.date_order is None and cells.dtype == "str" and cells.str.match(r"\d\d?\D").any():
            other = dates.seconds(cells, "day")
            differ = ~np.isnan(found) & (found != other)
            in_order = np.array_equal(found.argsort(kind="stable"), other.argsort(kind="stable"))
            if differ.any() and not (in_order and column.name in self._ordering):
                raise dates.unclear_dates(cells, differ)
        return _or_refused(found, cells, column, "date")


def as_trained(frame: pd.DataFrame, typed_by: Schema, trained: Schema) -> pd.DataFrame:
    """A model that is trained further keeps its categories, however a bank would read them now."""
    changed = {}
    for name, now in typed_by.columns_named(trained.of_kind("category")).items():
        if name in frame and now != (before := trained.column(name)):
            cells = frame[name]
            if now.kind == "date":
                cells = pd.to_datetime(cells * DAY, unit="s").dt.round("ms")
            cells = cells.astype("str").str.replace(_MARKED_CODE, r"\1", regex=True)
            changed[name] = _category(cells, before)
    return frame.assign(**changed)


def for_people(cell: Any, column: Column) -> Any:
    """A typed cell as a reader expects it: a date and not its number, a code without its mark."""
    if isinstance(cell, str):
        return re.sub(_MARKED_CODE, r"\1", cell)
    if pd.isna(cell) or column.kind not in ("date", "time_of_day"):
        return cell
    seconds = round(cell * (DAY if column.kind == "date" else 3600))
    day, _, time = str(np.datetime64(seconds, "s")).partition("T")
    return f"{day} {time}".removesuffix(" 00:00:00") if column.kind == "date" else time


def words_in(text: pd.Series) -> pd.Series:
    """The cells with no digit, which cannot be mistyped numbers."""
    return text[~text.str.contains(r"\d")]


def _dates_as_numbers(cells: pd.Series, column: Column) -> Floats:
    numbers = numbers_or_nan(cells)
    if (clock := dates.find_clock(numbers)) == "steps" and cells.count():
        raise InputError(
            f"column {column.name!r} held dates in training, but has numbers such as "
            f"{cells.dropna().iloc[0]}; save them as year-month-day"
        )
    return dates.by_clock(numbers, clock)


def _or_refused(values: Floats, cells: pd.Series, column: Column, what: str) -> Floats:
    if len(unread := cells[np.isnan(values)].dropna()) and not column.words_are_missing:
        raise InputError(
            f"column {column.name!r} has {str(unread.iloc[0])[:60]!r} in row {unread.index[0]}, "
            f"which is no {what}"
        )
    return values


def _category(cells: pd.Series, column: Column) -> pd.Series:
    text = pa.array(cells.astype("str"))
    names = distinct = pc.unique(text)
    is_missing = pc.is_in(names, pa.array({*MISSING} - {*column.literal}, pa.string()))
    names = pc.if_else(is_missing, None, names)
    if column.codes != "float" and pc.any(pc.match_substring_regex(names, r"^[+-]?\d")).as_py():
        names = pc.replace_substring_regex(names, r"^\+?(-?\d+)(\.0*)?$", r"\1")
        if column.codes == "value":
            names = without_leading_zeros(names)
        # A category that Python can read as a float is known by that float, unless it is marked.
        spoilt = pc.match_substring_regex(names, r"^(-?0\d+|\d+e\d+)$")
        marked = pc.replace_substring_regex(names, "^(.)", r"#\1")
        names = pc.if_else(pc.or_(spoilt, are_long_codes(names)), marked, names)
    return pd.Series(names.take(pc.index_in(text, distinct)).to_pandas().array, cells.index)


def without_leading_zeros(names: Any) -> Any:
    return pc.replace_substring_regex(names, r"^(-?)0+(\d+)$", r"\1\2")


def are_long_codes(names: Any) -> Any:
    """Which of an Arrow column's texts are whole numbers that a float cannot hold."""
    is_long = pc.match_substring_regex(names, r"^[+-]?\d{16,}$")
    sizes = pc.abs(pc.if_else(is_long, names, "0").cast(pa.float64()))
    return pc.greater_equal(sizes, float(LARGEST_EXACT))
