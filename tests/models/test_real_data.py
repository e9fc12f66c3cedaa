"""Detection quality on the full public data sets."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import train_test_split

import qfraud
from qfraud.backends import make_backend
from qfraud.data.rows import Rows
from qfraud.features.encoder import Encoder
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud.model_api.settings import TrainingSettings
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import federate, load_banks, simulate
from tests.support.exact import Exact
from tests.support.tables import run_json

pytestmark = pytest.mark.real_data


@pytest.fixture(scope="module")
def folder():
    assert "QFRAUD_DATA" in os.environ, "set QFRAUD_DATA to a folder that has the data sets"
    return Path(os.environ["QFRAUD_DATA"])


@pytest.fixture(scope="module")
def ulb(folder):
    return pd.read_csv(folder / "creditcard.csv").drop_duplicates()


def test_qfnn_averages_080_over_four_splits_of_ulb(ulb, tmp_path, capsys):
    cut = int(0.8 * len(ulb))
    splits = [(ulb[:cut], ulb[cut:])]
    splits += [
        train_test_split(ulb, test_size=0.2, stratify=ulb.Class, random_state=s) for s in range(3)
    ]
    precisions = []
    for number, (train, test) in enumerate(splits):
        train.to_parquet(tmp_path / "train.parquet", index=False)
        test.to_parquet(tmp_path / "test.parquet", index=False)
        run = tmp_path / f"run{number}"
        files = tmp_path / "train.parquet", "--test", tmp_path / "test.parquet", "--out", run
        metrics = run_json(capsys, "simulate", *files)
        scores = qfraud.load(run).score(test)
        precisions.append(average_precision_score(test.Class, scores))
        assert metrics["average_precision"] == pytest.approx(precisions[-1], abs=1e-3)
        assert metrics["roc_auc"] == pytest.approx(roc_auc_score(test.Class, scores), abs=1e-3)
    print("average precision", np.round(precisions, 3), np.mean(precisions).round(3))
    assert np.mean(precisions) >= 0.80


@pytest.mark.parametrize(("layers", "allowed_gap"), [(1, 0.05), (3, 0.005)])
def test_qae_nears_the_best_possible_fidelity_on_ulb(folder, layers, allowed_gap):
    settings = SimulationSettings(model="qae", preset="paper", layers=layers)
    shards = load_banks([folder / "creditcard.csv"], [], settings).shards
    detector = Detector(simulate(shards, settings).model)
    banks = [Participant(s.name, s.rows, s.test, None) for s in shards]
    rows = Rows.stack([bank.splits(TrainingSettings.pick(settings))["train"] for bank in banks])
    legitimate = rows.frame[rows.labels == 0]

    states = Encoder(detector.model.card.plan.features)(legitimate)
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    best = np.linalg.eigvalsh(states.T @ states / len(states))[-8:].sum()
    reached = 1 - detector.score(legitimate).mean()
    print(f"{layers} layers: fidelity {reached:.4f}, best possible {best:.4f}")
    assert 0 <= best - reached <= allowed_gap

    test = Rows.stack([shard.test for shard in shards])
    fidelities = 1 - detector.score(test.frame)
    passed, caught = fidelities[test.labels == 0], fidelities[test.labels == 1] < 0.45
    print(f"test rows: fidelity {passed.mean():.4f}, recall at 0.45 {caught.mean():.3f}")
    assert passed.mean() >= 0.71
    assert caught.mean() >= 0.80


@pytest.mark.parametrize(
    ("name", "model", "floor"),
    [
        ("creditcard.csv", "qfnn", 0.75),
        ("creditcard.csv", "qae", 0.66),
        ("ieee_cis.csv", "qfnn", 0.49),
    ],
)
def test_a_publishers_file_needs_no_flags(folder, tmp_path, capsys, name, model, floor):
    metrics = run_json(capsys, "simulate", folder / name, "--model", model, "--out", tmp_path)
    print(name, model, "average precision", round(metrics["average_precision"], 3))
    assert metrics["average_precision"] >= floor
    if model == "qfnn":
        rate = metrics["fraud_rate"]
        mean = rate * metrics["mean_score_fraud"] + (1 - rate) * metrics["mean_score_legitimate"]
        assert mean == pytest.approx(rate, rel=0.25)
    assert "latest 20%" in metrics["test_rows"]


def test_secure_aggregation_leaves_the_average_precision_as_it_is(folder):
    masked, clear = (TrainingSettings(secure_sums=on) for on in (True, False))
    shards = load_banks([folder / "creditcard.csv"], [], SimulationSettings()).shards

    def banks():  # a resample is drawn for the banks in a masked sum, so it would differ
        return [Exact(s.name, s.rows, s.test, make_backend()) for s in shards]

    one, other = (
        federate(banks(), settings).test.ranking()["average_precision"]
        for settings in (masked, clear)
    )
    print("average precision with and without masks", one, other)
    assert abs(one - other) < 0.005
