"""Reads every kind of table file: delimited text, gzip or zip of it, and Parquet."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from qfraud.core.errors import InputError
from qfraud.data.cells import category_name
from qfraud.data.names import column_key, numbered_keys
from qfraud.data.parquet_file import ParquetFile
from qfraud.data.published import published
from qfraud.data.storage import Stored, errors_named, tables_in
from qfraud.data.text_file import TextFile


class TableFile:
    """A table on disk. Its batches have tidy columns, named by their keys."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.name = stored, str(stored)
        is_parquet = stored.path.suffix.lower() in (".parquet", ".pq")
        with errors_named(self.name):
            self._file = ParquetFile(stored.path) if is_parquet else TextFile(stored)
        self.is_shard = isinstance(self._file, ParquetFile) and self._file.is_shard
        self._keys = numbered_keys(self._file.titles, self.name)
        self._published = published(self._keys)
        self.titles: dict[str, str] = {}
        self._repeated = set()  # ambiguous names, unless a published layout says which is meant
        for key, title in zip(self._keys, self._file.titles, strict=True):
            name = column_key(title)
            if key == name or not name or key in self._published.roles.values():
                self.titles[key] = title.strip() if key == name else key
            else:
                self._repeated.add(name)
        self.columns = list(self.titles)

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """The `wanted` columns, indexed by row number from 1. `verbatim` ones stay as written."""
        if twice := self._repeated.intersection(wanted):
            raise InputError(
                f"{self.name} has two columns named {min(twice)!r}; rename one, or train without "
                "both by --ignore"
            )
        places = {key: place for place, key in enumerate(self._keys) if key in wanted}
        row = 1
        with errors_named(self.name):
            for frame in self._file.batches(places, verbatim):
                frame.index = pd.RangeIndex(row, row + len(frame))
                row += len(frame)
                if len(frame):
                    yield self._with_usual_labels(frame)
        if row == 1:
            raise InputError(f"{self.name} has a header but no rows")

    def _with_usual_labels(self, frame: pd.DataFrame) -> pd.DataFrame:
        layout = self._published
        label = layout.roles.get("label")
        if layout.labels and label in frame and len(self.columns) == len(layout.marks.split()):
            names = {cell: category_name(cell) for cell in frame[label].dropna().unique()}
            usual = {cell: layout.labels.get(name, name) for cell, name in names.items()}
            frame[label] = frame[label].map(usual).astype("str")
        return frame


def table_files(path: Path) -> list[TableFile]:
    """The tables in a file. Only a zip file can hold more than one."""
    return [TableFile(stored) for stored in tables_in(path)]
