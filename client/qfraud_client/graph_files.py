"""A bank's rows from its own graph, and the file that holds a shard's part of a graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.graph import TransferGraph
from qfraud.data.rows import Rows
from qfraud.model_api.settings import ColumnSettings

GRAPH_FILE_NAME = "graph.parquet"
_COLUMNS = {"sources": np.int64, "targets": np.int64, "amounts": np.float64, "times": np.float64}


def own_graph_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: ColumnSettings
) -> tuple[Rows, Rows]:
    from qfraud.data.graph_splitting import read_and_split

    books, held, _ = read_and_split(paths, test_paths, settings, stream(0, "test"))
    return books.rows(np.flatnonzero(~held)), books.rows(np.flatnonzero(held))


def graph_bytes(graph: TransferGraph) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.table({name: getattr(graph, name) for name in _COLUMNS})
    pyarrow.parquet.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def read_graph(path: Path, accounts: int, scores_transfers: bool) -> TransferGraph:
    try:
        table = pyarrow.parquet.ParquetFile(path).read(use_threads=False)
        arrays: list[Any] = [np.array(table[name], dtype) for name, dtype in _COLUMNS.items()]
    except (OSError, pa.ArrowException, KeyError, ValueError):
        raise InputError(f"the shard's graph {path} is missing or damaged") from None
    sources, targets, amounts, times = arrays
    ends = np.append(sources, targets)
    # Compiled walks check no bounds.
    in_range = ((ends >= 0) & (ends < accounts)).all() and (amounts >= 0).all()
    if not (in_range and np.isfinite([amounts, times]).all()):
        raise InputError(f"the shard's graph {path} does not fit the rows beside it")
    return TransferGraph(accounts, sources, targets, amounts, times, scores_transfers)
