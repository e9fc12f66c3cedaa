"""The job ledger: what was sent, what it cost and what came back. It holds no row and no token."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qfraud.backends.ibm.status import JobCost, JobState
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.files import PRIVATE_MODE, write_atomically
from qfraud.core.options import Options

FORMAT_VERSION = 1
OPEN: tuple[JobState, ...] = ("waiting", "sending", "queued", "running")


class LedgerBusyError(QFraudError):
    """Another thread or process is working on the ledger."""


class JobEntry(Options):
    """One job in the ledger. `key` identifies its request, and `tag` finds it at IBM."""

    key: str
    device: str
    state: JobState
    cost: JobCost | None = None
    tag: str = ""
    sent_at: float = 0
    job_id: str | None = None
    outcome_values: list[list[float]] = []  # noqa: RUF012  (pydantic copies defaults)
    values: list[list[list[list[float]]]] | None = None
    problem: str = ""
    notes: dict[str, Any] = {}  # noqa: RUF012


class _Contents(Options):
    format_version: int = FORMAT_VERSION
    jobs: list[JobEntry]


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "qfraud"


def spent(entries: Iterable[JobEntry]) -> tuple[int, int]:
    """The jobs and shots used. Failed and cancelled jobs count, as they may have been billed."""
    costs = [entry.cost for entry in entries if entry.cost and entry.state != "unsent"]
    return len(costs), sum(cost.executions for cost in costs)


class JobLedger:
    """The ledger file. Only writers need the lock. Fake devices use a separate file."""

    def __init__(self, folder: Path, simulated: bool) -> None:
        self.path = folder / ("ibm-jobs-simulated.json" if simulated else "ibm-jobs.json")

    def read(self) -> list[JobEntry]:
        try:
            fields = json.loads(self.path.read_bytes())
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return _Contents.model_validate(fields).jobs
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"cannot read the job ledger {self.path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"the job ledger {self.path} is damaged; restore it, or move it away to start a "
                "new budget"
            ) from None
        raise InputError(f"the job ledger {self.path} has format {version}; upgrade qfraud")

    def record(self, entry: JobEntry) -> JobEntry:
        """Add the entry, or replace the one with its tag."""
        entries = {old.tag: old for old in self.read()} | {entry.tag: entry}
        text = _Contents(jobs=list(entries.values())).model_dump_json()
        write_atomically(self.path, text.encode(), PRIVATE_MODE)
        return entry

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = self.path.with_suffix(".lock").open("ab")
        except OSError as error:
            raise InputError(f"cannot write the job ledger {self.path}: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LedgerBusyError(f"another process holds the ledger {self.path}") from None
            yield
