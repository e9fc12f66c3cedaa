"""Partitioning one table's rows, or one graph's accounts, among banks."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from qfraud.core.arrays import Integers
from qfraud.core.errors import InputError
from qfraud.data.cells import ENTITY_INDEX, category_name
from qfraud.data.entities import holder_of
from qfraud.data.graph import TransferGraph
from qfraud.data.keys import NO_KEY
from qfraud.data.loader import TrainingData
from qfraud.data.rows import Rows
from qfraud.data.schema import Timeline
from qfraud.data.transactions import Transactions
from qfraud.features.history.homes import Homes
from qfraud.features.pipeline import derive
from qfraud.federation.kits import MAX_NAME_BYTES
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud_lab.settings import MAX_CLIENTS, SERVER_CONFIG, ShardingSettings


@dataclass(frozen=True)
class Shard:
    name: str
    rows: Rows  # for training and validation
    test: Rows
    # What the rows go on from, in a run that has a start model.
    past: Transactions | None = field(default=None, kw_only=True)

    def derived(self, settings: TrainingSettings) -> Self:
        """With the columns that a participant would derive for the model, but for a history's."""
        derivations = model_spec(settings.model).derivations(settings)
        rows, test = derive(self.rows, derivations), derive(self.test, derivations)
        return replace(self, rows=rows, test=test)


def partition(
    rows: Rows, test: Rows, settings: ShardingSettings, column: str | None, rng: np.random.Generator
) -> list[Shard]:
    """With a `column`, a bank for each of its values, and the column is no feature."""
    if column is not None:
        banks, test_banks, names = _by_column(rows.frame[column], test.frame[column])
        rows, test = (replace(r, frame=r.frame.drop(columns=column)) for r in (rows, test))
    else:
        if settings.clients > len(rows):
            raise InputError(f"{settings.clients} clients cannot share {len(rows)} training rows")
        fractions = _fractions(settings, rng)
        if (timeline := rows.schema.timeline) and holder_of(timeline):
            banks, test_banks = _by_card([rows, test], timeline, fractions, rng)
        else:  # copies of a row go to one bank, where they stay on one side of the validation split
            banks, test_banks = (
                _by_fractions(side.twins(), side.labels, fractions, rng) for side in (rows, test)
            )
    if settings.bank is None:
        clients = settings.clients if column is None else len(names)
        names = [bank_name(number, clients) for number in range(1, clients + 1)]
    parts = _split(rows, banks, len(names)), _split(test, test_banks, len(names))
    return [Shard(*shard) for shard in zip(names, *parts, strict=True)]


def bank_name(number: int, count: int) -> str:
    return f"bank-{number:0{max(len(str(count)), 2)}}"


def _fractions(settings: ShardingSettings, rng: np.random.Generator) -> np.ndarray:
    """Each bank's fraction of all rows, (1, banks), or of each class, (2, banks)."""
    if settings.sharding == "random":
        return np.full((1, settings.clients), 1 / settings.clients)
    classes = 2 if settings.sharding == "label-skew" else 1
    return rng.dirichlet(np.full(settings.clients, settings.alpha), classes)


def _by_card(
    sides: list[Rows], timeline: Timeline, fractions: np.ndarray, rng: np.random.Generator
) -> list[Integers]:
    """All of a card's rows go to one bank. For a skew, a card counts as fraud if it has one."""
    parts = [Transactions.of(side, timeline) for side in sides]
    keys = [part.keys[timeline.key_columns[0]] for part in parts]
    cards = np.setdiff1d(np.concatenate([pd.unique(some) for some in keys]), [NO_KEY])
    has_fraud = np.isin(cards, keys[0][sides[0].labels == 1]).astype(np.int8)
    homes = Homes(cards, _by_fractions(np.arange(len(cards)), has_fraud, fractions, rng))
    return [homes.banks_of(part, timeline, fractions.shape[1]) for part in parts]


def _by_fractions(
    twins: Integers, labels: np.ndarray, fractions: np.ndarray, rng: np.random.Generator
) -> Integers:
    """Rows with the same number in `twins` go to one bank."""
    strata = np.zeros(twins.max(initial=-1) + 1, np.int8)
    if len(fractions) > 1:
        strata[twins] = labels
    banks = np.zeros(len(strata), np.int64)
    by_stratum = dict(enumerate(fractions))
    if (strata < 0).any():  # rows with no label go where the legitimate ones do
        by_stratum[-1] = fractions[0]
    for stratum, of_stratum in by_stratum.items():
        members = rng.permutation(np.flatnonzero(strata == stratum))
        ends = np.cumsum(of_stratum)[:-1] * len(members)
        banks[members] = np.searchsorted(ends, np.arange(len(members)) + 0.5)
    return banks[twins]


def _by_column(column: pd.Series, test_column: pd.Series) -> tuple[Integers, Integers, list[str]]:
    """Rows with no value make a bank of their own."""
    codes, distinct = pd.factorize(pd.concat([column, test_column]), use_na_sentinel=False)
    keys = [_bank_key(cell) for cell in distinct]
    _, firsts, banks = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) > MAX_CLIENTS:
        raise InputError(
            f"the bank column {column.name!r} has {len(firsts):,} values; "
            f"the limit is {MAX_CLIENTS:,} clients"
        )
    return banks[codes[: len(column)]], banks[codes[len(column) :]], _client_names(distinct[firsts])


def _client_names(cells: Iterable[object]) -> list[str]:
    """Each value as it is written, as far as it can name a client and its folder on any system."""
    names: dict[str, str] = {}
    for cell in cells:
        text = "" if _bank_key(cell) == "nan" else str(cell)
        short = re.sub(r"[^\w &+.,()'-]", "_", text).encode()[: MAX_NAME_BYTES - 6]
        name = stem = short.decode(errors="ignore").strip(" .") or "unnamed"
        for number in itertools.count(2):
            if name.casefold() not in (*names, SERVER_CONFIG):
                break
            name = f"{stem}-{number}"
        names[name.casefold()] = name
    return list(names.values())


def _bank_key(cell: object) -> str:
    """Bank 007 is not bank 7."""
    text = str(cell).strip()
    return text if re.fullmatch(r"0\d+", text) else category_name(text or "nan")


def _split(rows: Rows, banks: Integers, count: int) -> list[Rows]:
    ends = np.cumsum(np.bincount(banks, minlength=count))[:-1]
    return [rows.take(places) for places in np.split(np.argsort(banks, kind="stable"), ends)]


def partition_graph(
    data: TrainingData, settings: ShardingSettings, rng: np.random.Generator
) -> Iterator[tuple[Shard, Shard]]:
    """Each bank's entities twice: with only the transfers that it sees, and in the whole graph."""
    graph, whole = data.rows.graph, Rows.stack([data.rows, data.test])
    assert graph is not None
    owners = graph.owners(whole.frame.index.to_numpy())
    accounts = np.arange(graph.accounts if graph.scores_transfers else len(owners))
    if data.banks is not None:
        accounts = np.union1d(data.banks.index, owners)
    frame, column = pd.DataFrame({":account": accounts}, index=accounts), None
    if data.banks is not None:
        frame[column := str(data.banks.name)] = data.banks
    elif settings.sharding == "community" and settings.clients <= len(accounts):
        frame[column := "community"] = by_community(graph, len(accounts), settings.clients, rng)
    # For a skew, an account counts as fraud if it sends one.
    table = Rows(frame, np.isin(accounts, owners[whole.labels == 1]).astype(np.int8))
    for bank in partition(table, table.take(np.arange(0)), settings, column, rng):
        is_its = np.zeros(graph.accounts, bool)
        is_its[bank.rows.frame.index] = True
        view, numbers = graph.seen_by(is_its)
        pooled = [
            r.take(is_its[graph.owners(r.frame.index.to_numpy())])
            for r in (data.rows, data.test.labelled())
        ]
        seen = (_in_view(rows, view, numbers) for rows in pooled)
        yield Shard(bank.name, *seen), Shard(bank.name, *pooled)


def _in_view(rows: Rows, view: TransferGraph, numbers: Integers) -> Rows:
    index = pd.Index(numbers[rows.frame.index], name=ENTITY_INDEX)
    return replace(rows, frame=rows.frame.set_axis(index), graph=view)


def by_community(
    graph: TransferGraph, accounts: int, banks: int, rng: np.random.Generator
) -> Integers:
    """Banks of equal size for the first `accounts`, filled with one Louvain community at a time."""
    import networkx

    linked = networkx.empty_graph(graph.accounts)
    linked.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    found = networkx.community.louvain_communities(linked, seed=int(rng.integers(2**31)))
    largest_first = sorted(found, key=len, reverse=True)
    order = np.concatenate([sorted(community) for community in largest_first])
    result = np.empty(accounts, np.int64)
    result[order[order < accounts]] = np.arange(accounts) * banks // accounts
    return result
