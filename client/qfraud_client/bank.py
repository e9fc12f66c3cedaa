"""A bank's ClientApp, from its own files and settings."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from flwr.clientapp import ClientApp

from qfraud.arrays import Flags
from qfraud.backends import BackendChoice
from qfraud.data.dataset import Dataset
from qfraud.data.names import listed, log_left_out
from qfraud.data.roles import find_roles
from qfraud.data.rows import TEST_SHARE, Rows, hold_out_at_random, hold_out_test, read_rows
from qfraud.errors import InputError
from qfraud.seeds import stream
from qfraud.settings import ColumnSettings
from qfraud_client.app import build_client_app
from qfraud_client.graph_files import own_graph_rows
from qfraud_client.participants import make_participant
from qfraud_client.settings import BankSettings
from qfraud_client.shard_file import read_shard
from qfraud_client.state import ClientState

log = logging.getLogger(__name__)


def bank_app(
    name: str,
    paths: Sequence[Path],
    test_paths: Sequence[Path],
    folder: Path,
    settings: BankSettings,
    on_error: Callable[[Exception], None],
) -> ClientApp:
    read = own_graph_rows if settings.graph or settings.graph_options() else own_rows
    rows, test = read(paths, test_paths, ColumnSettings.pick(settings))
    participant = make_participant(name, rows, test, BackendChoice.pick(settings), folder)
    log.info(
        "%s has %d rows to learn from and %d to test on, and runs on %s",
        *(name, len(rows), len(test), participant.status().backend),
    )
    state = ClientState(folder)
    return build_client_app(participant, on_error, consent=settings, limits=settings, state=state)


def own_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: ColumnSettings
) -> tuple[Rows, Rows]:
    """The rows to learn from, and those to test on. A bank may have seen one class only."""
    rows = _read(paths, settings)
    if not test_paths:
        held = _test_rows(rows)
        return rows.take(~held), rows.take(held)
    test = _read(test_paths, settings)
    if missing := [c for c in rows.frame.columns if c not in test.frame and c != rows.time]:
        raise InputError(f"the test file {test_paths[0]} lacks the columns {listed(missing)}")
    return rows, replace(test, frame=test.frame[[c for c in rows.frame if c in test.frame]])


def _read(paths: Sequence[Path], settings: ColumnSettings) -> Rows:
    as_written = len(paths) == 1 and settings == ColumnSettings()
    if as_written and (rows := read_shard(paths[0])) is not None:
        return rows
    data = Dataset(paths, settings.id)
    roles = find_roles(data.columns, settings)
    log_left_out(roles.left_out)
    return read_rows(data, roles, settings.positive, both_classes=False)


def _test_rows(rows: Rows) -> Flags:
    # Not the run's seed: a bank's test rows stay the same whatever a server asks.
    rng = stream(0, "test")
    if len(rows) < 2:
        return np.zeros(len(rows), bool)
    if rows.time is not None and rows.frame[rows.time].nunique() < 2:
        log.warning("All rows have the same time, so the test rows are chosen at random")
        return hold_out_at_random(rows, TEST_SHARE, rng)
    return hold_out_test(rows, rng)
