"""What the commands write: who may read it, and what it may take the place of."""

import errno
import os
import shutil
import signal

import pandas as pd
import pytest

from qfraud.inference import score_file
from tests.stored.samples import unpacked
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


def assert_nothing_is_lost(capsys, folder, cause, *command, code=2):
    before = contents(folder)
    found, _, err = run_command(capsys, *command)
    assert (found, cause in err) == (code, True), err
    assert contents(folder) == before


@pytest.mark.parametrize(
    "out", ["other/run.sqlite", "other/model.qfraud", "run/summary.json", "train.csv", "link.csv"]
)
def test_scores_replace_no_store_model_or_data(capsys, tmp_path, out):
    unpacked("runs/server", tmp_path / "other")
    shutil.copy("data.csv", "train.csv")
    (tmp_path / "link.csv").symlink_to("other/run.sqlite")
    command = "score", "run", "data.csv", "--out", out
    assert_nothing_is_lost(capsys, tmp_path, "not a file of scores", *command)


def test_scores_replace_an_empty_file_and_scores_of_any_name(capsys, tmp_path):
    (tmp_path / "tmp.x7Qz").touch()
    for options in (("--reasons", 1), (), ()):
        run_json(capsys, "score", "run", "data.csv", "--out", "tmp.x7Qz", *options)


@pytest.mark.parametrize(
    "inputs",
    [
        ["shards/bank-01/data.parquet"],  # which would be replaced
        ["shards/bank-03/data.parquet"],  # which would be removed
        ["data.csv", "--config", "shards/server.toml"],
    ],
)
def test_shards_do_not_replace_what_they_are_made_from(capsys, tmp_path, inputs):
    run_json(capsys, "shard", "data.csv", "--out", "shards", "--clients", 3)
    command = "shard", *inputs, "--out", "shards", "--clients", 2, "--overwrite"
    assert_nothing_is_lost(capsys, tmp_path, "one of the inputs", *command)


def test_shards_do_not_replace_a_table_that_is_no_shard(capsys, tmp_path):
    (tmp_path / "bank-north").mkdir()
    pd.read_csv("data.csv").to_parquet("bank-north/data.parquet")
    command = "shard", "data.csv", "--out", ".", "--overwrite"
    assert_nothing_is_lost(capsys, tmp_path, "is not a shard", *command)


def test_old_shards_stay_until_all_new_ones_are_written(capsys, tmp_path, monkeypatch):
    def fills_up(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    command, room = ("shard", "data.csv", "--out", "shards", "--overwrite"), iter(range(3))
    run_json(capsys, *command, "--clients", 3)
    monkeypatch.setattr(os, "fsync", fills_up)
    assert_nothing_is_lost(capsys, tmp_path, "No space left", *command, "--clients", 2, code=1)


def test_a_study_does_not_replace_its_data(capsys, tmp_path):
    shutil.copy("data.csv", "baselines.csv")
    command = "study", "baselines", "baselines.csv", "--out", ".", "--overwrite"
    assert_nothing_is_lost(capsys, tmp_path, "one of the inputs", *command)
