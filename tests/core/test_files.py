import os

import pytest

from qfraud.core.files import PRIVATE_MODE, USUAL_MODE, atomic_file, write_atomically
from tests.support.files import mode
from tests.support.files import usual_umask as usual_umask


@pytest.mark.parametrize(
    "before, asked, after",
    [
        (0o600, USUAL_MODE, 0o600),
        (0o640, USUAL_MODE, 0o640),
        (0o400, PRIVATE_MODE, 0o400),
        (0o644, PRIVATE_MODE, 0o600),
        (0o644, USUAL_MODE, 0o644),
    ],
)
def test_rewriting_a_file_never_widens_its_mode(tmp_path, usual_umask, before, asked, after):
    (path := tmp_path / "file").touch(before)
    with atomic_file(path, asked) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == after
    assert mode(path) == after


@pytest.mark.skipif(os.getuid() != 0, reason="gives a file to another group")
def test_no_other_group_gets_to_read_a_rewritten_file(tmp_path, usual_umask, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    (path := tmp_path / "file").touch(0o640)
    os.chown(path, -1, 4242)
    write_atomically(path, b"new")
    assert (path.stat().st_gid, mode(path)) == (4242, 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"newer")
    assert mode(path) == 0o600
