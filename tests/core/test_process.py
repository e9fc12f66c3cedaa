import os
import time

import pytest

from benchmarks.deployment.processes import wait_until
from qfraud.core import process
from qfraud.core.errors import InputError


def test_two_processes_cannot_share_a_folder(tmp_path):
    with (
        process.sole_use_of(tmp_path),
        pytest.raises(InputError, match="another qfraud process"),
        process.sole_use_of(tmp_path),
    ):
        pass


def test_the_heartbeat_file_is_fresh_only_while_healthy(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "HEARTBEAT_SECONDS", 0.01)
    path, healthy = tmp_path / process.HEARTBEAT_FILE_NAME, [True]
    with process.heartbeat_file(tmp_path, lambda: healthy[0]):
        os.utime(path, (0, 0))
        wait_until(lambda: path.stat().st_mtime > 0, 5, lambda: "a heartbeat")
        healthy[0] = False
        time.sleep(0.1)
        os.utime(path, (0, 0))
        time.sleep(0.1)
        assert path.stat().st_mtime == 0
    assert not path.exists()
