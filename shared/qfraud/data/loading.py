"""A table's rows for training, and a test file's to go with them."""

import logging
from collections.abc import Collection
from dataclasses import replace

from qfraud.core.errors import InputError
from qfraud.data.dataset import Dataset
from qfraud.data.leaks import row_names
from qfraud.data.names import find_column, log_left_out
from qfraud.data.roles import Roles, find_roles
from qfraud.data.rows import Rows, read_rows
from qfraud.model_api.settings import ColumnSettings

log = logging.getLogger(__name__)


def read_training_rows(
    data: Dataset,
    settings: ColumnSettings,
    *,
    bank: str | None = None,
    categories: Collection[str] = (),
    keep_unlabelled: bool = False,
) -> tuple[Rows, Roles]:
    """Without ids and known leaks. The `bank` column is read too, as it is written."""
    if data.transfers is not None:
        log.info("Only qtgnn reads transfers, so %s is not used", data.transfers.name)
    roles = find_roles(data.columns, settings, label_needed=not keep_unlabelled)
    also = [] if bank is None else [find_column(bank, data.columns, "bank")]
    if {roles.label, roles.time} & {*also}:
        raise InputError(f"the bank column {bank!r} cannot also be the label or the time")
    rows = read_rows(data, roles, settings.positive, also=also, keep_unlabelled=keep_unlabelled)
    names = row_names(rows.frame, {*settings.keep, *categories, roles.time, *also})
    roles = replace(roles, left_out=roles.left_out | names)
    log_left_out(roles.left_out, data.titles)
    if len(names) == len(rows.frame.columns):
        raise InputError(f"{data.name} has no column that could be a feature")
    return rows.without(names), roles


def read_test_rows(
    data: Dataset,
    training: Rows,
    label: str | None,
    positive: str | None,
    *,
    bank: str | None = None,
    keep_unlabelled: bool = False,
) -> Rows:
    """With the columns of `training`, and no others."""
    training.require_columns(data.columns, data.name)
    unneeded = dict.fromkeys((c for c in data.columns if c not in training.frame), "unneeded")
    also = [] if bank is None else [find_column(bank, data.columns, "bank")]
    roles = Roles(label, training.time, None, unneeded)
    return read_rows(data, roles, positive, also=also, keep_unlabelled=keep_unlabelled)
