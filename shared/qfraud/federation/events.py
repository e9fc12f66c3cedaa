"""The one stream of a run's events. The console, the log, the store and the dashboard listen.

No event holds a number from a single client's rows.
"""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the console listens to every command, which should start without numpy
    from qfraud.federation.messages import ClientStatus
    from qfraud.federation.progress import Progress
    from qfraud.metrics.histogram import ScoreHistogram

CONSOLE_ONLY = "qfraud.console"  # the logger whose lines stay out of every file
_PACKAGES = ("qfraud", "qfraud_client", "qfraud_lab", "qfraud_server")
_MESSAGES_KEPT = 1000


@dataclass(frozen=True)
class Logged:
    """A line that the code gave to `logging`. Its `arguments` may name the client it is about."""

    level: str
    message: str
    arguments: tuple[object, ...] = ()
    console_only: bool = False
    traceback: str | None = None
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_warning(self) -> bool:
        return self.level != "info" and not self.console_only


@dataclass(frozen=True)
class Planned:
    """The features are agreed, or a run resumes."""

    progress: "Progress"


@dataclass(frozen=True)
class RoundEnded:
    """Its report is the last of the history. A private or skipped round has no `validation`."""

    progress: "Progress"
    clients: int
    seconds: float
    validation: "ScoreHistogram | None"


@dataclass(frozen=True)
class RefitRoundEnded:
    progress: "Progress"
    number: int  # from 1
    clients: int
    seconds: float


@dataclass(frozen=True)
class TrainingEnded:
    """The threshold and the test rows are next."""


@dataclass(frozen=True)
class StatusesReported:
    statuses: Sequence["ClientStatus"]


@dataclass(frozen=True)
class Asked:
    clients: Collection[str]


@dataclass(frozen=True)
class Replied:
    """With a `problem`, the reply was refused."""

    client: str
    is_update: bool
    seconds: float
    problem: str | None


@dataclass(frozen=True)
class StepClosed:
    """Those that have not replied by now are left out."""


Event = (
    Logged
    | Planned
    | RoundEnded
    | TrainingEnded
    | RefitRoundEnded
    | StatusesReported
    | Asked
    | Replied
    | StepClosed
)
Listener = Callable[[Event], None]


class Events:
    """Hands each event to every listener, on the thread that emits it."""

    def __init__(self, *listeners: Listener) -> None:
        self._listeners = listeners
        self._logged: deque[Logged] = deque(maxlen=_MESSAGES_KEPT)
        self.warnings: dict[str, None] = {}  # the first ones, each once and in order

    def emit(self, event: Event) -> None:
        if isinstance(event, Logged):
            self._logged.append(event)
            if event.is_warning and len(self.warnings) < _MESSAGES_KEPT:
                self.warnings[event.message] = None
        for listener in self._listeners:
            listener(event)

    @contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        """It first hears what was logged before, such as the warnings from reading the files.

        The latest listener hears first, so the console announces no round before it is stored.
        """
        self._listeners = listener, *self._listeners
        try:
            for event in list(self._logged):
                listener(event)
            yield
        finally:
            self._listeners = tuple(other for other in self._listeners if other is not listener)

    @contextmanager
    def capturing_logs(self) -> Iterator[None]:
        """Within the block, each line that qfraud logs becomes an event."""
        handler, loggers = _Handler(self), [logging.getLogger(name) for name in _PACKAGES]
        for logger in loggers:
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeHandler(handler)


class _Handler(logging.Handler):
    def __init__(self, events: Events) -> None:
        super().__init__()
        self._events = events

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().encode(errors="backslashreplace").decode()
        level, arguments = record.levelname.lower(), tuple(record.args or ())
        traceback = (
            logging.Formatter().formatException(record.exc_info) if record.exc_info else None
        )
        self._events.emit(Logged(level, message, arguments, record.name == CONSOLE_ONLY, traceback))
