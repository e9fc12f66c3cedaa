"""What the server's folder keeps, whatever it is started with."""

from contextlib import closing

from qfraud_server.store import RunStore
from tests.support.files import mode
from tests.support.files import usual_umask as usual_umask
from tests.support.in_process import SETTINGS


def test_the_store_and_its_log_are_for_their_owner_alone(tmp_path, usual_umask):
    def modes():
        return {path.name: mode(path) for path in tmp_path.iterdir()}

    private = dict.fromkeys(["run.sqlite", "run.sqlite-wal", "run.sqlite-shm"], 0o600)
    with closing(RunStore(tmp_path, SETTINGS)):
        assert modes() == private
        for path in tmp_path.iterdir():
            path.chmod(0o644)
        with closing(RunStore(tmp_path, SETTINGS)):
            assert modes() == private
