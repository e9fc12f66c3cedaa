"""A bank's ClientApp, from its own files and settings."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from flwr.clientapp import ClientApp

from qfraud.backends import BackendChoice
from qfraud.data.dataset import Dataset
from qfraud.data.loader import load_for_training
from qfraud.data.roles import no_label
from qfraud.data.rows import Rows
from qfraud.data.splits import banks_test_stream
from qfraud_client.app import build_client_app
from qfraud_client.origin import data_digest
from qfraud_client.participants import make_participant
from qfraud_client.settings import BankSettings
from qfraud_client.state import ClientState

log = logging.getLogger(__name__)


def bank_app(
    name: str,
    paths: Sequence[Path],
    test_paths: Sequence[Path],
    folder: Path,
    settings: BankSettings,
    on_error: Callable[[Exception], None],
    on_model: Callable[[], None] = lambda: None,
) -> ClientApp:
    rows, test = bank_rows(paths, test_paths, settings)
    participant = make_participant(name, rows, test, BackendChoice.pick(settings), folder)
    participant.chose_its_test_rows = not test_paths
    log.info(
        "%s has %d rows to learn from and %d to test on, and runs on %s",
        *(name, len(rows), len(test), participant.status().backend),
    )
    state = ClientState(folder, data_digest(paths, test_paths, settings), on_model)
    state.prepare_resamples(participant, repeatable=Dataset(paths, settings.id).is_shard)
    return build_client_app(participant, on_error, consent=settings, limits=settings, state=state)


def bank_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: BankSettings
) -> tuple[Rows, Rows]:
    """The rows to learn from, and those to test on. The server names the model later."""
    as_graph = settings.graph or settings.graph_options() or Dataset(paths, settings.id).transfers
    data = load_for_training(
        paths,
        test_paths,
        settings,
        banks_test_stream(),
        as_graph=bool(as_graph),
        needs_labels=False,
        takes_shards=True,
    )
    rows, unlabelled = data.rows, int((data.rows.labels < 0).sum())
    if rows.graph is None and unlabelled:
        some = f"{unlabelled:,} rows have no label"
        which = some if rows.schema.label else no_label(rows.frame.columns.tolist())
        log.warning("%s. Only a model that needs no labels learns from such rows", which)
    return rows, data.test
