"""Several files as one table."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd

from qfraud.data.names import listed
from qfraud.data.reader import TableFile
from qfraud.data.roles import find_id
from qfraud.errors import InputError


class Dataset:
    """Files with the first one's columns are stacked. One that shares only the id is joined on."""

    def __init__(self, paths: Sequence[Path], id_title: str | None = None) -> None:
        files = [TableFile(path) for path in paths]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("the same data file is named twice")
        first = files[0]
        self.name = ", ".join(map(str, paths))
        self._stacked = [file for file in files if set(file.columns) == set(first.columns)]
        self._joined = [file for file in files if file not in self._stacked]
        self._key = find_id(first.columns, id_title) if self._joined else None
        self.titles = dict(first.titles)
        for file in self._joined:
            if set(file.columns) & set(self.titles) != {self._key}:
                different = sorted(set(file.columns) ^ set(first.columns))
                raise InputError(
                    f"{file.path} and {first.path} differ in the columns {listed(different)}; "
                    "files need the same columns, or only an id column in common"
                )
            self.titles = file.titles | self.titles
        self.columns = [*first.columns, *(key for key in self.titles if key not in first.columns)]

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """As `TableFile.batches`. Joined files are held in memory; stacked ones stream."""
        if self._key is not None:
            wanted, verbatim = {*wanted, self._key}, {*verbatim, self._key}
        sides = [self._side(file, wanted, verbatim) for file in self._joined]
        before = 0
        for file in self._stacked:
            rows = 0
            for frame in file.batches(wanted, verbatim):
                frame.index += before
                rows += len(frame)
                for side in sides:
                    frame = frame.join(side, on=self._key)
                yield frame
            before += rows

    def read(self, wanted: Collection[str], verbatim: Collection[str] = ()) -> pd.DataFrame:
        return _stack(list(self.batches(wanted, verbatim)))

    def _side(
        self, file: TableFile, wanted: Collection[str], verbatim: Collection[str]
    ) -> pd.DataFrame:
        side = _stack(list(file.batches(wanted, verbatim))).set_index(self._key)
        if not side.index.is_unique:
            twice = side.index[side.index.duplicated()][0]
            raise InputError(f"{file.path} cannot be joined: its id {twice!r} stands twice")
        return side


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is text in one batch becomes text in all."""
    text = {key for frame in frames for key, dtype in frame.dtypes.items() if dtype.kind != "f"}
    return pd.concat([frame.astype(dict.fromkeys(text, "str")) for frame in frames])
