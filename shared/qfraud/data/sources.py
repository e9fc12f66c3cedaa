"""Where rows come from: files or DataFrames, behind one interface."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa

from qfraud.core.errors import InputError
from qfraud.data.cells import tidy_frame
from qfraud.data.dataset import Dataset
from qfraud.data.names import column_keys
from qfraud.data.settings import ColumnSettings


class Source(Protocol):
    """A table. Of a graph's two tables this is the accounts, and `transfers` is the other."""

    name: str
    columns: list[str]  # as keys
    titles: dict[str, str]  # each key as the user spelled it
    is_shard: bool  # and so has 1 for fraud, whatever the label was in the user's own file

    @property
    def transfers(self) -> "Source | None": ...

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """The `wanted` columns, tidy. Those that are `verbatim` stay text, as written."""

    def read(self, wanted: Collection[str], verbatim: Collection[str] = ()) -> pd.DataFrame:
        """All batches in one."""


def open_files(paths: Sequence[Path], settings: ColumnSettings) -> Dataset:
    """DATA, with the table of accounts that `--accounts` may name."""
    data = Dataset(paths, settings.id)
    if settings.accounts is None:
        return data
    named = [Path(settings.accounts)]
    accounts = data.extended(named) if data.transfers else Dataset(named, settings.id)
    accounts.transfers = data.transfers or data
    return accounts


def open_frames(
    table: pd.DataFrame,
    accounts: pd.DataFrame | None = None,
    timestamps: Collection[str] = (),
    *,
    as_graph: bool = False,
) -> Source:
    """Messages name a table's rows by their index, and number a graph's from 1."""
    if not as_graph:
        return _Frame(table, "the table", timestamps)
    transfers = _Frame(table, "the table of transfers", timestamps, numbered=True)
    if accounts is None:
        return transfers
    return _Frame(accounts, "the table of accounts", timestamps, transfers, numbered=True)


class _Frame:
    is_shard = False

    def __init__(
        self,
        frame: pd.DataFrame,
        name: str,
        timestamps: Collection[str],
        transfers: Source | None = None,
        numbered: bool = False,
    ) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"columns are matched by name: pass a DataFrame, not {type(frame)}")
        if numbered:
            frame = frame.set_axis(range(1, len(frame) + 1))
        self._frame, self._timestamps, titles = frame, timestamps, frame.columns.tolist()
        self.name, self.columns, self.transfers = name, column_keys(titles, name), transfers
        self.titles = dict(zip(self.columns, map(str, titles), strict=True))

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = ()
    ) -> Iterator[pd.DataFrame]:
        yield self.read(wanted, verbatim)

    def read(self, wanted: Collection[str], verbatim: Collection[str] = ()) -> pd.DataFrame:
        frame = tidy_frame(self._frame, {*wanted} - {*verbatim}, self._timestamps)
        for key in verbatim:  # through Arrow, which spells 7.0 as 7
            cells = self._frame.iloc[:, self.columns.index(key)]
            cells = cells if cells.dtype.kind in "fiu" else cells.astype("str")
            frame[key] = pa.array(cells).cast(pa.string()).to_pandas().array
        return frame
