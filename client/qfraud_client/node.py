"""The resident node: it dials the hub, and runs the installed ClientApp on each request."""

import logging
import random
import time
from collections.abc import Callable
from contextlib import closing, suppress

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import Failure, LimitError, StorageError
from qfraud.core.process import every
from qfraud.federation.link import Refusal
from qfraud_client.connection import Connection, RefusedError, UnreachableError

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_REMINDER_SECONDS = 60.0


class Node:
    """Serves requests until the run ends. It retries a lost hub for `patience` seconds."""

    def __init__(self, connection: Connection, patience: float) -> None:
        self._connection, self._patience = connection, patience
        self._joined = False
        self._fatal: Exception | None = None

    def on_error(self, error: Exception) -> None:
        """The ClientApp's error hook. An error that the next request would repeat ends the node."""
        if isinstance(error, InputError | StorageError):
            self._fatal = error
        elif isinstance(error, QFraudError):
            log.warning("A request failed: %s", error)
        else:
            log.warning("A request failed: %s: %s", type(error).__name__, error, exc_info=error)

    def run(self, app: ClientApp, finished: Callable[[], bool]) -> None:
        connection = self._connection
        with closing(connection), every(lambda: connection.beat_seconds / 2, self._beat):
            try:
                while not finished():
                    self._with_retries(lambda: self._serve_one(app), finished)
                    if self._fatal:
                        raise self._fatal
            finally:
                if self._joined:
                    self._joined = False
                    with suppress(QFraudError):
                        connection.leave()

    def _serve_one(self, app: ClientApp) -> None:
        connection = self._connection
        if not self._joined:
            connection.join()
            self._joined = True
            log.info("Joined the server at %s", connection.address)
        if (request := connection.pull()) is None:
            return
        context = Context(request.metadata.run_id, connection.node, {}, RecordDict(), {})
        try:
            connection.push(app(request, context))
        except LimitError as error:
            self._fatal = error
            connection.push(Message(Error(Failure.OVER_LIMIT.value), reply_to=request))

    def _with_retries(self, step: Callable[[], None], finished: Callable[[], bool]) -> None:
        """A lost reply is not kept, because the hub asks again for what it still needs."""
        address, pause = self._connection.address, _FIRST_PAUSE
        failed_at = reminded_at = None
        clock_refused = False
        while True:
            try:
                return step()
            except RefusedError as error:
                # A process that slept between signing a call and sending it may have a good clock.
                if error.refusal != Refusal.CLOCK or clock_refused:
                    raise
                clock_refused = True
            except UnreachableError as error:
                self._joined, now = False, time.monotonic()
                if finished() or self._fatal:
                    return None
                failed_at = failed_at or now
                if (left := failed_at + self._patience - now) <= 0:
                    raise QFraudError(
                        f"gave up on the server at {address} after {self._patience:g} s: {error}"
                    ) from None
                if reminded_at is None or now - reminded_at >= _REMINDER_SECONDS:
                    reminded_at = now
                    log.info("No server at %s (%s); trying for %.0f s more", address, error, left)
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _beat(self) -> None:
        """Send a heartbeat while the app computes, so the hub knows that the node is alive."""
        silent = time.monotonic() - self._connection.heard_at
        if self._joined and silent > 1.25 * self._connection.beat_seconds:
            with suppress(QFraudError, RuntimeError):  # the main loop will get the same error
                self._connection.beat()
