"""A table's labelled rows, with the columns that may become features."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.errors import InputError
from qfraud.data.cells import spellings
from qfraud.data.labels import LabelReader
from qfraud.data.leaks import row_names
from qfraud.data.names import find_column, listed, log_left_out
from qfraud.data.roles import find_label, find_roles
from qfraud.data.rows import Rows
from qfraud.data.schema import Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source

log = logging.getLogger(__name__)


def read_table(
    data: Source,
    settings: ColumnSettings,
    needs_labels: bool,
    bank: str | None = None,
    categories: Collection[str] = (),
) -> Rows:
    """Without ids and known leaks. The `bank` column is read too, as it is written."""
    if data.transfers is not None:
        log.info("Only a graph model reads transfers, so %s is not used", data.transfers.name)
    roles = find_roles(data.columns, settings, needs_labels)
    verbatim = [] if bank is None else [find_column(bank, data.columns, "bank")]
    if {roles.label, roles.time} & {*verbatim}:
        raise InputError(f"the bank column {bank!r} cannot also be the label or the time")
    schema = Schema(label=roles.label, positive=settings.positive, time=roles.time, id=roles.id)
    usable = [key for key in data.columns if key not in roles.left_out and key != roles.label]
    rows = _read(data, usable, verbatim, schema, needs_labels)
    serial = row_names(rows.frame, {*settings.keep, *categories, roles.time, *verbatim})
    log_left_out(roles.left_out | serial, data.titles)
    if len(serial) == len(usable):
        raise InputError(f"{data.name} has no column that could be a feature")
    rows = rows.without(serial)
    described = spellings(rows.without(verbatim).frame, data.titles)
    return replace(rows, schema=schema.changed(**described))


def read_test_table(data: Source, training: Rows, needs_labels: bool, bank: str | None) -> Rows:
    """With the columns of `training`, and no others."""
    require_test_columns(training, data.columns, data.name)
    verbatim = [] if bank is None else [find_column(bank, data.columns, "bank")]
    schema = training.schema
    if (training.labels >= 0).any() and schema.label not in data.columns:
        if schema.label is None:  # a shard does not always say
            schema = schema.changed(label=find_label(data.columns, None))
        elif needs_labels:
            raise InputError(f"{data.name} lacks the label column {schema.label!r}")
        else:
            log.warning(
                "%s lacks the label column %r, so it tests nothing", data.name, schema.label
            )
    usable = [key for key in data.columns if key in training.frame]
    return _read(data, usable, verbatim, schema.changed(time=training.time), needs_labels)


def require_test_columns(training: Rows, columns: Collection[str], test_file: str) -> None:
    """Test rows need the training rows' columns, but no time."""
    if missing := [c for c in training.frame.columns if c not in columns and c != training.time]:
        raise InputError(f"the test file {test_file} lacks the columns {listed(missing)}")


def _read(
    data: Source, usable: list[str], verbatim: list[str], schema: Schema, needs_labels: bool
) -> Rows:
    """Unless it `needs_labels`, any or all of the labels may be missing, and so may a class."""
    if not usable:
        raise InputError(f"{data.name} has no column that could be a feature")
    wanted = list(dict.fromkeys([*usable, *verbatim]))
    label = schema.label if schema.label in data.columns else None
    frame = data.read({*wanted, *filter(None, [label])}, verbatim)
    labels = read_labels(frame, data, label, schema.positive, both_classes=needs_labels)
    rows = Rows(frame[wanted], labels, schema.time, schema=schema)
    if needs_labels and (unlabelled := int((labels < 0).sum())):
        log.warning("%s: %s rows have no label, and are left out", data.name, f"{unlabelled:,}")
        return rows.labelled()
    return rows


def read_labels(
    frame: pd.DataFrame, data: Source, label: str | None, positive: str | None, both_classes: bool
) -> NDArray[np.int8]:
    if label is None:
        return np.full(len(frame), -1, np.int8)
    reader = LabelReader(label, positive, data.titles[label])
    labels = reader.read(frame)
    if both_classes or (labels >= 0).any():
        reader.check(both_classes=both_classes)
    return labels
