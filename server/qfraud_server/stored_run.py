"""The ServerApp with a run folder around it, for the hub and for upstream Flower alike."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from flwr.serverapp import ServerApp

from qfraud.core.failures import StorageError
from qfraud.core.process import sole_use_of
from qfraud.federation.events import Events
from qfraud.federation.progress import Outcome
from qfraud.model_api.settings import TrainingSettings
from qfraud.report.run_folder import summarise, write_run_folder
from qfraud_server.app import build_server_app
from qfraud_server.record.recorder import Recorder, Roll
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore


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
            yield build_server_app(settings, events, write, attendance=attendance, store=store)
