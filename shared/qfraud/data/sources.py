"""Where rows come from: files or DataFrames, behind one interface."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pandas as pd

from qfraud.data.dataset import Dataset
from qfraud.data.frame import Frame
from qfraud.data.schema import UNKNOWN, DecimalMark, Schema
from qfraud.data.settings import ColumnSettings


class Source(Protocol):
    """A table. Of a graph's two tables this is the accounts, and `transfers` is the other."""

    name: str
    columns: list[str]  # as keys
    titles: dict[str, str]  # each key as the user spelled it
    is_shard: bool  # and so has 1 for fraud, whatever the label was in the user's own file

    @property
    def transfers(self) -> "Source | None": ...

    def decimal_marks(self) -> dict[str, DecimalMark]:
        """Those that a schema should store."""

    def categorical(self) -> list[str]:
        """The columns whose own type says that they are categories."""

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> Iterator[pd.DataFrame]:
        """The `wanted` columns, tidy. Those that are `verbatim` stay text, as written."""

    def read(
        self, wanted: Collection[str], verbatim: Collection[str] = (), schema: Schema = UNKNOWN
    ) -> pd.DataFrame:
        """All batches in one."""


def open_files(paths: Sequence[Path], settings: ColumnSettings) -> Dataset:
    """DATA, with the table of accounts that `--accounts` may name."""
    data = Dataset(paths, settings)
    if settings.accounts is None:
        return data
    named = [Path(settings.accounts)]
    accounts = data.extended(named) if data.transfers else Dataset(named, settings)
    accounts.transfers = data.transfers or data
    return accounts


def open_frames(
    table: pd.DataFrame, accounts: pd.DataFrame | None = None, *, as_graph: bool = False
) -> Source:
    """Messages name a table's rows by their index, and number a graph's from 1."""
    if not as_graph:
        return Frame(table, "the table")
    transfers = Frame(table, "the table of transfers", numbered=True)
    if accounts is None:
        return transfers
    return Frame(accounts, "the table of accounts", transfers, numbered=True)
