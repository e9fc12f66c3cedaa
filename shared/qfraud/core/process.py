"""What a command does as a process: own a folder, show life, stop."""

import fcntl
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from qfraud.core.errors import InputError

log = logging.getLogger(__name__)

HEARTBEAT_FILE_NAME = "heartbeat"
HEARTBEAT_SECONDS = 2.0


class Terminated(BaseException):
    """Not an Exception, so that nothing takes it for a failed request."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Terminated`, so that the block can remove its partial files."""

    def stop(number: int, frame: object) -> NoReturn:
        for handled in before:
            signal.signal(handled, signal.SIG_IGN)  # a second one must not break the unwinding
        raise Terminated(number)

    numbers = [signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    can_handle = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in numbers if can_handle}
    try:
        for number in before:
            signal.signal(number, stop)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Within `unwinding_on_signals`, SIGTERM ends a service as a success."""
    try:
        yield
    except Terminated as stop:
        if stop.signal != signal.SIGTERM:
            raise
        log.info("Stopped on request; the same command goes on from here")


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. The lock goes with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        if not os.access(folder, os.W_OK):
            raise InputError(f"the folder {folder} is not writable")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another qfraud process is using {folder}") from None
        for left_by_a_crash in folder.glob(".*.????????.partial"):
            left_by_a_crash.unlink()
        yield
    finally:
        os.close(descriptor)


@contextmanager
def turn_at(path: Path, seconds: float = 60) -> Iterator[None]:
    """Wait until no other process is changing the file, and keep those out during the block."""
    deadline = time.monotonic() + seconds
    try:
        descriptor = os.open(path.with_name(f".{path.name}.lock"), os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise InputError(f"another qfraud process has been changing {path} for too long")
            time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def every(seconds: Callable[[], float], action: Callable[[], None]) -> Iterator[None]:
    """Repeat `action` on a thread of its own for as long as the block lasts."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds()):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(1)


@contextmanager
def heartbeat_file(folder: Path, healthy: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """A file whose age a health check can read with `find` or `stat`."""
    path = folder / HEARTBEAT_FILE_NAME

    def touch() -> None:
        if healthy():
            with suppress(OSError):  # a stale file then tells the truth
                path.touch()

    touch()
    try:
        with every(lambda: HEARTBEAT_SECONDS, touch):
            yield
    finally:
        with suppress(OSError):
            path.unlink()
