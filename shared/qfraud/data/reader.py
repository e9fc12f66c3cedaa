"""Reads every kind of table file: delimited text, gzip or zip of it, and Parquet."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from qfraud.core.errors import InputError
from qfraud.data.cells import category_name
from qfraud.data.names import column_key, numbered_keys
from qfraud.data.parquet_file import ParquetFile
from qfraud.data.published import published
from qfraud.data.schema import Schema
from qfraud.data.spelling import DecimalMarks
from qfraud.data.storage import Stored, errors_named, tables_in
from qfraud.data.text_file import TextFile
from qfraud.data.tidy import as_text, tidy


class TableFile:
    """A table on disk. Its batches have tidy columns, named by their keys."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.name = stored, str(stored)
        with errors_named(self.name, stored.encoding):
            self._file = ParquetFile(stored.path) if stored.is_parquet() else TextFile(stored)
        self.is_shard = isinstance(self._file, ParquetFile) and self._file.is_shard
        written = {*map(column_key, self._file.titles)}
        partition = {t: cell for t, cell in stored.partition if column_key(t) not in written}
        titles = [*self._file.titles, *partition]
        self._keys = numbered_keys(titles, self.name)
        self._partition = {column_key(title): cell for title, cell in partition.items()}
        self._published = published(self._keys)
        self.titles: dict[str, str] = {}
        self._repeated = set()  # ambiguous names, unless a published layout says which is meant
        for key, title in zip(self._keys, titles, strict=True):
            name = column_key(title)
            if key == name or not name or key in self._published.roles.values():
                self.titles[key] = title.strip() if key == name else key
            else:
                self._repeated.add(name)
        self.columns = list(self.titles)

    @cached_property
    def decimal_marks(self) -> DecimalMarks:
        with errors_named(self.name):
            sample = dict(zip(self._keys, self._file.sample(), strict=False))
        doubtful = isinstance(self._file, TextFile) and self._file.separator != ","
        return DecimalMarks(sample, self.name, doubtful=doubtful)

    def categorical(self) -> list[str]:
        titles = self._file.categorical() if isinstance(self._file, ParquetFile) else ()
        return [column_key(str(title)) for title in titles]

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str], schema: Schema
    ) -> Iterator[pd.DataFrame]:
        """As `Source.batches`, but with no index."""
        if twice := self._repeated.intersection(wanted):
            raise InputError(
                f"{self.name} has two columns named {min(twice)!r}; rename one, or train without "
                "both by --ignore"
            )
        keys = [key for key in self._keys if key in wanted]
        places = {key: at for at, key in enumerate(self._keys[: len(self._file.titles)])}
        # One column at least is read, which counts the rows.
        places = {key: places[key] for key in keys if key in places} or {self._keys[0]: 0}
        columns = schema.columns_named(keys)
        marks = self.decimal_marks.of([key for key in keys if key not in verbatim], schema)

        def convert(cells: dict[str, Any], rows: int) -> pd.DataFrame:
            for key, cell in self._partition.items():
                cells[key] = pa.repeat(pa.scalar(cell, pa.string()), rows)
            table = {
                key: tidy(cells[key], column, marks[key])
                if key in marks
                else as_text(cells[key], key)
                for key, column in columns.items()
            }
            return self._with_usual_labels(pa.table(table).to_pandas(use_threads=False))

        with errors_named(self.name, self.stored.encoding):
            yield from filter(len, self._file.batches(places, convert))

    def _with_usual_labels(self, frame: pd.DataFrame) -> pd.DataFrame:
        layout = self._published
        label = layout.roles.get("label")
        if layout.labels and label in frame and len(self.columns) == len(layout.marks.split()):
            names = {cell: category_name(cell) for cell in frame[label].dropna().unique()}
            usual = {cell: layout.labels.get(name, name) for cell, name in names.items()}
            frame[label] = frame[label].map(usual).astype("str")
        return frame


def table_files(path: Path, encoding: str | None = None) -> list[TableFile]:
    """The tables in a file or a folder. Of files, only a zip file can hold more than one."""
    return [TableFile(replace(stored, encoding=encoding)) for stored in tables_in(path)]
