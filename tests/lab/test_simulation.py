from dataclasses import replace

import numpy as np
import pytest

from qfraud.backends import make_backend
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.inference.detector import Detector
from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import ScoreHistogram
from qfraud.model_api.settings import TrainingSettings
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import ClassCounts
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard
from qfraud_lab.simulation import simulate
from tests.support.tables import as_rows, transactions

ROWS, TEST = as_rows(transactions(), "time"), as_rows(transactions(600, seed=1), "time")
NONE = np.arange(0)


def shards_of(*chosen):
    return [
        Shard(f"bank-{n}", ROWS.take(places), TEST.take(np.arange(n, len(TEST), len(chosen))))
        for n, places in enumerate(chosen)
    ]


UNEVEN = shards_of(np.arange(200), np.arange(200, 1500))


@pytest.mark.parametrize("weighting", ["classes", "rows", "equal"])
def test_a_round_is_the_average_of_what_each_bank_reaches_alone(weighting, monkeypatch):
    calls, train = [], Participant.train
    monkeypatch.setattr(Participant, "train", lambda *given: calls.append(given) or train(*given))
    monkeypatch.setattr(Calibration, "fitted", lambda histogram: Calibration())
    settings = SimulationSettings(rounds=1, weighting=weighting, refit=False)
    model = simulate(UNEVEN, settings).model
    start, training = calls[0][3], TrainingSettings.pick(settings)
    banks = [Participant(s.name, s.rows, s.test, make_backend()) for s in UNEVEN]
    updates = [
        train(bank, RunConfig(training, model.card.plan), 1, start).weights for bank in banks
    ]
    counts = np.array([bank.total(RunConfig(training), ClassCounts())[0] for bank in banks])
    fractions = counts / [1, model.card.plan.hyperparameters.fraud_odds]
    classes = 0.8 * np.sqrt(fractions.prod(axis=1)) + 0.2 * fractions.mean(axis=1)
    aggregation_weights = {"classes": classes, "rows": counts.sum(axis=1), "equal": None}
    expected = np.average(updates, axis=0, weights=aggregation_weights[weighting])
    expected = model_spec("qfnn").regularised(model.card.plan, expected, 1, np.inf)
    np.testing.assert_allclose(model.weights, expected, atol=1e-12)
    assert abs(updates[0] - updates[1]).max() > 0.01


@pytest.mark.parametrize(
    ("model", "preset", "floor"),
    [
        ("qfnn", "default", 0.9),
        ("qfnn", "paper", 0.5),
        ("qae", "default", 0.3),
        ("qae", "paper", 0),
    ],
)
def test_banks_with_no_fraud_one_row_or_none_do_not_break_a_run(model, preset, floor):
    legitimate, frauds = np.flatnonzero(ROWS.labels == 0), np.flatnonzero(ROWS.labels == 1)
    rest = np.concatenate([legitimate[101:], frauds[1:]])
    shards = shards_of(
        legitimate[:100], legitimate[100:101], frauds[:1], NONE, *np.array_split(np.sort(rest), 5)
    )
    steps = 2 if (model, preset) == ("qfnn", "default") else None  # or one round would do
    settings = SimulationSettings(model=model, preset=preset, rounds=12, local_steps=steps)
    outcome = simulate(shards, settings)
    assert outcome.test.ranking()["average_precision"] > floor
    assert outcome.history[-1].validation_loss < outcome.history[0].validation_loss


def test_test_rows_have_no_say_in_the_model():
    flipped = [
        replace(
            s, test=replace(s.test, labels=1 - s.test.labels, frame=s.test.frame.assign(v1=9.0))
        )
        for s in UNEVEN
    ]
    models = [simulate(shards, SimulationSettings(rounds=4)).model for shards in (UNEVEN, flipped)]
    assert models[0].to_bytes() == models[1].to_bytes()


def test_the_round_with_the_lowest_validation_loss_is_kept():
    settings = SimulationSettings(rounds=8, preset="paper", learning_rate=5.0)
    outcome = simulate(UNEVEN, settings)
    best = min(outcome.history, key=lambda report: report.validation_loss).number
    assert outcome.model.card.best_round == best < 8
    stopped = simulate(UNEVEN, settings.model_copy(update={"rounds": best}))
    np.testing.assert_array_equal(stopped.model.weights, outcome.model.weights)


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_lightning_trains_the_model_that_exact_trains(model):
    backends = ("exact", "lightning.qubit")
    settings = [
        SimulationSettings(model=model, rounds=2, layers=1, backend=name) for name in backends
    ]
    scores = [Detector(simulate(UNEVEN, chosen).model).score(TEST.frame) for chosen in settings]
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_scores_are_calibrated_to_the_true_fraud_rate():
    rows = as_rows(transactions(20_000).drop(columns=["V1", "V2"]), "time")
    shards = [Shard("bank", rows, rows.take(NONE))]
    scores = Detector(simulate(shards, SimulationSettings(fraud_rate=0.005)).model).score(
        rows.frame
    )
    mean = 0.995 * scores[rows.labels == 0].mean() + 0.005 * scores[rows.labels == 1].mean()
    assert mean == pytest.approx(0.005, rel=0.25)


def test_clients_under_different_noise_are_evaluated_on_one_scale():
    settings = {"model": "qae", "rounds": 2, "group": [{"clients": 1, "noise": "bit_flip:0.05"}]}
    outcome = simulate(UNEVEN, SimulationSettings.parse(settings))
    noiseless = ScoreHistogram.of(Detector(outcome.model).score(TEST.frame), TEST.labels)
    np.testing.assert_allclose(outcome.test.sums, noiseless.sums, atol=1e-9)
