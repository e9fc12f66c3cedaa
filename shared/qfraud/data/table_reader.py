"""A table's labelled rows, with the columns that may become features."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.errors import InputError
from qfraud.data.cells import numbers
from qfraud.data.column_types import read_for_training
from qfraud.data.labels import LabelReader, find_label, no_label
from qfraud.data.leaks import row_names
from qfraud.data.names import JOINED_TIME, column_key, find_column, listed, log_left_out
from qfraud.data.roles import find_id, left_out_by_name
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.timeline import HistoryRequest, history_columns, with_timeline
from qfraud.data.times import find_time, from_date_parts
from qfraud.data.typed import Typing

log = logging.getLogger(__name__)

_IGNORED = "ignored"


def read_table(
    data: Source,
    settings: ColumnSettings,
    needs_labels: bool,
    bank: str | None = None,
    categories: Collection[str] = (),
    history: HistoryRequest | None = None,
) -> Rows:
    """Without ids and known leaks, but for those that a `history` needs.

    The `bank` column is read too, as it is written.
    """
    if data.transfers is not None:
        log.info("Only a graph model reads transfers, so %s is not used", data.transfers.name)
    roles, usable, left_out = _roles(data, settings, needs_labels, categories)
    verbatim = [] if bank is None else [find_column(bank, data.columns, "bank")]
    if {roles.label, roles.time} & {*verbatim}:
        raise InputError(f"the bank column {bank!r} cannot also be the label or the time")
    usable, also = [key for key in usable if key not in verbatim], [*filter(None, [roles.label])]
    others = [c for c in data.columns if c not in (roles.label, roles.time, *verbatim)]
    others = [column for column in others if left_out.get(column) != _IGNORED]
    wanted = history and history_columns(others, roles.time, settings, history)
    if label_time := wanted.label_time if wanted else settings.label_time:
        left_out[find_column(label_time, others, "label-time")] = "the time of the label"
    usable = [key for key in usable if key not in left_out]
    ids = ({*wanted.keys, roles.id or ""} & {*others}) - {*usable} if wanted else set()
    extra = sorted({*ids, *(wanted.times if wanted else ())} - {*usable})
    frame, typed = read_for_training(
        *(data, [*usable, *extra], also, verbatim),
        categories=categories,
        time=roles.time,
        ids=ids,
        needs_spans=bool(wanted),
    )
    spared = {*settings.keep, *categories, roles.time, *typed.of_kind("date", "time_of_day")}
    serial = row_names(frame[usable], spared)
    if not (usable := [key for key in usable if key not in serial]):
        log_left_out(left_out | serial, data.titles)
        raise InputError(f"{data.name} has no column that could be a feature")
    extra += [key for key in serial if wanted and key in wanted.keys]
    typed = typed.only([*usable, *extra])
    schema = roles.changed(titles=typed.titles, columns=typed.columns)
    labels = read_labels(frame, data, schema, both_classes=needs_labels)
    rows = Rows(frame[[*usable, *extra, *verbatim]], labels, schema.time, schema=schema)
    rows = _in_time(rows, is_named=settings.time is not None)
    if wanted:
        rows = with_timeline(rows, wanted, extra)
    followed = rows.schema.timeline.needed_columns if rows.schema.timeline else ()
    unused = {key: why for key, why in (left_out | serial).items() if key not in followed}
    log_left_out(unused, data.titles)
    return _labelled(rows, data.name) if needs_labels else rows


def _roles(
    data: Source, settings: ColumnSettings, needs_labels: bool, categories: Collection[str]
) -> tuple[Schema, list[str], dict[str, str]]:
    """The roles, the columns to read, and those that are left out, each with the reason."""
    ignored = [find_column(title, data.columns, "ignored") for title in settings.ignore]
    kept = [find_column(title, data.columns, "kept") for title in settings.keep]
    others = [column for column in data.columns if column not in ignored]
    if (label := find_label(data, others, settings)) is None and needs_labels:
        raise no_label(data, settings)
    others = [column for column in others if column != label]
    time, row_id = find_time(data, others, settings.time), find_id(others, settings.id)
    features, kept = [column for column in others if column != time], [*kept, *categories]
    left_out = left_out_by_name(features, data.columns, kept, has_time=time is not None)
    if row_id in features and row_id not in map(column_key, kept):
        left_out[row_id] = "an id"
    meaning = settings.model_dump(include={"positive", "unlabelled"})
    return (
        Schema(label=label, time=time, id=row_id, **meaning),
        [column for column in others if column not in left_out],
        dict.fromkeys(ignored, _IGNORED) | left_out,
    )


def _in_time(rows: Rows, is_named: bool) -> Rows:
    """A time of day orders nothing by itself, but it can complete Year, Month and Day."""
    schema, time = rows.schema, rows.time
    if time is not None and time not in schema.of_kind("time_of_day"):
        numbers(rows.frame[time])
        return rows
    if (days := from_date_parts(rows.frame, time)) is not None:
        frame = rows.frame.assign(**{JOINED_TIME: days})
        return replace(rows, frame=frame, time=JOINED_TIME, schema=schema.changed(time=None))
    return rows if is_named else replace(rows, time=None, schema=schema.changed(time=None))


def read_test_table(data: Source, training: Rows, needs_labels: bool, bank: str | None) -> Rows:
    """With the columns of `training`, and no others, read as they were read there."""
    require_test_columns(training, data.columns, data.name)
    verbatim = [] if bank is None else [find_column(bank, data.columns, "bank")]
    schema = training.schema
    if (training.labels >= 0).any() and schema.label not in data.columns:
        if schema.label is None:  # a shard does not always say
            if (label := find_label(data, data.columns, ColumnSettings())) is None:
                raise no_label(data, ColumnSettings())
            schema = schema.changed(label=label)
        elif needs_labels:
            raise InputError(f"{data.name} lacks the label column {schema.label!r}")
        else:
            log.warning(
                "%s lacks the label column %r, so it tests nothing", data.name, schema.label
            )
    usable = [key for key in data.columns if key in training.frame]
    frame = data.read({*usable, schema.label or ""} & {*data.columns}, verbatim, schema)
    typing = Typing(schema, {*usable} - {*verbatim}, [training.time or ""], data.is_shard)
    frame, schema = typing(frame), schema.changed(time=training.time)
    labels = read_labels(frame, data, schema, both_classes=needs_labels)
    rows = Rows(frame[usable], labels, schema.time, schema=schema)
    return _labelled(rows, data.name) if needs_labels else rows


def require_test_columns(training: Rows, columns: Collection[str], test_file: str) -> None:
    """Test rows need the training rows' columns, but no time."""
    optional = {*columns, training.time, *training.schema.history_only}
    if missing := [column for column in training.frame.columns if column not in optional]:
        raise InputError(f"the test file {test_file} lacks the columns {listed(missing)}")


def _labelled(rows: Rows, source: str) -> Rows:
    """A row with no label stays if it is part of its card's history."""
    if unlabelled := int((rows.labels < 0).sum()):
        fate = "only count as history" if rows.schema.timeline else "are left out"
        log.warning("%s: %s rows have no label, and %s", source, f"{unlabelled:,}", fate)
    return rows if rows.schema.timeline else rows.labelled()


def read_labels(
    frame: pd.DataFrame, data: Source, schema: Schema, both_classes: bool
) -> NDArray[np.int8]:
    if schema.label is None or schema.label not in data.columns:
        return np.full(len(frame), -1, np.int8)
    reader = LabelReader(schema.label, schema, data.titles[schema.label])
    labels = reader.read(frame)
    if both_classes or (labels >= 0).any():
        reader.check(both_classes=both_classes)
    return labels
