"""What the benchmarks share: fair timing, and the real data."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def one_core() -> Iterator[None]:
    """Pin every thread, so that no side gains from a thread pool. New threads inherit the pin."""
    from threadpoolctl import threadpool_limits

    def pin(cores: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)

    allowed = os.sched_getaffinity(0)
    pin({max(allowed)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        pin(allowed)


def best_seconds(
    rivals: Mapping[str, Callable[[], object]], turns: int = 7, turn_seconds: float = 0.1
) -> dict[str, float]:
    """Each rival's time for one call, after a warm-up. They take turns, so noise hits all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for call in rivals.values():
        call()
    for _ in range(turns):
        for name, call in rivals.items():
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < turn_seconds or not calls:
                call()
                calls += 1
            best[name] = min(best[name], elapsed / calls)
    return best


def real_data(name: str) -> Path | None:
    """A public data set from the folder QFRAUD_DATA, if it is there."""
    path = Path(os.environ.get("QFRAUD_DATA", Path.home() / ".cache" / "qfraud-data")) / name
    return path if path.exists() else None


def shared_data(name: str) -> Path:
    """A public data set from the folder QFRAUD_SHARED_DATA."""
    folder = os.environ.get("QFRAUD_SHARED_DATA", Path(__file__).parents[2] / "shared" / "data")
    if not (path := Path(folder, name)).exists():
        raise SystemExit(f"{name} is not in the folder QFRAUD_SHARED_DATA")
    return path
