"""The one loader: a table's or a graph's rows, split for training or streamed for scoring."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from qfraud.core.arrays import Flags
from qfraud.core.errors import InputError
from qfraud.data.dataset import Dataset
from qfraud.data.graph_reader import read_graph
from qfraud.data.labels import LabelReader, find_label, no_label
from qfraud.data.leaks import target_leaks
from qfraud.data.names import JOINED_TIME, column_key, listed, require_columns
from qfraud.data.overlap import copies_of_training_rows
from qfraud.data.roles import find_id
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.shard_file import read_shard
from qfraud.data.sources import Source, open_files
from qfraud.data.splits import hold_out_test
from qfraud.data.table_reader import read_table, read_test_table, require_test_columns
from qfraud.data.timeline import HistoryRequest, with_ages
from qfraud.data.times import DATE_PARTS, log_raw_times, with_raw_times_marked
from qfraud.data.transactions import times_of
from qfraud.data.typed import Typing

log = logging.getLogger(__name__)

_NO_IDS = pd.Series([])


@dataclass(frozen=True)
class TrainingData:
    rows: Rows  # to train and validate on
    test: Rows
    test_rows: str  # how they were chosen, in words
    banks: pd.Series | None = None  # of a graph's accounts; a table keeps its bank column

    def without_leaks(self) -> Self:
        """A client holds on to them, since a run that is under way may use them already."""
        test = replace(
            self.test, schema=self.test.schema.changed(timeline=self.rows.schema.timeline)
        )
        rows, test = (side.without_features(self.rows.unfit) for side in (self.rows, test))
        return replace(self, rows=rows, test=test)


def load_for_training(
    paths: Sequence[Path],
    test_paths: Sequence[Path],
    settings: ColumnSettings,
    rng: np.random.Generator,
    *,
    as_graph: bool,
    needs_labels: bool,
    takes_shards: bool = False,
    bank: str | None = None,
    categories: Collection[str] = (),
    history: HistoryRequest | None = None,
) -> TrainingData:
    """Read the files, hold out test rows unless `test_paths` has them, and look for leaks."""
    takes_shards = takes_shards and ColumnSettings.pick(settings) == ColumnSettings()

    def shard(files: Sequence[Path]) -> Rows | None:
        return read_shard(files[0]) if takes_shards and len(files) == 1 else None

    if as_graph:
        data = open_files(paths, settings)
        loaded = _load_graph(data, test_paths, settings, rng, needs_labels, bank, categories)
        return _screened(loaded, settings)
    is_shard = (rows := shard(paths)) is not None
    if rows is None:
        data = open_files(paths, settings)
        rows = read_table(data, settings, needs_labels, bank, categories, history)
    elif history is None:
        rows = rows.without_timeline()
    elif (timeline := rows.schema.timeline) and history.settings.label_delay:
        timeline = timeline.changed(label_delay=history.settings.label_delay)
        rows = replace(rows, schema=rows.schema.changed(timeline=timeline))
    if not test_paths:
        held, by_time = hold_out_test(rows, rng)
        time = listed(DATE_PARTS) if rows.time == JOINED_TIME else repr(rows.time)
        how = _in_words(rows, held, by_time) + f" by {time}" * by_time
        if by_time and rows.schema.timeline:
            times = times_of(rows, rows.schema.timeline)
            rows = replace(rows, period=(float(np.nanmin(times)), float(np.nanmin(times[held]))))
        loaded = TrainingData(rows.take(~held), replace(rows.take(held), is_held_out=True), how)
    elif (test := shard(test_paths)) is not None:
        require_test_columns(rows, test.frame.columns, name := str(test_paths[0]))
        loaded = _tested_on(rows, test, name)
    else:
        data = open_files(test_paths, settings)
        test = read_test_table(data, rows, needs_labels, bank)
        loaded = _tested_on(rows, test, data.name)
    # A shard was screened with all the other banks' rows, and with its maker's --keep.
    return loaded if is_shard else _screened(loaded, settings, bank, categories)


def _tested_on(rows: Rows, test: Rows, source: str) -> TrainingData:
    how, timeline = f"the {rows.schema.entity}s of {source}", rows.schema.timeline
    if timeline and (lacking := [c for c in timeline.needed_columns if c not in test.frame]):
        log.warning("No history features are built, as %s lacks %s", source, listed(lacking))
        rows = rows.without_timeline()
    if rows.schema.timeline is None:
        test = test.without_timeline()
    if (copies := copies_of_training_rows(rows, test, source)).any():
        return TrainingData(rows, test.take(~copies), f"{how} that are not training rows")
    return TrainingData(rows, test, how)


def _screened(
    data: TrainingData,
    settings: ColumnSettings,
    bank: str | None = None,
    categories: Collection[str] = (),
) -> TrainingData:
    rows = data.rows
    no_features = [*([column_key(bank)] if bank else []), *rows.schema.history_only]
    if rows.graph is None:
        spared = *settings.keep, *categories, *rows.schema.history_only
        rows = with_raw_times_marked(rows, [*map(column_key, spared)])
    rows, aged = with_ages(rows)
    timeline = rows.schema.timeline
    raw_times = {*rows.schema.raw_times} - {*(timeline.dates if timeline else ())}
    log_raw_times(rows, sorted(raw_times))
    leaks = target_leaks(aged, [*settings.keep, *no_features, *raw_times])
    if timeline:
        timeline = timeline.changed(
            dates=tuple(name for name in timeline.dates if name not in leaks)
        )
        rows = replace(rows, schema=rows.schema.changed(timeline=timeline))
    if leaks and rows.graph is None and {*rows.frame.columns} <= {*leaks, *no_features, rows.time}:
        raise InputError(
            f"no column is left that could be a feature once {listed(leaks)} is left out for "
            "giving the label away; if it is known before the label is, name it with --keep"
        )
    return replace(data, rows=replace(rows, leaks=leaks))


def _load_graph(
    data: Dataset,
    test_paths: Sequence[Path],
    settings: ColumnSettings,
    rng: np.random.Generator,
    needs_labels: bool,
    bank: str | None,
    categories: Collection[str],
) -> TrainingData:
    """`test_paths` hold more rows of the labelled table. They join the graph."""
    training, tests_transfers = None, False
    if test_paths:
        test = Dataset(test_paths, settings)
        tables = (table for table in (data.transfers, data) if table)
        if not (training := next((t for t in tables if {*t.columns} == {*test.columns}), None)):
            raise InputError(f"the test file {test.name} needs the labelled table's columns")
        tests_transfers = training is (data.transfers or data)
        if training is data:
            data = data.extended(test_paths)
        else:
            data.transfers = training.extended(test_paths)
    graph = read_graph(data, settings, bank=bank, categories=categories)
    pa.default_memory_pool().release_unused()  # Arrow would keep what the ids took as text
    if needs_labels:
        graph.require_both_classes("; to train with no labels, add --learning unsupervised")
    rows, entities = graph.rows, np.arange(len(graph.rows))
    kind = f"{rows.schema.entity}s"
    if training is not None:
        if tests_transfers != (kind == "transfers"):
            raise InputError(f"the labels are on {kind}, so the test file must list {kind}")
        held = entities >= len(training.read(training.columns[:1]))
        tested = _tested_on(rows.take(~held), rows.take(held), ", ".join(map(str, test_paths)))
        return replace(tested, banks=graph.banks)
    # By their numbers: two accounts with equal columns are no copies of each other.
    frame, time = pd.DataFrame({"entity": entities}), None
    if graph.times is not None and np.ptp(graph.times) > 0:
        frame[time := "time"] = graph.times
    held, by_time = hold_out_test(Rows(frame, rows.labels, time), rng, by_hash=False)
    held &= (rows.labels >= 0) | by_time
    how = f"{_in_words(rows, held, by_time)} of the labelled {kind}"
    return TrainingData(rows.take(~held), rows.take(held), how, graph.banks)


def _in_words(rows: Rows, held: Flags, by_time: bool) -> str:
    counted = rows.labels >= min(rows.labels.max(initial=-1), 0)  # the labelled, if there are any
    fraction = held[counted].sum() / max(counted.sum(), 1)
    return f"{'the latest' if by_time else 'a random'} {fraction:.0%}"


def load_for_scoring(
    data: Source,
    schema: Schema,
    columns: list[str],
    settings: ColumnSettings,
    *,
    with_ids: bool = False,
    with_labels: bool = False,
) -> Iterator[tuple[pd.Series, Rows]]:
    """Batches of ids and rows with a model's `columns`. A table streams, and a graph is one batch.

    The ids are named by their column's title. Without one, they are unnamed row numbers from 1.
    """
    if data.is_shard:
        schema = schema.changed(positive=None, unlabelled=())
    of_transfers = data.transfers.columns if schema.is_graph and data.transfers else ()
    settings = schema.completed(settings, [*data.columns, *of_transfers], data.columns)
    if schema.is_graph:
        graph = read_graph(data, settings, trained=schema, features=columns, labelled=with_labels)
        if with_labels:
            graph.require_both_classes()
        yield _row_numbers(0, len(graph.rows)) if graph.ids is None else graph.ids, graph.rows
        return
    require_columns(columns, data.columns, data.name, schema.titles_by_key())
    key = find_id(data.columns, settings.id) if with_ids else None
    label = find_label(data, data.columns, settings) if with_labels else None
    if with_labels and label is None:
        raise no_label(data, settings)
    reader = None if label is None else LabelReader(label, settings, data.titles[label])
    typing = Typing(schema, {*columns} - {key or ""}, is_shard=data.is_shard)
    done, ids = 0, _NO_IDS
    for frame in data.batches(
        {*columns, *filter(None, [key, label])}, [key] if key else [], schema
    ):
        frame = typing(frame)
        if with_ids:
            ids = (
                frame[key].str.strip().rename(data.titles[key])
                if key
                else _row_numbers(done, len(frame))
            )
        if key in columns:
            frame = Typing(schema, [key]).of_verbatim(frame)
        labels = reader.read(frame) if reader else np.full(len(frame), -1, np.int8)
        done += len(frame)
        yield ids, Rows(frame[columns] if key or label else frame, labels, schema=schema)
    if reader:
        reader.check()


def _row_numbers(before: int, count: int) -> pd.Series:
    return pd.Series(np.arange(before + 1, before + count + 1))
