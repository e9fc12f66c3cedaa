"""A finished run's record, which is kept until the run that replaces it is finished too."""

from contextlib import suppress
from pathlib import Path

from qfraud.core.errors import InputError
from qfraud.core.files import copy_atomically
from qfraud.report.run_folder import LIVE_FILE_NAME, LOG_FILE_NAME, PLAN_FILE_NAME
from qfraud_server.record.live import read_live

_NAMES = LOG_FILE_NAME, PLAN_FILE_NAME, LIVE_FILE_NAME  # the one that names the run goes last


class PreviousRecord:
    def __init__(self, folder: Path) -> None:
        self._copies = {folder / name: folder / f"previous-{name}" for name in _NAMES}
        self._live = self._copies[folder / LIVE_FILE_NAME]

    def is_of(self, run: str) -> bool:
        with suppress(InputError, OSError):
            return read_live(self._live).run == run
        return False

    def keep(self) -> None:
        for path, copy in self._copies.items():
            with suppress(FileNotFoundError):
                copy_atomically(path, copy)

    def put_back(self) -> None:
        for path, copy in self._copies.items():
            with suppress(FileNotFoundError):
                copy.replace(path)

    def discard(self) -> None:
        for copy in reversed(self._copies.values()):
            copy.unlink(missing_ok=True)
