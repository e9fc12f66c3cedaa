"""A bank's ClientApp, from its own files and settings."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from flwr.clientapp import ClientApp

from qfraud.backends import BackendChoice
from qfraud.core.arrays import Flags
from qfraud.core.seeds import stream
from qfraud.data.dataset import Dataset
from qfraud.data.leaks import warn_of_target_leakage
from qfraud.data.loading import read_test_rows, read_training_rows
from qfraud.data.roles import find_label, no_label
from qfraud.data.rows import TEST_SHARE, Rows, hold_out_at_random, hold_out_test
from qfraud.model_api.settings import ColumnSettings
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
    rows, test = bank_rows(paths, test_paths, settings)
    participant = make_participant(name, rows, test, BackendChoice.pick(settings), folder)
    participant.chose_its_test_rows = not test_paths
    log.info(
        "%s has %d rows to learn from and %d to test on, and runs on %s",
        *(name, len(rows), len(test), participant.status().backend),
    )
    state = ClientState(folder)
    return build_client_app(participant, on_error, consent=settings, limits=settings, state=state)


def bank_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: BankSettings
) -> tuple[Rows, Rows]:
    """The rows to learn from, and those to test on. A bank may have seen one class only."""
    read = own_graph_rows if _has_a_graph(paths, settings) else own_rows
    rows, test = read(paths, test_paths, ColumnSettings.pick(settings))
    warn_of_target_leakage(rows, settings.keep)
    return rows, test


def own_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: ColumnSettings
) -> tuple[Rows, Rows]:
    rows, label = _shard(paths, settings), None
    if rows is None:
        data = Dataset(paths, settings.id)
        # Which model will be trained, only the server knows.
        rows, roles = read_training_rows(data, settings, keep_unlabelled=True)
        if (label := roles.label) is None:
            log.warning("%s. Without labels, this bank can train qae only", no_label(data.columns))
        elif unlabelled := int((rows.labels < 0).sum()):
            log.warning("%s rows have no label, and only qae learns from them", f"{unlabelled:,}")
    if not test_paths:
        held = _test_rows(rows)
        return rows.take(~held), rows.take(held)
    if (test := _shard(test_paths, settings)) is not None:
        rows.require_columns(test.frame.columns, str(test_paths[0]))
        return rows, test
    data = Dataset(test_paths, settings.id)
    if (rows.labels >= 0).any():
        label = find_label(data.columns, label)
    return rows, read_test_rows(data, rows, label, settings.positive, keep_unlabelled=True)


def _shard(paths: Sequence[Path], settings: ColumnSettings) -> Rows | None:
    return read_shard(paths[0]) if len(paths) == 1 and settings == ColumnSettings() else None


def _has_a_graph(paths: Sequence[Path], settings: BankSettings) -> bool:
    if settings.graph or settings.graph_options():
        return True
    return Dataset(paths, settings.id).transfers is not None


def _test_rows(rows: Rows) -> Flags:
    # Not the run's seed: a bank's test rows stay the same whatever a server asks.
    rng = stream(0, "test")
    if len(rows) < 2:
        return np.zeros(len(rows), bool)
    if rows.time is not None and (rows.labelled() or rows).frame[rows.time].nunique() < 2:
        log.warning("All rows have the same time, so the test rows are chosen at random")
        return hold_out_at_random(rows, TEST_SHARE, rng)
    return hold_out_test(rows, rng)
