"""What the commands write: who may read it, and what it may take the place of."""

import shutil
import signal

import pytest

from qfraud.inference import score_file
from tests.support.files import contents, mode
from tests.support.files import usual_umask as usual_umask
from tests.support.runs import finished as finished
from tests.support.tables import run_command, run_json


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


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_scores_and_no_partial_file(capsys, tmp_path, monkeypatch, number):
    def signalled(titles):
        assert list(tmp_path.glob(".*.partial"))
        signal.raise_signal(number)

    def unhandled(*arguments):
        pytest.fail("the command does not handle the signal")

    run_json(capsys, *(score := ("score", "run", "data.csv", "--out", "scores.csv")))
    before, handler = contents(tmp_path), signal.signal(number, unhandled)
    monkeypatch.setattr(score_file, "csv_header", signalled)
    try:
        assert run_command(capsys, *score)[0] == 128 + number
    finally:
        assert signal.signal(number, handler) is unhandled
    assert contents(tmp_path) == before
