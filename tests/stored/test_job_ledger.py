"""The IBM job ledger of format 1. It holds one job of 192 shots, for the first three payments."""

import numpy as np
import pandas as pd
import pytest

from tests.stored.samples import PAYMENTS, STORED, command, read_json, scores_by, unpacked
from tests.support.ibm_stand_in import DEVICE
from tests.support.ibm_stand_in import platform as platform

MODEL = STORED / "models" / "qfnn-named-columns.qfraud"
FILE_NAME = "ibm-jobs-simulated.json"
ON_IBM = ["--backend", "ibm", "--ibm-shots", 64]


@pytest.fixture
def ledger(tmp_path):
    return unpacked("ibm-ledger", tmp_path / "qfraud")


def on_the_fake(ledger):
    return [*ON_IBM, "--ibm-device", "FakeGuadalupeV2", "--ibm-ledger", ledger]


def payments(folder, start):
    pd.read_csv(*PAYMENTS)[start : start + 3].to_csv(folder / "three.csv", index=False)
    return folder / "three.csv"


def test_a_job_that_is_paid_for_is_not_sent_again(ledger, tmp_path):
    options = *on_the_fake(ledger), "--ibm-max-jobs", 1
    scores = scores_by(MODEL, [payments(tmp_path, 0)], tmp_path / "scores.csv", *options)
    np.testing.assert_allclose(scores, pd.read_csv(ledger / "scores.csv").score, rtol=0, atol=1e-9)


@pytest.mark.parametrize("limit", [("--ibm-max-jobs", 1), ("--ibm-max-shots", 2 * 192 - 1)])
def test_what_is_spent_counts_against_the_budget(ledger, tmp_path, capsys, limit):
    arguments = MODEL, payments(tmp_path, 3), "--out", tmp_path / "scores.csv"
    assert command("score", *arguments, *on_the_fake(ledger), *limit) == 2
    assert "budget" in capsys.readouterr().err


def test_a_new_job_joins_the_old_one(ledger, tmp_path):
    (old,) = read_json(ledger / FILE_NAME)["jobs"]
    scores_by(MODEL, [payments(tmp_path, 3)], tmp_path / "scores.csv", *on_the_fake(ledger))
    first, second = read_json(ledger / FILE_NAME)["jobs"]
    assert old.items() <= first.items()
    assert second["state"] == "done"


def test_a_real_devices_ledger_is_found_in_its_usual_place(
    ledger, platform, tmp_path, monkeypatch, capsys
):
    (ledger / FILE_NAME).rename(ledger / "ibm-jobs.json")
    monkeypatch.setenv("XDG_STATE_HOME", str(ledger.parent))
    arguments = MODEL, payments(tmp_path, 3), "--out", tmp_path / "scores.csv"
    device = "--ibm-device", DEVICE, "--ibm-real-rows", "--ibm-max-jobs", 1
    assert command("score", *arguments, *ON_IBM, *device) == 2
    assert "budget" in capsys.readouterr().err
    assert not platform.jobs
