"""Dealing a graph's accounts to banks. Each gets only the transfers that touch its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qfraud.core.arrays import Integers
from qfraud.core.seeds import stream
from qfraud.data.graph import TransferGraph
from qfraud.data.graph_reader import Books
from qfraud.data.graph_splitting import read_and_split
from qfraud.data.leaks import warn_of_target_leakage
from qfraud.data.roles import Roles
from qfraud.data.rows import Rows
from qfraud.features.derivations import TRANSFER_AMOUNT
from qfraud.model_api.model_file import Model
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard, partition
from qfraud_lab.simulation import Banks


@dataclass(frozen=True, kw_only=True)
class GraphBanks(Banks):
    books: Books
    units: list[tuple[Integers, Integers]]  # each shard's rows and test rows, in the whole graph

    def pooled(self) -> list[Shard]:
        return [
            Shard(shard.name, *map(self.books.rows, own))
            for shard, own in zip(self.shards, self.units, strict=True)
        ]

    def other_figures(self, model: Model) -> dict[str, Any]:
        from qfraud.models.qtgnn.detector import GraphDetector

        test = np.concatenate([own for _, own in self.units])
        rate = model.card.settings.get("fraud_rate")
        histogram = GraphDetector(model).histogram_of(self.books, rate, test)
        return super().other_figures(model) | {
            "whole_graph": histogram.metrics(model.card.threshold)
        }


def load_graph_banks(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: SimulationSettings
) -> GraphBanks:
    test_stream = stream(settings.seed, "test")
    books, held, how = read_and_split(paths, test_paths, settings, test_stream, settings.bank)
    if settings.learning != "unsupervised":
        books.require_both_classes("; to train with no labels, add --learning unsupervised")
    cells = books.cells.assign(
        **{TRANSFER_AMOUNT: books.graph.amounts} if books.graph.scores_transfers else {}
    )
    suspects = warn_of_target_leakage(Rows(cells, np.where(held, -1, books.labels)), settings.keep)
    owners = books.graph.owners(np.arange(len(held)))
    shards, units = [], []
    for bank in _deal_accounts(books, owners, settings):
        own = np.zeros(books.graph.accounts, bool)
        own[bank.rows.frame.index] = True
        view, numbers = books.graph.seen_by(own)
        tested = held & (books.labels >= 0)
        units.append((np.flatnonzero(own[owners] & ~held), np.flatnonzero(own[owners] & tested)))
        shards.append(Shard(bank.name, *(books.rows_in(view, u, numbers[u]) for u in units[-1])))
    roles = Roles(books.label, None, None, {})
    return GraphBanks(
        shards,
        roles,
        f"{how}, each as its own bank sees it",
        giveaways=suspects,
        books=books,
        units=units,
    )


def _deal_accounts(books: Books, owners: Integers, settings: SimulationSettings) -> list[Shard]:
    """Shards of a table with a row for each account. For a skew, sending fraud is its label."""
    graph, rng = books.graph, stream(settings.seed, "deal")
    accounts = np.arange(graph.accounts if graph.scores_transfers else len(owners))
    if books.banks is not None:
        accounts = np.union1d(books.banks.index, owners)
    frame, column = pd.DataFrame({":account": accounts}, index=accounts), None
    if books.banks is not None:
        column = str(books.banks.name)
        frame[column] = books.banks
    elif settings.sharding == "community" and settings.clients <= len(accounts):
        column = "community"
        frame[column] = by_community(graph, len(accounts), settings.clients, rng)
    rows = Rows(frame, np.isin(accounts, owners[books.labels == 1]).astype(np.int8))
    return partition(rows, rows.take(np.arange(0)), settings, column, rng)


def by_community(
    graph: TransferGraph, accounts: int, banks: int, rng: np.random.Generator
) -> Integers:
    """Banks of equal size for the first `accounts`, filled with one Louvain community at a time."""
    import networkx

    linked = networkx.empty_graph(graph.accounts)
    linked.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    found = networkx.community.louvain_communities(linked, seed=int(rng.integers(2**31)))
    order = np.concatenate([sorted(own) for own in sorted(found, key=len, reverse=True)])
    result = np.empty(accounts, np.int64)
    result[order[order < accounts]] = np.arange(accounts) * banks // accounts
    return result
