"""Jobs in the background, so that a caller never has to wait for the service."""

import logging
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qfraud.backends.choice import LEAST_BUSY, BackendChoice
from qfraud.backends.ibm.devices import make_device
from qfraud.backends.ibm.jobs import Jobs
from qfraud.backends.ibm.ledger import OPEN, JobEntry, JobLedger, LedgerBusyError, default_folder
from qfraud.backends.ibm.request import JobRequest
from qfraud.core.errors import InputError

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 60.0
_FOLLOW_SECONDS = 7 * 86_400.0  # after that, a job waits in the ledger for the next start
_MAX_RESENDS = 2  # for a job that is known not to have arrived


class JobQueue:
    """Sends and polls the jobs for `choice.device` on one thread, and keeps their ledger."""

    def __init__(self, choice: BackendChoice, state_folder: Path | None = None) -> None:
        self.device = device = make_device(choice.device or LEAST_BUSY)
        folder = Path(choice.ibm_ledger).expanduser() if choice.ibm_ledger else state_folder
        if folder is None and device.simulated:
            self._scratch = tempfile.TemporaryDirectory(prefix="qfraud-")
            folder = Path(self._scratch.name)
        self.ledger = JobLedger(folder or default_folder(), device.simulated)
        self.ledger.read()  # a damaged ledger stops the start
        self.jobs = Jobs(device, self.ledger, choice)
        self.trouble = ""  # why the last attempt to reach the service failed
        self._changed = threading.Condition()
        self._entries: dict[str, JobEntry] = {}
        self._requests: dict[str, JobRequest] = {}
        self._notes: dict[str, dict[str, Any]] = {}  # still to be written
        self._retried: set[str] = set()
        self._resends: Counter[str] = Counter()
        self._refusal: InputError | None = None
        self._working = False

    def connect(self) -> bool:
        """Whether the device answered in time. A wrong name or token is an InputError."""
        self._start()
        self._wait(
            lambda: self.device.target is not None or self._refusal or self.trouble,
            _CONNECT_SECONDS,
        )
        if self._refusal is not None:
            raise self._refusal
        return self.device.target is not None

    def submit(self, request: JobRequest, *, retry: bool = False) -> None:
        """Queue a job. One in the ledger is sent again only if `retry` and it gave no result."""
        key = request.key
        with self._changed:
            if key not in self._entries or (
                retry and self._entries[key].state not in (*OPEN, "done")
            ):
                self._requests[key], self._resends[key] = request, 0
                self._retried |= {key} if retry else set()
                self.follow(
                    JobEntry(key=key, device=self.device.name, state="waiting", notes=request.notes)
                )
            elif self._entries[key].state in (*OPEN, "unsent"):
                self._requests[key] = request
                self.follow(self._entries[key].changed(state="waiting"))

    def follow(self, entry: JobEntry) -> None:
        """Start tracking an entry of the ledger."""
        with self._changed:
            self._entries[entry.key] = entry
            self._start()

    def annotate(self, key: str, **notes: Any) -> None:
        with self._changed:
            self._notes[key] = self._entries[key].notes | notes
            self.follow(self._entries[key].changed(notes=self._notes[key]))

    def entry(self, key: str) -> JobEntry:
        return self._entries[key]

    def wait(self, keys: Iterable[str], seconds: float) -> bool:
        """Whether all these jobs ended within `seconds`, successfully or not."""
        wanted = set(keys)
        return self._wait(lambda: wanted.isdisjoint(self._unfinished()), seconds)

    def _wait(self, until: Callable[[], object], seconds: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(until, seconds))

    def _unfinished(self) -> list[str]:
        return [k for k, entry in self._entries.items() if entry.state in OPEN or k in self._notes]

    def _start(self) -> None:
        with self._changed:
            self._until = time.monotonic() + _FOLLOW_SECONDS
            if not self._working:
                self._working = True
                # A daemon, because the library's requests have no time limit of their own.
                threading.Thread(target=self._work, name="ibm-jobs", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._attempt(self.device.connect)
            with self._changed:
                keys = self._unfinished()
            for key in keys if self.device.target is not None else ():
                self._attempt(self._tend, key)
            with self._changed:
                if not self._unfinished() or time.monotonic() > self._until:
                    self._working = False
                    return
            time.sleep(self.device.poll_seconds)

    def _attempt(self, step: Callable[..., None], *keys: str) -> None:
        try:
            step(*keys)
        except LedgerBusyError as error:
            self.trouble = str(error)
        except InputError as error:
            with self._changed:
                self._refusal = error
                for key in keys or self._unfinished():
                    self._notes.pop(key, None)
                    self._publish(self._entries[key].changed(state="failed", problem=str(error)))
        except Exception as error:  # the library passes on errors of requests and urllib3
            trouble = self.device.explain(error)
            if trouble != self.trouble:
                log.warning("No answer from %s, so trying again: %s", self.device.name, trouble)
            self.trouble = trouble
        with self._changed:
            self._changed.notify_all()

    def _tend(self, key: str) -> None:
        with self.ledger.locked():
            entry = {job.key: job for job in self.ledger.read()}.get(key)
            notes = self._notes.get(key)
            if entry is not None and notes is not None:
                entry = self.ledger.record(entry.changed(notes=notes))
            if entry is not None and entry.state in OPEN:
                self._retried.discard(key)
                entry = self.jobs.advance(entry)
            if key in self._requests and self._needs_sending(key, entry):
                self._retried.discard(key)
                tag = entry.tag if entry is not None and entry.state == "unsent" else ""
                self._resends[key] += bool(tag)
                entry = self.jobs.send(self._requests[key], tag)
        with self._changed:
            if self._notes.get(key) is notes:
                self._notes.pop(key, None)
            entry = entry or self._entries[key].changed(state="unsent", problem=self.trouble)
            self._publish(entry.changed(notes=self._notes.get(key, entry.notes)))

    def _needs_sending(self, key: str, entry: JobEntry | None) -> bool:
        if entry is None or entry.state == "unsent":
            return self._resends[key] < _MAX_RESENDS
        return key in self._retried and entry.state not in (*OPEN, "done")

    def _publish(self, entry: JobEntry) -> None:
        self._entries[entry.key] = entry
        if entry.state not in OPEN:
            self._requests.pop(entry.key, None)
        if entry.state not in (*OPEN, "done", "dry run"):
            cause = f": {entry.problem}" if entry.problem else ""
            log.warning("A job for %s ended as '%s'%s", entry.device, entry.state, cause)
