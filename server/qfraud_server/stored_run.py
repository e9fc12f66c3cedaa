"""The ServerApp with a run folder around it, for the hub and for upstream Flower alike."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from flwr.serverapp import ServerApp

from qfraud.core.errors import InputError
from qfraud.core.failures import StorageError
from qfraud.core.files import write_atomically
from qfraud.core.process import sole_use_of
from qfraud.federation.events import Events
from qfraud.federation.progress import Outcome
from qfraud.model_api.model_file import MODEL_FILE_NAME, parse_model, read_model
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.run_folder import summarise, write_run_folder
from qfraud_server.app import build_server_app
from qfraud_server.record.recorder import Recorder, Roll
from qfraud_server.settings import Attendance
from qfraud_server.store import STORE_FILE_NAME, RunStore

log = logging.getLogger(__name__)


@contextmanager
def stored_run(
    folder: Path,
    settings: TrainingSettings,
    attendance: Attendance,
    overwrite: bool,
    events: Events,
    roll: Roll = dict,
) -> Iterator[ServerApp]:
    def write(outcome: Outcome) -> None:
        summary = summarise(
            outcome, "the clients' own test rows", store.warnings(), attendance.clients
        )
        try:
            write_run_folder(folder, outcome, summary)
        except OSError as error:
            raise StorageError(
                f"cannot write the results to {folder}: {error.strerror}. All rounds are kept; "
                "make room and give the same command again"
            ) from None
        recorder.finished(outcome)

    with sole_use_of(folder), closing(RunStore(folder, settings, overwrite)) as store:
        assert attendance.clients
        assert attendance.quorum
        recorder = Recorder(folder, store.run, settings, attendance.clients, attendance.quorum)
        if store.model() is not None:
            recorder.finished(None)
        recorder.open(roll)
        with events.heard_by(store.hear), recorder.recording(events):
            if (model_file := store.model()) is not None:
                _restore_model(folder, model_file)
            yield build_server_app(settings, events, write, attendance=attendance, store=store)


def _restore_model(folder: Path, model_file: bytes) -> None:
    """A finished run's model file is put back if it is missing or damaged."""
    stored = parse_model(model_file, f"{MODEL_FILE_NAME} in {folder / STORE_FILE_NAME}")
    path = folder / MODEL_FILE_NAME
    if path.is_file() and path.read_bytes() == model_file:
        return
    card = stored.card
    with suppress(InputError):
        card = read_model(path).card
    if card != stored.card:  # with the same card, it is a damaged file of format 1
        raise InputError(
            f"{path} is not the model of the run that is stored beside it; move it away to get "
            "that model back, or add --overwrite to begin a new run"
        )
    write_atomically(path, model_file)
    log.warning("%s was missing or damaged, and is restored from the run store", path)
