"""Shard files: Parquet that holds tidy rows, and says itself which column is which.

Any reader can open one. This one skips the guessing, which on a small part of a table could come
out differently than on the whole, and accepts a file with no rows.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from qfraud.core.errors import InputError
from qfraud.data.cells import ENTITY_INDEX
from qfraud.data.rows import Rows
from qfraud_client.graph_files import GRAPH_FILE_NAME, read_graph

FORMAT_VERSION = 1
_CARD_KEY = b"qfraud-shard"
_NO_LABEL = ":label"  # in place of a label column, with -1 in every row
_UNIT = ":unit"  # the row's account or transfer, in the graph that lies beside the file


def shard_bytes(rows: Rows, label: str | None) -> bytes:
    label = label or _NO_LABEL
    table = pa.Table.from_pandas(rows.frame, preserve_index=False)
    table = table.append_column(label, pa.array(rows.labels))
    card: dict[str, object] = {"format_version": FORMAT_VERSION, "label": label, "time": rows.time}
    if rows.graph is not None:
        table = table.append_column(_UNIT, pa.array(rows.frame.index, pa.int64()))
        card["graph"] = rows.graph.accounts, rows.graph.scores_transfers
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({_CARD_KEY: json.dumps(card)})
    pyarrow.parquet.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def read_shard(path: Path) -> Rows | None:
    """None for any other file, and for one changed since: the general reader is for those."""
    try:
        file = pyarrow.parquet.ParquetFile(path)
        card = json.loads((file.schema_arrow.metadata or {})[_CARD_KEY])
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format than this qfraud reads; upgrade it")
        frame = file.read(use_threads=False).to_pandas(use_threads=False)
        labels, time = frame.pop(card["label"]).to_numpy(), card["time"]
        units = frame.pop(_UNIT).to_numpy() if "graph" in card else None
    except (OSError, pa.ArrowException, KeyError, TypeError, json.JSONDecodeError):
        return None
    tidy = all(dtype in ("float64", "float32", "str") for dtype in frame.dtypes)
    if not (tidy and np.isin(labels, (-1, 0, 1)).all() and (time is None or time in frame)):
        return None
    if units is not None:
        graph = read_graph(path.with_name(GRAPH_FILE_NAME), *card["graph"])
        if ((units < 0) | (units >= graph.units)).any():
            raise InputError(f"the shard {path} does not fit the graph beside it")
        return Rows(
            frame.set_axis(pd.Index(units, name=ENTITY_INDEX)), labels.astype(np.int8), time, graph
        )
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return Rows(frame, labels.astype(np.int8), time)
