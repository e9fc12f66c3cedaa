"""The one pipeline: it derives and encodes rows, in training and in scoring alike."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from qfraud.core.errors import InputError, QFraudError
from qfraud.data.rows import Rows
from qfraud.data.single_row import RowReader
from qfraud.data.typed import as_trained
from qfraud.features.derivation import Derivation
from qfraud.features.derivations import Batch, PipelineSpec, Subgraphs
from qfraud.features.encoder import Encoder
from qfraud.features.graph.subgraphs import sample_subgraphs
from qfraud.features.graph.totals import graph_totals
from qfraud.features.history.spec import HistorySpec


def derive(rows: Rows, derivations: Iterable[Derivation]) -> Rows:
    """Columns that the rows have already, as a shard's do, are not derived again."""
    for derivation in derivations:
        if isinstance(derivation, HistorySpec):  # which takes all of a table's rows, and not some
            if not {*derivation.columns(rows.schema)} <= {*rows.frame.columns}:
                raise QFraudError("the rows were read without their history")
            continue
        if (graph := rows.graph) is None:
            raise InputError("the model needs a graph of transfers, not a table of rows")
        index, columns = rows.frame.index, list(derivation.columns(rows.schema))
        entities = index.to_numpy()
        if isinstance(derivation, Subgraphs):
            rows = replace(rows, arrays=sample_subgraphs(graph, entities, derivation))
        elif not {*columns} <= {*rows.frame.columns}:
            totals = pd.DataFrame(graph_totals(graph, entities), index, columns, copy=False)
            rows = replace(rows, frame=pd.concat([rows.frame, totals], axis=1))
    return rows


class Pipeline:
    """Turns rows, or one transaction, into the `Batch` that a network takes."""

    def __init__(self, spec: PipelineSpec) -> None:
        self._spec, self._encoder = spec, Encoder(spec.features)
        self.columns, self._titles = spec.file_columns(), spec.feature_titles()
        self._read_row = RowReader(self.columns, spec.data_schema)

    def __call__(self, rows: Rows) -> Batch:
        entity = self._spec.data_schema.entity
        if rows.graph and self._spec.derivations and rows.schema.entity != entity:
            raise InputError(f"the model scores {entity}s, and this data does not")
        rows = derive(rows, self._spec.derivations)
        frame, schema = rows.frame, self._spec.data_schema
        if rows.schema.columns is not schema.columns:
            frame = as_trained(frame, rows.schema, schema)
        return Batch(self._encoder(frame), rows.arrays)

    def one(self, transaction: Mapping[Any, Any]) -> Batch:
        if self._spec.data_schema.is_graph:
            raise InputError("a graph model scores a transfer among the others; use score")
        return Batch(self._encoder.one(self._read_row(transaction), self._titles))
