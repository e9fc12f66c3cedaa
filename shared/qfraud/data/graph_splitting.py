"""Reading a graph's files for training, and holding out its test units."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.arrays import Flags
from qfraud.core.errors import InputError
from qfraud.data.dataset import Dataset
from qfraud.data.graph_reader import Books, read_books
from qfraud.data.rows import Rows, hold_out_test
from qfraud.model_api.settings import ColumnSettings


def graph_tables(data: Dataset, settings: ColumnSettings) -> tuple[Dataset, Dataset | None]:
    """The transfers, and the accounts, which `data` or `--accounts` or both may name."""
    named = [Path(settings.accounts)] if settings.accounts else []
    if data.transfers is None:
        return data, Dataset(named, settings.id) if named else None
    return data.transfers, data.extended(named)


def read_and_split(
    paths: Sequence[Path],
    test_paths: Sequence[Path],
    settings: ColumnSettings,
    rng: np.random.Generator,
    bank: str | None = None,
) -> tuple[Books, Flags, str]:
    """The graph, which of its units are for testing, and in words how they were chosen.

    `test_paths` hold more rows of the labelled table: they join the graph, and are the test units.
    """
    tables = list(graph_tables(Dataset(paths, settings.id), settings))
    training = None
    if test_paths:
        test = Dataset(test_paths, settings.id)
        alike = [own for own in tables if own and {*own.columns} == {*test.columns}]
        if not alike:
            raise InputError(f"the test file {test.name} needs the labelled table's columns")
        training = alike[0]
        tables[tables.index(training)] = training.extended(test_paths)
    transfers, accounts = tables
    assert transfers is not None
    books = read_books(transfers, accounts, settings, bank=bank)
    pa.default_memory_pool().release_unused()  # Arrow would keep what the ids took as text
    graph, units = books.graph, np.arange(len(books.cells))
    kind = "transfers" if graph.scores_transfers else "accounts"
    if training is not None:
        if (training.columns == transfers.columns) != graph.scores_transfers:
            raise InputError(f"the labels are on {kind}, so the test file must list {kind}")
        held = units >= len(training.read(training.columns[:1]))
        return books, held, f"the {kind} of {', '.join(map(str, test_paths))}"

    frame, time, labelled = pd.DataFrame({"unit": units}), None, books.labels >= 0
    if books.times is not None and np.ptp(books.times) > 0:
        frame["time"], time = books.times, "time"
    held = hold_out_test(Rows(frame, books.labels, time), rng) & (labelled | bool(time))
    share = f"{held[labelled].sum() / max(labelled.sum(), 1):.0%}"
    return books, held, f"{'the latest' if time else 'a random'} {share} of the labelled {kind}"
