"""A table of transfers, and perhaps one of accounts, read as a graph with units to score."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.cells import numbers_or_nan, tidy_frame, tidy_text
from qfraud.data.graph import TransferGraph
from qfraud.data.graph_roles import GraphColumns, Source, find_graph_columns, left_out_by_name
from qfraud.data.ids import refuse_respelled
from qfraud.data.labels import LabelReader
from qfraud.data.leaks import row_names
from qfraud.data.names import column_keys, find_column, listed, log_left_out
from qfraud.data.rows import Rows
from qfraud.data.times import in_seconds, times
from qfraud.features.graph.totals import own_features
from qfraud.model_api.settings import ColumnSettings

log = logging.getLogger(__name__)

_LARGEST_AMOUNT = 1e15


class FrameTable:
    """A user's DataFrame as a `Source`."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"columns are matched by name: pass a DataFrame, not {type(frame)}")
        if frame.empty:
            raise InputError(f"{name} has no rows")
        self.name, self.columns = name, column_keys(frame.columns.tolist(), name)
        self.titles = dict(zip(self.columns, map(str, frame.columns), strict=True))
        self._frame = frame.set_axis(self.columns, axis=1).set_axis(range(1, len(frame) + 1))

    def read(self, wanted: Collection[str], verbatim: Collection[str] = ()) -> pd.DataFrame:
        frame = tidy_frame(self._frame, wanted)
        for key in verbatim:  # through Arrow, which spells 7.0 as 7
            cells = self._frame[key]
            cells = cells if cells.dtype.kind in "fiu" else cells.astype("str")
            frame[key] = pa.array(cells).cast(pa.string()).to_pandas().array
        return frame


@dataclass(frozen=True)
class Books:
    """Units are the first accounts of the graph, or else its transfers, in their table's order."""

    graph: TransferGraph
    names: pd.Index  # of the graph's accounts
    cells: pd.DataFrame  # the units' own columns
    label: str | None  # the column
    labels: NDArray[np.int8]  # of the units; -1 for none
    ids: pd.Series | None  # of the units, named by its column's title
    banks: pd.Series | None  # indexed by account
    times: Floats | None  # of the units, if the latest of them make the fair test

    def require_both_classes(self, hint: str = "") -> None:
        if self.label is None:
            raise InputError(
                "found no label column; name it with --label, or a table of labelled accounts "
                f"with --accounts{hint}"
            )
        if len(np.unique(self.labels[self.labels >= 0])) < 2:
            raise InputError(f"the label column {self.label!r} needs both classes{hint}")

    def rows(self, units: Integers | None = None) -> Rows:
        """The units as the one who holds the whole graph sees them."""
        units = np.arange(len(self.cells)) if units is None else units
        return self.rows_in(self.graph, units, units)

    def rows_in(self, view: TransferGraph, units: Integers, numbers: Integers) -> Rows:
        """`numbers` are those of the units in `view`."""
        frame = own_features(view, numbers)
        frame = pd.concat([self.cells.iloc[units].set_axis(frame.index), frame], axis=1)
        return Rows(frame, self.labels[units], graph=view)


def read_books(
    transfers: Source,
    accounts: Source | None,
    settings: ColumnSettings,
    *,
    scored: str | None = None,
    features: Collection[str] | None = None,
    labelled: bool = True,
    bank: str | None = None,
) -> Books:
    """A model says what is `scored`, and its `features`; otherwise both are found."""
    found = find_graph_columns(transfers, accounts, settings, scored, labelled)
    table = accounts if accounts is not None and found.scores_accounts else transfers
    bank_table = accounts or transfers
    bank = bank and find_column(bank, bank_table.columns, "bank")
    left_out = None
    if features is None:
        others = [column for column in found.others if column != bank]
        left_out = left_out_by_name(others, table, settings.keep)
        features = [column for column in others if column not in left_out]
    elif missing := [column for column in features if column not in table.columns]:
        raise InputError(f"{table.name} lacks the model's feature columns {listed(missing)}")

    def read(own: Source, named: Sequence[str | None], ids: Sequence[str | None]) -> pd.DataFrame:
        if own is table:
            named, ids = [*named, *features, found.label], [*ids, found.id]
        verbatim = {column for column in (*ids, bank if own is bank_table else None) if column}
        return own.read({column for column in named if column} | verbatim, verbatim)

    moves = read(transfers, [found.amount, found.time], [*found.ends, *found.ends_banks])
    listing = known = None
    if accounts is not None:
        listing = read(accounts, [found.account_time], [found.account])
        known = _ids(listing[found.account], accounts.name)
    names, graph = _graph(moves, known, found, transfers.name)

    units = listing if listing is not None and found.scores_accounts else moves
    ids = None if found.id is None else units[found.id].rename(table.titles[found.id])
    if found.id in features:
        units[found.id] = tidy_text(pa.array(units[found.id], pa.string())).to_pandas().array
    banks = None
    if bank is not None:
        banks = _senders_banks(moves[bank], graph) if listing is None else listing[bank]
        banks = banks if listing is None else banks.reset_index(drop=True)
    cells = units[list(features)]
    if left_out is not None:
        serial = row_names(cells, settings.keep)
        cells = cells.drop(columns=list(serial))
        log_left_out(left_out | serial, table.titles)
    moments = graph.times if graph.scores_transfers else None
    if found.account_time is not None:
        moments = times(units[found.account_time])
    labels = _labels(units, found.label, settings.positive)
    return Books(graph, names, cells, found.label, labels, ids, banks, moments)


def _graph(
    moves: pd.DataFrame, known: pd.Series | None, found: GraphColumns, source: str
) -> tuple[pd.Index, TransferGraph]:
    """With the names of its accounts, of which those `known` come first."""
    ends = zip(found.ends, found.ends_banks, strict=True)
    names, sources, targets = _numbered(known, *(_parties(moves, *end, source) for end in ends))
    amounts, moments = _amounts(moves, found.amount, source), _moments(moves, found.time, source)
    return names, TransferGraph(
        len(names), sources, targets, amounts, moments, not found.scores_accounts
    )


def _labels(units: pd.DataFrame, column: str | None, positive: str | None) -> NDArray[np.int8]:
    if column is None:
        return np.full(len(units), -1, np.int8)
    reader = LabelReader(column, positive)
    labels = reader.read(units)
    if (labels >= 0).any():
        reader.check(both_classes=False)
    return labels


def _refuse(bad: pd.Series | Flags, cells: pd.Series, problem: str) -> None:
    if count := np.count_nonzero(bad):
        others = f" (and {count - 1:,} more)" if count > 1 else ""
        raise InputError(f"{problem} in column {cells.name!r}, row {cells[bad].index[0]}{others}")


def _ids(cells: pd.Series, source: str) -> pd.Series:
    """Compared as text, so that 007 is not 7."""
    ids = cells.astype("str").str.strip()
    _refuse(ids.isna() | (ids == ""), cells, f"{source} lacks an account id")
    return ids


def _parties(moves: pd.DataFrame, column: str, bank: str | None, source: str) -> pd.Series:
    ids = _ids(moves[column], source)
    return ids if bank is None else _ids(moves[bank], source) + "/" + ids


def _numbered(
    known: pd.Series | None, sources: pd.Series, targets: pd.Series
) -> tuple[pd.Index, Integers, Integers]:
    if known is not None and (twice := known.duplicated()).any():
        _refuse(twice, known, f"the account id {known[twice].iloc[0][:60]!r} stands twice")
    codes, names = pd.factorize(pd.concat([known, sources, targets]))
    ends = codes[len(codes) - 2 * len(sources) :].astype(np.int64).reshape(2, -1)
    if known is not None and len(names) > len(known):
        if ends.min() >= len(known):
            raise InputError(
                f"no transfer names any of the accounts: transfers have ids such as "
                f"{sources.iloc[0][:60]!r}, and accounts such as {known.iloc[0][:60]!r}"
            )
        idle = np.bincount(ends.ravel(), minlength=len(known))[: len(known)] == 0
        files = "the transfers and the accounts"
        refuse_respelled(names[len(known) :], names[: len(known)][idle], files)
        log.info(
            "%s accounts, such as %r, are not in the accounts' table, and count as other banks'",
            *(f"{len(names) - len(known):,}", names[len(known)][:60]),
        )
    return names, ends[0], ends[1]


def _amounts(moves: pd.DataFrame, column: str | None, source: str) -> Floats:
    if column is None:
        log.warning("%s has no amount column, so each transfer counts as 1", source)
        return np.ones(len(moves))
    amounts, cells = numbers_or_nan(moves[column]), moves[column]
    _refuse(np.isnan(amounts), cells, f"{source} has a missing amount, or one that is no number,")
    _refuse(amounts < 0, cells, f"{source} has a negative amount")
    _refuse(amounts > _LARGEST_AMOUNT, cells, f"{source} has an amount above {_LARGEST_AMOUNT:g}")
    return amounts + 0.0  # no -0.0, whose bits differ


def _moments(moves: pd.DataFrame, column: str | None, source: str) -> Floats:
    if column is None:
        return np.zeros(len(moves))
    moments = times(moves[column])
    _refuse(np.isnan(moments), moves[column], f"{source} has a missing time")
    return in_seconds(moments, moves[column]) + 0.0


def _senders_banks(cells: pd.Series, graph: TransferGraph) -> pd.Series:
    """An account that sends nothing is at no bank of these."""
    by_sender = cells.groupby(graph.sources)
    several = by_sender.transform("nunique") > 1
    _refuse(several, cells, "an account sends from two banks")
    return by_sender.first()
