"""Keeps a run's state and log in its folder. A fault in that never stops the run."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from flwr.app import MessageType

from qfraud.core.errors import InputError, QFraudError
from qfraud.core.files import write_atomically
from qfraud.core.process import CONSOLE_ONLY, every
from qfraud.federation.coordinator import Outcome, Progress
from qfraud.federation.events import Watcher, watching
from qfraud.federation.status import ClientStatus
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.statement import privacy_in_force
from qfraud.report.labels import counted, duration, round_line, rounded
from qfraud.report.results import StoredScores
from qfraud.report.run_folder import LIVE_FILE_NAME, LOG_FILE_NAME, PLAN_FILE_NAME, epsilon_spent
from qfraud_server.record import log_file
from qfraud_server.record.live import RECENT_ROUNDS, Client, Live, Presence, read_live

log = logging.getLogger(__name__)

# Each client's presence, and the seconds since it was last heard from.
Roll = Callable[[], Mapping[str, tuple[Presence, float | None]]]

_WRITE_SECONDS, _IDLE_WRITE_SECONDS = 0.5, 4.0
_STATUS_SECONDS = 5.0
_STATUS_SHARE = 0.01  # of the run's time that asking for statuses may take
_LOGGERS = ("qfraud", "qfraud_server", "qfraud_lab", "qfraud_client")


class Recorder(Watcher):
    """Nothing is written before `open`."""

    def __init__(
        self, folder: Path, run: str, settings: TrainingSettings, clients: int, quorum: int
    ) -> None:
        now = time.time()
        self._folder, self._lock, self._writing = folder, threading.RLock(), threading.RLock()
        self._settings, privacy = settings, privacy_in_force(settings, clients)
        self._live = Live(run, settings.model, settings.preset, now, now, clients, quorum, privacy)
        self._roll: Roll = dict
        self._entries: list[log_file.LogEntry] = []
        self._is_open = self._has_warned = False
        self._changed = True
        self._spent: dict[str, float] = defaultdict(float)  # seconds, by each client in this round
        self._trained: set[str] = set()
        self._judged: dict[int, ScoreHistogram] = {}
        self._round_began = self._status_asked = self._status_due = 0.0
        self._pace = ""

    @property
    def rounds_done(self) -> int:
        return self._live.round

    def open(self, roll: Roll = dict) -> None:
        """Go on from the folder's record if it is this run's, or else replace it."""
        live, self._roll = self._live, roll
        before = None
        with suppress(InputError, OSError):
            before = read_live(self._folder / LIVE_FILE_NAME)
        if before is not None and before.run == live.run:
            live.started_at, live.ended_at = before.started_at, before.ended_at
            live.round, live.rounds, live.clients = before.round, before.rounds, before.clients
            live.kept, live.kept_scores = before.kept, before.kept_scores
            self._spend(before.epsilon_spent)
            for client in live.clients.values():
                client.asked_at = client.problem = None
        else:
            with self._carrying_on():
                for name in (LOG_FILE_NAME, PLAN_FILE_NAME):
                    (self._folder / name).unlink(missing_ok=True)
        self._is_open = True
        self.write()

    @contextmanager
    def recording(self) -> Iterator[None]:
        handler = _Handler(self)
        for name in _LOGGERS:
            logging.getLogger(name).addHandler(handler)
        try:
            with watching(self), every(lambda: _WRITE_SECONDS, self.write):
                yield
        except BaseException as error:
            self._break_off(error)
            raise
        finally:
            for name in _LOGGERS:
                logging.getLogger(name).removeHandler(handler)
            self._changed = True
            self.write()

    def finished(self, outcome: Outcome | None) -> None:
        """Once the results are in the folder. There is no `outcome` if they were there before."""
        with self._changing() as live:
            live.stage = "finished"
            if outcome is not None:
                live.ended_at = time.time()
                self.statuses(outcome.clients)
        if outcome is not None:
            precision = outcome.test.ranking()["average_precision"]
            tested = f", whose average precision on the test rows is {rounded(precision)}"
            log.info("Kept round %d%s", outcome.model.card.best_round, tested * bool(precision))

    def _break_off(self, error: BaseException) -> None:
        with self._changing() as live:
            if live.stage == "finished":
                return
            live.ended_at = time.time()
            if not isinstance(error, Exception):
                live.broke_off = "stopped"
                self.note("warning", "The run was stopped")
                return
            live.broke_off = "failed"
            live.error = str(error) if isinstance(error, QFraudError | OSError) else repr(error)
            self.note("error", f"The run failed: {live.error}")

    # What the run tells.

    def planned(self, progress: Progress) -> None:
        with self._changing() as live:
            live.stage, live.ended_at, live.kept = "training", None, progress.best.number
            live.round, live.rounds = len(progress.history), progress.plan.recipe.rounds
        with self._carrying_on():
            write_atomically(
                self._folder / PLAN_FILE_NAME, progress.plan.model_dump_json().encode()
            )
        self._begin_round()

    def wants_statuses(self) -> bool:
        self._status_asked = time.monotonic()
        return self._status_asked >= self._status_due

    def statuses(self, statuses: Sequence[ClientStatus]) -> None:
        with self._changing():
            self._spend(epsilon_spent(statuses))
            for status in statuses:
                client = self._client(status.name)
                client.backend, client.jobs = status.backend, status.device_jobs
        took = time.monotonic() - self._status_asked
        self._status_due = time.monotonic() + max(_STATUS_SECONDS, took / _STATUS_SHARE)
        self._spent.clear()

    def judged(self, number: int, scores: ScoreHistogram) -> None:
        self._judged[number] = scores

    def round_ended(self, progress: Progress) -> None:
        report, seconds = vars(progress.history[-1]), time.monotonic() - self._round_began
        with self._changing() as live:
            for name, client in live.clients.items():
                took = round(self._spent[name], 4) if name in self._trained else None
                client.recent = [*client.recent[1 - RECENT_ROUNDS :], took]
                client.missed += took is None
            live.round, live.kept = len(progress.history), progress.best.number
            if live.kept in self._judged:
                live.kept_scores = StoredScores.of(self._judged[live.kept])
            self._pace = f"{counted(len(self._trained), 'client')}, {duration(seconds)}"
            figures = report | {"clients": len(self._trained), "seconds": round(seconds, 4)}
            text = round_line(report, self._pace)
            self._entries.append(
                log_file.LogEntry(
                    level="info", run=live.run, round=live.round, message=text, figures=figures
                )
            )
        self._begin_round()

    def pace(self) -> str:
        return self._pace

    def rounds_ended(self) -> None:
        with self._changing() as live:
            live.stage = "testing"

    def asked(self, names: Collection[str], topic: str) -> None:
        with self._changing() as live:
            if live.stage == "waiting":
                live.stage = "surveying"
            for name in live.clients.keys() & names:
                live.clients[name].asked_at = time.time()

    def replied(self, name: str, kind: str, seconds: float, problem: str | None) -> None:
        with self._changing() as live:
            if problem and name not in live.clients:
                return  # a node that has never given its name
            client, is_training = self._client(name), kind == MessageType.TRAIN
            client.heard_at, client.asked_at = time.time(), None
            # Only training clears a problem, or the next easy question would hide it.
            if problem or is_training or live.stage != "training":
                client.problem = problem
            self._spent[name] += seconds
            if is_training and not problem:
                self._trained.add(name)

    def step_closed(self) -> None:
        with self._changing() as live:
            for client in live.clients.values():
                if client.asked_at is not None:
                    client.asked_at, client.problem = None, "its reply did not come in time"

    def note(self, level: str, message: str, about: Collection[object] = ()) -> None:
        """The entry's client is the first of `about` that names one."""
        with self._changing() as live:
            client = next((n for n in about if isinstance(n, str) and n in live.clients), None)
            number = live.round + 1 if live.stage == "training" else None
            self._entries.append(
                log_file.LogEntry(
                    level=level,
                    run=live.run,
                    round=number,
                    client=client,
                    message=message.encode(errors="backslashreplace").decode(),
                )
            )

    def _spend(self, epsilon: float | None) -> None:
        if epsilon is not None:
            live = self._live
            live.epsilon_spent = max(epsilon, live.epsilon_spent or 0)
            live.privacy = privacy_in_force(self._settings, live.expected, live.epsilon_spent)

    def _begin_round(self) -> None:
        self._spent, self._trained, self._judged = defaultdict(float), set(), {}
        self._round_began = time.monotonic()

    def _client(self, name: str) -> Client:
        return self._live.clients.setdefault(name, Client())

    @contextmanager
    def _changing(self) -> Iterator[Live]:
        with self._lock:
            yield self._live
            self._changed = True

    # The disk.

    def write(self) -> None:
        """The disk is not waited for under the lock that the run needs."""
        if not self._is_open:
            return
        roll = self._roll()
        with self._writing:
            with self._lock:
                live, now = self._live, time.time()
                self._take_roll(roll, now)
                if not self._changed and now - live.updated_at < _IDLE_WRITE_SECONDS:
                    return
                live.updated_at, self._changed = now, False
                content, entries, self._entries = live.to_bytes(), self._entries, []
            with self._carrying_on():
                log_file.append(self._folder / LOG_FILE_NAME, entries)
                write_atomically(self._folder / LIVE_FILE_NAME, content)

    def _take_roll(self, roll: Mapping[str, tuple[Presence, float | None]], now: float) -> None:
        for name, (presence, silence) in roll.items():
            client = self._client(name)
            if presence == "here" and client.presence in ("lost", "left"):
                client.back_at = now
            self._changed |= presence != client.presence
            client.presence = presence
            if silence is not None:
                client.heard_at = now - silence
        for name in self._live.clients.keys() - roll.keys() if roll else ():
            self._live.clients[name].presence = "left"  # its key has been revoked

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("The log file and the dashboard are falling behind: %s", error)


class _Handler(logging.Handler):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != CONSOLE_ONLY:
            self._recorder.note(record.levelname.lower(), record.getMessage(), record.args or ())
