"""Where a run tells of its course. As with logging, the teller need not know who listens."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from qfraud.core.process import CONSOLE_ONLY
from qfraud.report.labels import round_line

if TYPE_CHECKING:
    from qfraud.federation.coordinator import Progress, RoundReport
    from qfraud.federation.status import ClientStatus
    from qfraud.metrics.histogram import ScoreHistogram


class Watcher:
    """This one ignores it all. None is ever told a number from a single client's rows."""

    def planned(self, progress: "Progress") -> None:
        """The features are agreed, or a run resumes."""

    def wants_statuses(self) -> bool:
        return False

    def statuses(self, statuses: Sequence["ClientStatus"]) -> None:
        """What the clients say of their backends and jobs."""

    def judged(self, number: int, scores: "ScoreHistogram") -> None:
        """The summed validation scores under the weights of round `number`."""

    def round_ended(self, progress: "Progress") -> None:
        """Its report is the last of the history."""

    def pace(self) -> str:
        """How many took part in the last round and how long it took, in words."""
        return ""

    def rounds_ended(self) -> None:
        """The threshold and the test rows are next."""

    def asked(self, names: Collection[str], topic: str) -> None:
        """A request has gone out."""

    def replied(self, name: str, kind: str, seconds: float, problem: str | None) -> None:
        """`kind` is the Flower message type. With a `problem`, the reply was refused."""

    def step_closed(self) -> None:
        """Those that have not replied by now are left out."""


_NOBODY = Watcher()
_current: ContextVar[Watcher] = ContextVar("watcher")


def watcher() -> Watcher:
    return _current.get(_NOBODY)


@contextmanager
def watching(listener: Watcher) -> Iterator[None]:
    """For the runs that this thread coordinates within the block."""
    token = _current.set(listener)
    try:
        yield
    finally:
        _current.reset(token)


def log_round(report: "RoundReport") -> None:
    """On the console. A recorder writes the same line to its file, with the figures."""
    logging.getLogger(CONSOLE_ONLY).info("%s", round_line(vars(report), watcher().pace()))
