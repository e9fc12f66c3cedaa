"""What a whole command costs, from its start to its exit."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float  # peak resident memory, which on Linux is at least the caller's
    stderr: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU-s, {self.gigabytes:.2f} GB"


def python_cost(*arguments: object, exit_code: int = 0) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        stderr = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{stderr}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_seconds, usage.ru_maxrss * 1024 / 1e9, stderr)


def qfraud_cost(*arguments: object, exit_code: int = 0) -> Cost:
    return python_cost("-m", "qfraud_cli", *arguments, exit_code=exit_code)
