"""The typed table that every reader gives and every later stage takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.arrays import chunks
from qfraud.data.graph import TransferGraph
from qfraud.data.names import HISTORY
from qfraud.data.schema import Schema

_FEW_VALUES = 32  # in each column


@dataclass(frozen=True)
class Rows:
    """A row for each scored entity: a transaction, or a graph's account or transfer."""

    frame: pd.DataFrame  # tidy columns that may become features
    labels: NDArray[np.int8]  # -1 stands for none
    time: str | None = None  # the frame's time column
    graph: TransferGraph | None = None  # whose entities the frame's index numbers
    schema: Schema = field(default_factory=Schema)
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # derived; too wide for frame
    leaks: tuple[str, ...] = ()  # columns that give the label away, whether or not still in frame
    # Of rows whose successors in time were held out for testing: when these begin, and those do.
    period: tuple[float, float] | None = None
    is_held_out: bool = False  # test rows that came with the training rows, and so join the refit

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, chosen: NDArray[Any] | slice) -> Self:
        arrays = {name: array[chosen] for name, array in self.arrays.items()}
        frame, labels = self.frame.iloc[chosen], self.labels[chosen]
        return replace(self, frame=frame, labels=labels, arrays=arrays)

    def chunks(self) -> list[slice]:
        """A graph's chunk costs a pass over all accounts, so it grows with them."""
        size = 1 << 15 if self.graph is None else max(1 << 14, self.graph.accounts // 64)
        return chunks(len(self), size)

    @classmethod
    def stack(cls, tables: Sequence[Self]) -> Self:
        first, labels = tables[0], np.concatenate([rows.labels for rows in tables])
        graph = first.graph if all(rows.graph is first.graph for rows in tables) else None
        frame = pd.concat([rows.frame for rows in tables])
        return cls(frame, labels, first.time, graph, first.schema, {}, first.leaks, first.period)

    def without(self, columns: Collection[str]) -> Self:
        return replace(self, frame=self.frame.drop(columns=list(columns), errors="ignore"))

    @property
    def unfit(self) -> list[str]:
        """The columns that were found to give the label away, or to follow the time."""
        return [*self.leaks, *self.schema.raw_times]

    def without_features(self, columns: Collection[str]) -> Self:
        """A history may still need one, such as a year. A leaking amount would leak there too."""
        if (timeline := self.schema.timeline) is None:
            return self.without(columns)
        if timeline.amount in columns:
            timeline = timeline.changed(amount=None)
        needed = {*columns} & {*timeline.needed_columns, *timeline.dates}
        timeline = timeline.changed(no_features=tuple(sorted({*timeline.no_features, *needed})))
        rows = self.without({*columns} - needed)
        return replace(rows, schema=self.schema.changed(timeline=timeline))

    def without_timeline(self) -> Self:
        if self.schema.timeline is None:
            return self
        rows = self.without(self.schema.history_only)
        return replace(rows, schema=self.schema.changed(timeline=None).only(rows.frame.columns))

    def labelled(self) -> Self:
        return self if (self.labels >= 0).all() else self.take(self.labels >= 0)

    def twins(self) -> NDArray[np.intp]:
        """A number for each row, in order of first appearance, which its exact copies share."""
        return pd.factorize(self.identities())[0]

    def identities(self) -> NDArray[np.uint64]:
        """The fingerprints; but in a table of only a few values, rows that agree are no copies."""
        prints = self.fingerprints()
        if 2 * len(pd.unique(prints)) > len(prints) or self._cells().nunique().max() > _FEW_VALUES:
            return prints
        places = pd.Series(prints).groupby([prints, self.labels]).cumcount().to_numpy()
        return prints ^ np.asarray(pd.util.hash_array(3 * places + self.labels), np.uint64)

    def fingerprints(self) -> NDArray[np.uint64]:
        hashes = pd.util.hash_pandas_object(self._cells(), index=False, categorize=False)
        return np.asarray(hashes, np.uint64)

    def _cells(self) -> pd.DataFrame:
        """Those that say which row it is, with or without a history."""
        names = {*self.frame.columns} - {*self.schema.history_only}
        return self.frame[sorted([name for name in names if not name.startswith(HISTORY)] or names)]
