"""A table of transfers, and perhaps one of accounts, read as a graph with entities to score."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.core.errors import InputError
from qfraud.data.cells import ENTITY_INDEX, numbers_or_nan
from qfraud.data.column_types import read_for_training
from qfraud.data.graph import TransferGraph
from qfraud.data.graph_roles import GraphColumns, find_graph_columns
from qfraud.data.ids import refuse_respelled
from qfraud.data.leaks import row_names
from qfraud.data.names import find_column, log_left_out, require_columns
from qfraud.data.roles import left_out_by_name
from qfraud.data.rows import Rows
from qfraud.data.schema import Column, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.table_reader import read_labels
from qfraud.data.times import graph_times, times
from qfraud.data.typed import Typing

log = logging.getLogger(__name__)

_LARGEST_AMOUNT = 1e15


@dataclass(frozen=True)
class GraphDataset:
    """The entities are the graph's first accounts, or its transfers, in their table's order."""

    rows: Rows
    ids: pd.Series | None  # of the entities, named by its column's title
    banks: pd.Series | None  # indexed by account
    times: Floats | None  # of the entities, if the latest of them make the fair test

    def require_both_classes(self, hint: str = "") -> None:
        if (label := self.rows.schema.label) is None:
            raise InputError(
                "found no label column; name it with --label, or a table of labelled accounts "
                f"with --accounts{hint}"
            )
        if len(np.unique(self.rows.labelled().labels)) < 2:
            raise InputError(f"the label column {label!r} needs both classes{hint}")


def read_graph(
    data: Source,
    settings: ColumnSettings,
    *,
    trained: Schema | None = None,
    features: Collection[str] = (),
    labelled: bool = True,
    bank: str | None = None,
    categories: Collection[str] = (),
) -> GraphDataset:
    """A model gives the schema it was `trained` with and its `features`; else they are found."""
    transfers, accounts = data.transfers or data, data if data.transfers else None
    entity = trained.entity if trained else None
    found = find_graph_columns(transfers, accounts, settings, entity, labelled)
    table = data if found.scores_accounts else transfers
    bank, kept = bank and find_column(bank, data.columns, "bank"), [*settings.keep, *categories]
    schema = found.schema().changed(**settings.model_dump(include={"positive", "unlabelled"}))
    if trained is None:
        others = [column for column in found.others if column != bank]
        # The scored table's time would tell only how late a row is.
        left_out = left_out_by_name(others, table.columns, kept, has_time=True)
        features = [column for column in others if column not in left_out]
    else:
        schema = schema.with_columns(_under_new_names(trained, found))
    require_columns(features, table.columns, table.name, {})

    def read(
        source: Source, named: Sequence[str | None], ids: Sequence[str | None]
    ) -> pd.DataFrame:
        nonlocal schema
        typed = features if source is table else ()
        if source is table:
            named, ids = [*named, found.label], [*ids, found.id]
        also = {*filter(None, named)} - {*typed}
        verbatim = {column for column in (*ids, bank if source is data else None) if column}
        if trained is None:
            frame, more = read_for_training(source, typed, also, verbatim, categories=categories)
            schema = schema.changed(titles=schema.titles + more.titles).with_columns(more.columns)
        else:
            frame = Typing(schema, typed)(source.read({*typed, *also, *verbatim}, verbatim, schema))
        if frame.empty:
            raise InputError(f"{source.name} has no rows")
        return frame

    moves = read(transfers, [found.amount, found.time], [*found.ends, *found.ends_banks])
    listing = known = banks = None
    if accounts is not None:
        listing = read(accounts, [found.account_time], [found.account])
        known = _ids(listing[found.account], accounts.name)
    moments = np.zeros(len(moves))
    if found.time is not None:
        moments, clock = graph_times(moves[found.time], schema.column(found.time))
        _refuse(np.isnan(moments), moves[found.time], f"{transfers.name} has a missing time")
        schema = schema.with_columns([clock])
    graph = _graph(moves, known, moments + 0.0, found, transfers.name)
    scored = listing if listing is not None and found.scores_accounts else moves
    ids = None if found.id is None else scored[found.id].rename(table.titles[found.id])
    if bank is not None and listing is not None:
        banks = listing[bank].reset_index(drop=True)
    elif bank is not None:
        banks = _senders_banks(moves[bank], graph)
    cells = scored[list(features)]
    if trained and found.id and found.id in features:  # as --id can make it
        cells = Typing(schema, [found.id]).of_verbatim(cells)
    if trained is None:
        serial = row_names(cells, [*kept, *schema.of_kind("date", "time_of_day")])
        cells = cells.drop(columns=list(serial))
        log_left_out(left_out | serial, table.titles)
        schema = schema.only(cells.columns.tolist())
    split_by = graph.times if graph.scores_transfers else None
    if found.account_time is not None:
        split_by = times(scored[found.account_time])
    labels = read_labels(scored, table, schema, both_classes=False)
    cells = cells.set_axis(pd.RangeIndex(len(cells), name=ENTITY_INDEX))
    return GraphDataset(Rows(cells, labels, None, graph, schema), ids, banks, split_by)


def _under_new_names(trained: Schema, found: GraphColumns) -> list[Column]:
    """The time and the amount are read as in training, whatever this file calls them."""
    names = {trained.time: found.time, trained.amount: found.amount}
    return [c.changed(name=names.get(c.name) or c.name) for c in trained.columns]


def _graph(
    moves: pd.DataFrame, known: pd.Series | None, moments: Floats, found: GraphColumns, source: str
) -> TransferGraph:
    """The accounts that are `known` get the first numbers."""
    ends = zip(found.ends, found.ends_banks, strict=True)
    names, sources, targets = _numbered(known, *(_parties(moves, *end, source) for end in ends))
    amounts, scores_transfers = _amounts(moves, found.amount, source), not found.scores_accounts
    return TransferGraph(len(names), sources, targets, amounts, moments, scores_transfers, names)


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


def _senders_banks(cells: pd.Series, graph: TransferGraph) -> pd.Series:
    """An account that sends nothing is at no bank of these."""
    by_sender = cells.groupby(graph.sources)
    several = by_sender.transform("nunique") > 1
    _refuse(several, cells, "an account sends from two banks")
    return by_sender.first()
