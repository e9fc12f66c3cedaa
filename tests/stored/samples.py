"""Where the samples are, and ways to use them as a user would."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from qfraud_cli.main import main

STORED = Path(__file__).parent
QFRAUD = (sys.executable, "-m", "qfraud_cli")
BANKS = ["bank-01", "bank-02", "bank-03"]

PAYMENTS = [STORED / "data" / "payments.csv"]
GRAPH = [STORED / "data" / "transfers.csv", STORED / "data" / "accounts.csv"]
LABELLED_TRANSFERS = [STORED / "data" / "labelled-transfers.csv"]
LABEL = ["--label", "outcome", "--positive", "chargeback"]


def unpacked(sample, folder):
    """A copy of a sample's folder, in which a command may write."""
    shutil.copytree(STORED / sample, folder)
    for path in list(folder.rglob("*.gz")):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    return folder


def read_json(path):
    return json.loads(path.read_bytes())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def command(*arguments):
    """The exit code of `qfraud ARGUMENTS`."""
    return main([str(argument) for argument in arguments])


def scores_by(model, data, out, *options):
    assert command("score", model, *data, "--out", out, *options) == 0
    return pd.read_csv(out).score.to_numpy()


def assert_as_recorded(scores, recorded):
    """The record has the scores of the first rows."""
    assert len(scores) == recorded["figures"]["rows"]
    expected = recorded["scores"]
    np.testing.assert_allclose(scores[: len(expected)], expected, rtol=0, atol=1e-9)
