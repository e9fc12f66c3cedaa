"""Work on the side, whose log lines would be mistaken for those of the run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unlogged() -> Iterator[None]:
    """Drop what `qfraud` logs on this thread. Other threads, such as other banks', still log."""
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return record.thread != thread

    # A logger's filter does not see its children's lines, but a handler's does.
    handlers = [*logging.getLogger("qfraud").handlers, *logging.getLogger().handlers]
    handlers += filter(None, [logging.lastResort])
    for handler in handlers:
        handler.addFilter(passes)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(passes)
