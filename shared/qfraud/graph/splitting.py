"""Reading a graph's files for training, and holding out its test units."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qfraud.arrays import Flags
from qfraud.data.dataset import Dataset
from qfraud.data.rows import Rows, hold_out_test
from qfraud.errors import InputError
from qfraud.graph.books import Books, read_books
from qfraud.settings import ColumnSettings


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
    files = [list(paths), [Path(settings.accounts)] if settings.accounts else []]
    if test_paths:
        columns = set(Dataset(test_paths).columns)
        alike = [own for own in files if own and set(Dataset(own).columns) == columns]
        if not alike:
            raise InputError(f"the test file {test_paths[0]} needs the labelled table's columns")
        training = Dataset(alike[0])
        alike[0] += test_paths
    accounts = Dataset(files[1], settings.id) if files[1] else None
    books = read_books(Dataset(files[0]), accounts, settings, bank=bank)
    graph, units = books.graph, np.arange(len(books.cells))
    kind = "transfers" if graph.scores_transfers else "accounts"
    if test_paths:
        if (alike[0] is files[0]) != graph.scores_transfers:
            raise InputError(f"the labels are on {kind}, so the test file must list {kind}")
        held = units >= len(training.read(training.columns[:1]))
        return books, held, f"the {kind} of {', '.join(map(str, test_paths))}"

    frame, time = pd.DataFrame({"unit": units}), None
    if graph.scores_transfers and np.ptp(graph.times) > 0:
        frame["time"], time = graph.times, "time"
    held = hold_out_test(Rows(frame, books.labels, time), rng)
    share = f"{held[books.labels >= 0].sum() / max((books.labels >= 0).sum(), 1):.0%}"
    return books, held, f"{'the latest' if time else 'a random'} {share} of the labelled {kind}"
