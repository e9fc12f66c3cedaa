"""A shard: a bank's tidy rows as Parquet, which says itself which column is which.

Any Parquet reader can open one. This one skips the guessing, which could come out differently on a
small piece of a table than on the whole, and accepts a file with no rows.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from qfraud.core.errors import InputError
from qfraud.data.cells import ENTITY_INDEX
from qfraud.data.graph import TransferGraph
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema

FORMAT_VERSION = 1
FILE_NAMES = "data.parquet", "test.parquet", "graph.parquet", "schema.json"
ROWS_FILE_NAME, TEST_FILE_NAME, GRAPH_FILE_NAME, SCHEMA_FILE_NAME = FILE_NAMES
CARD_KEY = b"qfraud-shard"
_NO_LABEL = ":label"  # in place of a label column, with -1 in every row
_ENTITY = ":unit"  # the row's account or transfer, in the graph that lies beside the file
_GRAPH = {"sources": np.int64, "targets": np.int64, "amounts": np.float64, "times": np.float64}


class _StoredSchema(Schema):
    format_version: Literal[1] = 1


def shard_files(rows: Rows, test: Rows) -> dict[str, bytes]:
    """The content of each file in a bank's folder."""
    schema = _StoredSchema(**rows.schema.model_dump()).model_dump_json(indent=1).encode()
    files = {ROWS_FILE_NAME: _rows(rows), TEST_FILE_NAME: _rows(test), SCHEMA_FILE_NAME: schema}
    if rows.graph is not None:
        files[GRAPH_FILE_NAME] = _parquet(pa.table({c: getattr(rows.graph, c) for c in _GRAPH}))
    return files


def _rows(rows: Rows) -> bytes:
    label = rows.schema.label or _NO_LABEL
    table = pa.Table.from_pandas(rows.frame, preserve_index=False)
    table = table.append_column(label, pa.array(rows.labels))
    card: dict[str, object] = {"format_version": FORMAT_VERSION, "label": label, "time": rows.time}
    if rows.period is not None:
        card["period"] = rows.period
    if rows.is_held_out:
        card["held_out"] = True
    if rows.graph is not None:
        table = table.append_column(_ENTITY, pa.array(rows.frame.index, pa.int64()))
        card["graph"] = rows.graph.accounts, rows.graph.scores_transfers
    return _parquet(table.replace_schema_metadata({CARD_KEY: json.dumps(card)}))


def _parquet(table: Any) -> bytes:
    pyarrow.parquet.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
    return bytes(sink.getvalue())


def read_shard(path: Path) -> Rows | None:
    """None for any other file, and for one changed since: the general reader is for those."""
    try:
        file = pyarrow.parquet.ParquetFile(path)
        card = json.loads((file.schema_arrow.metadata or {})[CARD_KEY])
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format than this qfraud reads; upgrade it")
        frame = file.read(use_threads=False).to_pandas(use_threads=False)
        labels, time = frame.pop(card["label"]).to_numpy(), card["time"]
        entities = frame.pop(_ENTITY).to_numpy() if "graph" in card else None
    except (OSError, pa.ArrowException, KeyError, TypeError, json.JSONDecodeError):
        return None
    tidy = all(dtype in ("float64", "float32", "str") for dtype in frame.dtypes)
    if not (tidy and np.isin(labels, (-1, 0, 1)).all() and (time is None or time in frame)):
        return None
    schema, graph = _read_schema(path.with_name(SCHEMA_FILE_NAME)), None
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    if entities is not None:
        graph = _read_graph(path.with_name(GRAPH_FILE_NAME), *card["graph"])
        if ((entities < 0) | (entities >= graph.entities)).any():
            raise InputError(f"the shard {path} does not fit the graph beside it")
        frame.index = pd.Index(entities, name=ENTITY_INDEX)
        schema = schema.changed(entity="transfer" if graph.scores_transfers else "account")
    period = tuple(card["period"]) if "period" in card else None
    rows = Rows(frame, labels.astype(np.int8), time, graph, schema, period=period)
    return replace(rows, is_held_out=card.get("held_out") is True)


def holds_held_out_rows(path: Path) -> bool:
    return (rows := read_shard(path)) is not None and rows.is_held_out


def _read_schema(path: Path) -> Schema:
    """Without it a bank trains the same model, which then does not record the columns' roles."""
    try:
        return Schema.pick(_StoredSchema.model_validate_json(path.read_bytes()))
    except FileNotFoundError:
        return Schema()
    except ValueError:
        raise InputError(f"the shard's schema {path} is damaged, or has a newer format") from None


def _read_graph(path: Path, accounts: int, scores_transfers: bool) -> TransferGraph:
    try:
        table = pyarrow.parquet.ParquetFile(path).read(use_threads=False)
        arrays: list[Any] = [np.array(table[name], dtype) for name, dtype in _GRAPH.items()]
    except (OSError, pa.ArrowException, KeyError, ValueError):
        raise InputError(f"the shard's graph {path} is missing or damaged") from None
    sources, targets, amounts, times = arrays
    ends = np.append(sources, targets)
    # Compiled walks check no bounds.
    in_range = ((ends >= 0) & (ends < accounts)).all() and (amounts >= 0).all()
    if not (in_range and np.isfinite([amounts, times]).all()):
        raise InputError(f"the shard's graph {path} does not fit the rows beside it")
    return TransferGraph(accounts, sources, targets, amounts, times, scores_transfers)
