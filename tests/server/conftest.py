from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.deployment.site import Site
from tests.support.runs import finished as finished


@pytest.fixture
def new_site(tmp_path: Path) -> Iterator[Callable[[int, int], Site]]:
    """Kits and shards for (clients, rounds). Its processes end with the test."""
    with ExitStack() as stack:
        yield lambda clients, rounds: stack.enter_context(Site(tmp_path, clients, rounds))


@pytest.fixture(autouse=True)
def _hear_everything(caplog: pytest.LogCaptureFixture) -> None:
    for package in ("qfraud", "qfraud_client", "qfraud_server"):
        caplog.set_level("INFO", package)
