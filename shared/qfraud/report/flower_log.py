"""A run's lines in the log of upstream Flower, where qfraud has no console."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from qfraud.federation.events import Event, Events, Logged
from qfraud.report.labels import line_for


@contextmanager
def events_in_flowers_log() -> Iterator[Events]:
    def log(event: Event) -> None:
        if line := line_for(event):
            level = logging.getLevelName(line[0].upper())
            record = logging.LogRecord("flwr", level, "", 0, line[1], (), None)
            record.exc_text = event.traceback if isinstance(event, Logged) else None
            logging.getLogger("flwr").handle(record)

    with (events := Events(log)).capturing_logs():
        yield events
