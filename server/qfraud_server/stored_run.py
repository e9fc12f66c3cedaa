"""The ServerApp with a run folder around it, for the hub and for stock Flower alike."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from flwr.serverapp import ServerApp

from qfraud.protocol.failures import StorageError
from qfraud.report.labels import rounded
from qfraud.run_folder import summarise, write_run_folder
from qfraud.service import sole_use_of
from qfraud.settings import TrainingSettings
from qfraud.training.coordinator import Outcome, RoundReport
from qfraud_server.app import build_server_app
from qfraud_server.settings import Attendance
from qfraud_server.store import RunStore

log = logging.getLogger(__name__)


@contextmanager
def stored_run(
    folder: Path,
    settings: TrainingSettings,
    attendance: Attendance,
    overwrite: bool,
) -> Iterator[ServerApp]:
    def write(outcome: Outcome) -> None:
        summary = summarise(outcome, "the clients' own test rows")
        try:
            write_run_folder(folder, outcome, summary)
        except OSError as error:
            raise StorageError(
                f"cannot write the results to {folder}: {error.strerror}. All rounds are kept; "
                "make room and give the same command again"
            ) from None

    with sole_use_of(folder), closing(RunStore(folder, settings, overwrite)) as store:
        yield build_server_app(settings, _log_round, write, attendance=attendance, store=store)


def _log_round(report: RoundReport) -> None:
    precision = rounded(report.validation_average_precision)
    text = "Round %d/%d: validation loss %.4g, average precision %s"
    log.info(text, report.number, report.rounds, report.validation_loss, precision)
