"""Keeps a run's state and log in its folder. A fault in that never stops the run."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from qfraud.core.errors import InputError, QFraudError
from qfraud.core.files import USUAL_MODE, mode_of, write_atomically
from qfraud.core.process import every
from qfraud.federation.events import (
    Asked,
    Event,
    Events,
    Logged,
    Planned,
    RefitRoundEnded,
    Replied,
    RoundEnded,
    StatusesReported,
    StepClosed,
    TrainingEnded,
)
from qfraud.federation.progress import Outcome
from qfraud.metrics.chance import NO_BETTER_THAN_CHANCE
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.statement import privacy_in_force
from qfraud.report.labels import line_for, rounded
from qfraud.report.results import StoredScores
from qfraud.report.run_folder import LIVE_FILE_NAME, LOG_FILE_NAME, PLAN_FILE_NAME, epsilon_spent
from qfraud_server.record import log_file
from qfraud_server.record.live import RECENT_ROUNDS, Client, Live, Presence, read_live
from qfraud_server.record.log_file import LogEntry
from qfraud_server.record.previous import PreviousRecord

log = logging.getLogger(__name__)

# Each client's presence, and the seconds since it was last heard from.
Roll = Callable[[], Mapping[str, tuple[Presence, float | None]]]

_WRITE_SECONDS, _IDLE_WRITE_SECONDS = 0.5, 4.0


class Recorder:
    """Listens to a run's events. Nothing is written before `open`."""

    def __init__(
        self, folder: Path, run: str, settings: TrainingSettings, clients: int, quorum: int
    ) -> None:
        now = time.time()
        self._folder, self._lock, self._writing = folder, threading.RLock(), threading.RLock()
        self._settings, privacy = settings, privacy_in_force(settings, settings.shared, clients)
        self._live = Live(run, settings.model, settings.preset, now, now, clients, quorum, privacy)
        self._previous = PreviousRecord(folder)
        self._roll: Roll = dict
        self._entries: list[LogEntry] = []
        self._is_open = self._has_warned = False
        self._changed = True
        self._plan_mode = USUAL_MODE  # or that of the file which `open` removed
        self._spent: dict[str, float] = defaultdict(float)  # seconds, by each client in this round
        self._trained: set[str] = set()

    @property
    def rounds_done(self) -> int:
        return self._live.round

    def open(self, roll: Roll = dict) -> None:
        """Go on from the folder's record if it is this run's, or else replace it."""
        live, self._roll = self._live, roll
        if self._previous.is_of(live.run):
            with self._carrying_on():
                self._previous.put_back()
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
                if before and before.stage == "finished" and not self._previous.is_of(before.run):
                    self._previous.keep()
                write_atomically(self._folder / LOG_FILE_NAME, b"")
                self._plan_mode = mode_of(self._folder / PLAN_FILE_NAME)
                (self._folder / PLAN_FILE_NAME).unlink(missing_ok=True)
        self._is_open = True
        self.write()

    @contextmanager
    def recording(self, events: Events) -> Iterator[None]:
        try:
            with events.heard_by(self.hear), every(lambda: _WRITE_SECONDS, self.write):
                yield
        except BaseException as error:
            self._break_off(error)
            raise
        finally:
            self._changed = True
            self.write()

    def finished(self, outcome: Outcome | None) -> None:
        """Once the results are in the folder. There is no `outcome` if they were there before."""
        with self._changing() as live:
            live.stage = "finished"
            if outcome is not None:
                live.ended_at = time.time()
                self.hear(StatusesReported(outcome.clients))
        if outcome is not None:
            with self._carrying_on():
                self._previous.discard()
            precision = outcome.test.ranking()["average_precision"]
            tested = f", whose average precision on the test rows is {rounded(precision)}"
            refit = " and its refit" * (outcome.tested.before_refit is not None)
            kept = outcome.model.card.best_round
            log.info("Kept round %d%s%s", kept, refit, tested * bool(precision))
            if outcome.better_than_chance is False:
                log.warning(NO_BETTER_THAN_CHANCE)

    def _break_off(self, error: BaseException) -> None:
        with self._changing() as live:
            if live.stage == "finished":
                return
            live.ended_at = time.time()
            if not isinstance(error, Exception):
                live.broke_off = "stopped"
                self.hear(Logged("warning", "The run was stopped"))
                return
            live.broke_off = "failed"
            cause = str(error) if isinstance(error, QFraudError | OSError) else repr(error)
            live.error = cause.encode(errors="backslashreplace").decode()
            self.hear(Logged("error", f"The run failed: {live.error}"))

    def hear(self, event: Event) -> None:
        if isinstance(event, Planned):
            with self._carrying_on():
                plan = event.progress.plan.model_dump_json()
                write_atomically(self._folder / PLAN_FILE_NAME, plan.encode(), self._plan_mode)
        with self._changing() as live:
            match event:
                case Logged(console_only=False):
                    named = (a for a in event.arguments if isinstance(a, str) and a in live.clients)
                    number = live.round + 1 if live.stage == "training" else None
                    self._add_line(event, number, time=event.time, client=next(named, None))
                case Planned(progress):
                    live.stage, live.ended_at, live.kept = "training", None, progress.best.number
                    live.round = len(progress.history)
                    live.rounds = progress.plan.hyperparameters.rounds
                case StatusesReported(statuses):
                    self._spend(epsilon_spent(statuses))
                    self._spent.clear()
                    for status in statuses:
                        known = self._client(status.name)
                        known.backend, known.jobs = status.backend, status.device_jobs
                case RoundEnded():
                    self._round_ended(event, live)
                case TrainingEnded():
                    live.stage = "testing"
                case RefitRoundEnded():
                    live.stage = "refitting"
                    self._add_line(event, None)
                case Asked(names):
                    live.stage = "surveying" if live.stage == "waiting" else live.stage
                    for name in live.clients.keys() & names:
                        live.clients[name].asked_at = time.time()
                case Replied() if not event.problem or event.client in live.clients:
                    self._replied(event, live)
                case StepClosed():
                    for late in (c for c in live.clients.values() if c.asked_at is not None):
                        late.asked_at, late.problem = None, "its reply did not come in time"

    def _round_ended(self, event: RoundEnded, live: Live) -> None:
        for name, client in live.clients.items():
            took = round(self._spent[name], 4) if name in self._trained else None
            client.recent = [*client.recent[1 - RECENT_ROUNDS :], took]
            client.missed += took is None
        self._spent, self._trained = defaultdict(float), set()
        live.round, live.kept = len(event.progress.history), event.progress.best.number
        if live.kept == live.round and event.validation is not None:
            live.kept_scores = StoredScores.of(event.validation)
        cost = {"clients": event.clients, "seconds": round(event.seconds, 4)}
        self._add_line(event, live.round, figures=event.progress.history[-1].published() | cost)

    def _replied(self, event: Replied, live: Live) -> None:
        client = self._client(event.client)
        client.heard_at, client.asked_at = time.time(), None
        # Only training clears a problem, or the next easy query would hide it.
        if event.problem or event.is_update or live.stage not in ("training", "refitting"):
            client.problem = event.problem
        self._spent[event.client] += event.seconds
        if event.is_update and not event.problem:
            self._trained.add(event.client)

    def _add_line(self, event: Event, number: int | None, **facts: Any) -> None:
        level, message = line_for(event) or ("", "")
        entry = LogEntry(level=level, run=self._live.run, round=number, message=message, **facts)
        self._entries.append(entry)

    def _spend(self, epsilon: float | None) -> None:
        if epsilon is not None:
            live = self._live
            live.epsilon_spent = max(epsilon, live.epsilon_spent or 0)
            live.privacy = privacy_in_force(
                self._settings, self._settings.shared, live.expected, live.epsilon_spent
            )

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
