"""A bank's ClientApp, from its own files and settings."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from flwr.clientapp import ClientApp

from qfraud.backends import BackendChoice
from qfraud.data.dataset import Dataset
from qfraud.data.labels import no_label
from qfraud.data.loader import TrainingData, load_for_training
from qfraud.data.rows import Rows
from qfraud.data.settings import HistorySettings
from qfraud.data.splits import banks_test_stream
from qfraud.data.timeline import HistoryRequest
from qfraud.federation.participant import Participant
from qfraud_client.app import build_client_app
from qfraud_client.masking import Masking
from qfraud_client.origin import data_digest
from qfraud_client.participants import make_participant
from qfraud_client.peer_share import PeerShare
from qfraud_client.peers import Peers
from qfraud_client.self_check import SelfCheck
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
    peers: Peers | None = None,
) -> tuple[ClientApp, Participant]:
    rows, test = bank_rows(paths, test_paths, settings)
    participant = make_participant(name, rows, test, BackendChoice.pick(settings), folder)
    participant.chose_its_test_rows = not test_paths
    log.info(
        "%s has %d rows to learn from and %d to test on, and runs on %s",
        *(name, len(rows), len(test), participant.status().backend),
    )
    SelfCheck(participant, settings.allow_different).alone(rows)
    state = ClientState(folder, data_digest(paths, test_paths, settings), on_model)
    state.prepare_resamples(participant, repeatable=Dataset(paths, settings).is_shard)
    share = PeerShare(len(rows), int((rows.labels >= 0).sum()), settings.min_peer_share)
    masking = Masking(name, settings, state, peers or Peers(name, folder), share)
    app = build_client_app(
        participant,
        on_error,
        consent=settings,
        limits=settings,
        state=state,
        masking=masking,
        allow_different=settings.allow_different,
    )
    return app, participant


def bank_rows(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: BankSettings
) -> tuple[Rows, Rows]:
    """The rows to learn from, and those to test on. The server names the model later."""
    data = bank_data(paths, test_paths, settings)
    return data.rows, data.test


def bank_data(
    paths: Sequence[Path], test_paths: Sequence[Path], settings: BankSettings
) -> TrainingData:
    as_graph = settings.graph or settings.graph_options() or Dataset(paths, settings).transfers
    history = HistoryRequest(HistorySettings.pick(settings), settings.allow_shared)
    data = load_for_training(
        paths,
        test_paths,
        settings,
        banks_test_stream(),
        as_graph=bool(as_graph),
        needs_labels=False,
        takes_shards=True,
        history=None if settings.history is False else history,
    )
    rows, unlabelled = data.rows, int((data.rows.labels < 0).sum())
    if rows.graph is None and unlabelled:
        some = f"{unlabelled:,} rows have no label"
        which = some if rows.schema.label else no_label(Dataset(paths, settings), settings)
        log.warning("%s. Only a model that needs no labels learns from such rows", which)
    return data
