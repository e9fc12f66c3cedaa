"""Reading what a history needs from a file that is scored or added."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qfraud.core.arrays import Integers
from qfraud.core.errors import InputError
from qfraud.data.keys import key_of, keys_of
from qfraud.data.labels import LabelReader, find_label
from qfraud.data.names import find_column, listed
from qfraud.data.roles import find_id
from qfraud.data.rows import Rows
from qfraud.data.schema import Column, Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.transactions import ID, Transactions, label_times
from qfraud.data.typed import Typing
from qfraud.inference.history_store import StoreCard

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HistoryInput:
    """A table's columns for the history, under the `schema` of the model and these `settings`."""

    data: Source
    schema: Schema
    settings: ColumnSettings

    @classmethod
    def of(cls, data: Source, schema: Schema, given: ColumnSettings) -> "HistoryInput":
        """`given` may name the time, the id, the label or its time differently from training."""
        timeline = schema.timeline
        assert timeline is not None
        if data.is_shard:
            schema = schema.changed(positive=None, unlabelled=())
        given = schema.completed(given, data.columns, data.columns)
        # Under another name than in training, only a column that says "fraud" is the label.
        named = [column for column in data.columns if given.label or "fraud" in column]
        given = given.changed(label=find_label(data, named, given))

        def alike(title: str, role: str, trained: str | None) -> Column:
            column = schema.column(trained) if trained else Column(name="", kind="id")
            return column.changed(name=find_column(title, data.columns, role))

        columns = []
        if given.time and schema.time in timeline.time:
            columns.append(time := alike(given.time, "time", schema.time))
            timeline = timeline.changed(time=(time.name, *timeline.time[1:]))
        if given.label_time:
            like = timeline.label_time or ("" if len(timeline.time) > 2 else schema.time)
            known = alike(given.label_time, "label-time", like)
            columns.append(known if like else known.changed(kind="date"))
            timeline = timeline.changed(label_time=known.name)
        if (row_id := find_id(data.columns, given.id)) and row_id != schema.id:
            columns.append(Column(name=row_id, kind="id"))
        return cls(data, schema.with_columns(columns).changed(timeline=timeline, id=row_id), given)

    @property
    def lacking(self) -> list[str]:
        assert self.schema.timeline
        return [
            name for name in self.schema.timeline.needed_columns if name not in self.data.columns
        ]

    def transactions(self, dates: list[str]) -> tuple[Transactions, pd.DataFrame]:
        """Also the columns of other `dates`."""
        assert self.schema.timeline
        if lacking := [*self.lacking, *(name for name in dates if name not in self.data.columns)]:
            titles = listed(self.schema.titles_by_key().get(name, name) for name in lacking)
            raise InputError(
                f"{self.data.name} lacks the columns {titles}, which the history needs"
            )
        parts, frames = [], []
        for rows in self._batches([*self.schema.history_columns, *dates]):
            parts.append(Transactions.of(rows, self.schema.timeline, with_ids=True))
            frames.append(rows.frame[dates])
        return Transactions.stack(parts), pd.concat(frames) if len(frames) > 1 else frames[0]

    def labels_by_id(self) -> Transactions | None:
        """None unless the table has ids and labels."""
        timeline, row_id = self.schema.timeline, self.schema.id
        assert timeline
        if row_id is None or self.settings.label is None:
            return None
        parts = []
        for rows in self._batches([row_id, timeline.label_time or row_id]):
            none, ids = np.full(len(rows), np.nan), {ID: keys_of(rows.frame[row_id])}
            known = label_times(rows, timeline)
            parts.append(Transactions(none, none.astype(np.float32), rows.labels, ids, known))
        return Transactions.stack(parts)

    def banks(self, card: StoreCard) -> Integers | None:
        """Each row's bank by the column that a simulation went by, or else -1."""
        if (column := card.bank_column) is None or column not in self.data.columns:
            return None
        numbers = {key_of(name): number for number, name in enumerate(card.banks)}
        cells = self.data.read([column], [column])[column]
        return np.asarray(pd.Series(keys_of(cells)).map(numbers).fillna(-1), np.int64)

    def _batches(self, names: list[str]) -> Iterator[Rows]:
        data, schema, label = self.data, self.schema, self.settings.label
        names = [name for name in names if name in data.columns]
        reader = LabelReader(label, self.settings, data.titles[label]) if label else None
        typing = Typing(schema, names, is_shard=data.is_shard)
        for frame in data.batches({*names, *filter(None, [label])}, (), schema):
            labels = reader.read_known(frame) if reader else np.full(len(frame), -1, np.int8)
            yield Rows(typing(frame), labels, schema=schema)
        if reader and reader.unknown:
            log.warning(
                "In %r, %s counts as no label; if one means fraud, give it with --positive",
                *(data.titles[label or ""], listed(sorted(reader.unknown), 4)),
            )
