"""What the commands write: who may read it, and what it may take the place of."""

import shutil

import pytest

from tests.support.files import mode
from tests.support.files import usual_umask as usual_umask
from tests.support.runs import finished as finished
from tests.support.tables import run_json


@pytest.fixture(autouse=True)
def _beside_a_run(finished, tmp_path, monkeypatch, usual_umask):
    shutil.copy(finished / "data.csv", tmp_path)
    shutil.copytree(finished / "runs" / "second", tmp_path / "run")
    monkeypatch.chdir(tmp_path)


def test_files_that_hold_rows_are_for_their_owner_alone(capsys, tmp_path):
    score = "score", "run", "data.csv", "--out", "scores.csv"
    modes = []
    for options in ((), ("--reasons", 1), ()):
        run_json(capsys, *score, *options)
        modes.append(mode(tmp_path / "scores.csv"))
    assert modes == [0o644, 0o600, 0o600]
    run_json(capsys, "explain", "run", "data.csv", "--row", "000001", "--out", "why.html")
    assert mode(tmp_path / "why.html") == 0o600
    for _ in ("new shards", "the same shards, found open"):
        run_json(capsys, "shard", "data.csv", "--out", "shards", "--clients", 2)
        shards = list(tmp_path.glob("shards/*/*.parquet"))
        assert [mode(path) for path in shards] == [0o600] * 4
        shards[0].chmod(0o644)


def test_a_new_run_opens_up_no_file_of_the_old_one(capsys, tmp_path):
    for path in (files := list(tmp_path.glob("run/*"))):
        path.chmod(0o600)
    run_json(capsys, "simulate", "data.csv", "--out", "run", "--rounds", 1, "--overwrite")
    assert {path: mode(path) for path in tmp_path.glob("run/*")} == dict.fromkeys(files, 0o600)
