"""Child processes whose output goes to a file, and which never outlive their owner's block."""

import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

LOOPBACK = "127.0.0.1"
_QUIET_FLOWER = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "NO_PROXY": LOOPBACK,
    "no_proxy": LOOPBACK,
}
_ports_given: set[int] = set()


def free_port() -> int:
    """From below the range that Linux lends to outgoing connections, so that it stays free."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 200):
        if port not in _ports_given:
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                _ports_given.add(port)
                return port
    raise OSError("found no free port")


def wait_until(condition: Callable[[], object], seconds: float, what: Callable[[], str]) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what()}")
        time.sleep(0.02)


class Process:
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str]) -> None:
        self._log = log
        with log.open("wb") as file:
            self._popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | _QUIET_FLOWER | dict(env),
            )
        self.pid = self._popen.pid

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def wait_for(self, pattern: str, seconds: float = 180) -> None:
        def said_or_ended() -> bool:
            return not self.running or bool(re.search(pattern, self.output))

        wait_until(said_or_ended, seconds, lambda: f"{pattern!r} in:\n{self.output[-3000:]}")
        if not re.search(pattern, self.output):
            raise RuntimeError(f"the process ended without {pattern!r}:\n{self.output[-3000:]}")

    def exit_code(self, seconds: float = 240) -> int:
        wait_until(lambda: not self.running, seconds, lambda: f"the end:\n{self.output[-3000:]}")
        return self._popen.returncode

    def send(self, number: int) -> None:
        self._popen.send_signal(number)

    def megabytes(self, field: str = "VmRSS") -> float:
        """In memory now or, with VmHWM, at most so far. 0 once the process has ended."""
        with suppress(OSError):
            if found := re.search(
                rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text()
            ):
                return int(found[1]) * 1024 / 1e6
        return 0.0

    def kill(self) -> None:
        """With its descendants: Flower starts some in sessions of their own."""
        if self.running:
            for pid in _frozen_family(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self._popen.wait(30)


def _frozen_family(pid: int) -> list[int]:
    """Each is stopped before its children are listed, so that it starts no more."""
    children: list[int] = []
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                children += map(int, (task / "children").read_text().split())
    return [pid, *(member for child in children for member in _frozen_family(child))]


class Processes:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._started: list[Process] = []
        logs.mkdir(parents=True, exist_ok=True)

    def start(self, name: str, *command: object, env: Mapping[str, str] | None = None) -> Process:
        log = self._logs / f"{len(self._started):03}-{name}.log"
        self._started.append(Process(command, log, env or {}))
        return self._started[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._started:
            process.kill()
