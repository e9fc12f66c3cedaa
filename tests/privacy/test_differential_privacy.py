"""What one row can change, the noise that hides it, and the ledger that counts it."""

import json
import math
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import dp_accounting
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy import stats

from qfraud.backends import BackendChoice, make_backend
from qfraud.core.errors import InputError
from qfraud.core.failures import BudgetError, LimitError
from qfraud.data.splits import hold_out_at_random
from qfraud.federation import private_training
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import agree_on_a_plan
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy import randomness
from qfraud.privacy.ledger import LedgerFile, PrivacyLedger
from qfraud.privacy.mechanisms import mechanism, released_form
from qfraud.privacy.randomness import poisson_sample, with_noise
from qfraud.statistics.queries import ClassCounts, Scores
from qfraud_client.state import LEDGER_FILE_NAME, ClientState
from qfraud_lab.studies import privacy
from tests.support.studies import study_of
from tests.support.tables import as_rows, run_command, run_json, transactions

SETTINGS = TrainingSettings(epsilon=8, rounds=6)
MODELS = [("qfnn", "default"), ("qfnn", "paper"), ("qae", "default"), ("qae", "paper")]


@pytest.fixture(autouse=True)
def _seeded_noise(monkeypatch):
    source = SimpleNamespace(token_bytes=np.random.default_rng(0).bytes)
    monkeypatch.setattr(randomness, "secrets", source)


@cache
def table():
    return transactions(12_000)


def bank(rows=None, kind=Participant):
    rows = table() if rows is None else rows
    return kind("bank", as_rows(rows), as_rows(transactions(3000, 1)), make_backend())


@cache
def recorded_run(model="qfnn", preset="default"):
    """The outcome, every request of the run, and the ledger's contents."""
    requests, ledger_file = [], LedgerFile()

    class Recording(Participant):
        def total(self, run_config, query, array=None):
            requests.append((run_config, query, array))
            return super().total(run_config, query, array)

    participant = bank(kind=Recording)
    participant.ledger = PrivacyLedger(ledger_file)
    changes = {"model": model, "preset": preset, "layers": 1}
    return coordinate(participant, SETTINGS.model_copy(update=changes)), requests, ledger_file


cells = st.floats(-1e12, 1e12) | st.just(math.nan) | st.integers(-5, 5).map(float)


@hypothesis_settings(max_examples=25)
@given(st.lists(cells, min_size=4, max_size=4), st.sampled_from(["atm", "new"]), st.integers(0, 1))
def test_one_more_row_moves_no_answer_further_than_its_noise_allows(numbers, channel, label):
    row = dict(zip(["V1", "V2", "V3", "Amount"], numbers, strict=True))
    row |= {"TransactionID": "x", "Time": 5, "Channel": channel, "Class": label}
    some = table()[:300]
    banks = bank(some), bank(pd.concat([pd.DataFrame([row]), some], ignore_index=True))
    lengths = []
    for run_config, query, array in recorded_run()[1]:
        one, other = (
            released_form(query, participant.exact_answer(run_config, query, array), array)
            for participant in banks
        )
        lengths.append(
            np.linalg.norm((one - other) / mechanism(query, run_config.moments_fraction).scales)
        )
    assert 0.99 < max(lengths) <= 1 + 1e-9


@pytest.mark.parametrize("model, preset", MODELS)
@pytest.mark.parametrize("noise", [None, "depolarizing:0.05"])
def test_clipped_gradients_are_those_of_each_row_alone(model, preset, noise):
    outcome, requests, _ = recorded_run(model, preset)
    participant = Participant(
        "bank", *[as_rows(table()[:40])] * 2, make_backend(BackendChoice(noise=noise))
    )
    work = participant.work(requests[-1][0])
    inputs, labels = work.inputs("test")[np.arange(12)], np.arange(12.0) % 2
    weights = outcome.model.weights + np.random.default_rng(0).normal(
        0, 0.2, work.network.blocks.size
    )
    rows = np.array(
        [
            work.network.loss_and_gradient(weights, inputs[[at]], labels[[at]], np.ones(1), None)[1]
            for at in range(12)
        ]
    )
    lengths = np.linalg.norm(rows, axis=1)
    bound = float(np.median(lengths))
    expected = np.minimum(1, bound / lengths) @ rows
    found = work.network.clipped_gradient(weights, inputs, labels, bound)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert not work.network.clipped_gradient(weights, inputs[:0], labels[:0], bound).any()


def test_noise_is_gaussian_of_the_size_asked_for_and_no_seed_repeats_it(monkeypatch):
    monkeypatch.undo()
    deviations = np.repeat([0.5, 40.0], 20_000)
    noise = (with_noise(np.full(40_000, 7.0), deviations) - 7) / deviations
    assert stats.kstest(noise, "norm").pvalue > 1e-9
    assert not np.array_equal(with_noise(np.zeros(9), 1.0), with_noise(np.zeros(9), 1.0))
    assert stats.binomtest(int(poisson_sample(100_000, 0.25).sum()), 100_000, 0.25).pvalue > 1e-9


@pytest.mark.parametrize("model, preset", MODELS[::2])
def test_another_accountant_agrees_that_a_run_keeps_its_budget_and_uses_it(model, preset):
    outcome, _, ledger_file = recorded_run(model, preset)
    (account,) = ledger_file.accounts.values()
    assert 7.9 < outcome.clients[0].epsilon_spent <= 8
    for split in ("train", "validation", "test"):
        accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=0.01)
        for entry in (charge for charge in account.entries if charge.part == split):
            event = dp_accounting.GaussianDpEvent(entry.noise)
            sampled = dp_accounting.PoissonSampledDpEvent(entry.sampling_rate, event)
            accountant.compose(sampled if entry.sampling_rate < 1 else event, entry.count)
        assert 6 < accountant.get_epsilon(1e-6) <= 8


def test_each_release_has_the_noise_and_the_sample_that_the_ledger_counts(monkeypatch):
    added, rates = [], []
    monkeypatch.setattr(
        private_training, "with_noise", lambda v, d: added.append(d) or with_noise(v, d)
    )
    monkeypatch.setattr(
        private_training, "poisson_sample", lambda n, q: rates.append(q) or poisson_sample(n, q)
    )
    participant, (run_config, _, weights) = bank(), recorded_run()[1][-1]
    added.clear(), rates.clear()
    participant.ledger = PrivacyLedger(ledger_file := LedgerFile())
    participant.total(run_config, ClassCounts())
    update = participant.train(run_config, 1, weights)
    (account,) = ledger_file.accounts.values()
    on_train = (entry for entry in account.entries if entry.part == "train")
    counts, step = sorted(on_train, key=lambda entry: -entry.sampling_rate)
    assert (added, rates) == ([counts.noise, step.noise], [0.25])
    assert (step.sampling_rate, update.aggregation_weight, update.loss) == (0.25, 1, 0)


def test_the_ledger_outlives_a_restart_and_a_repeated_request_costs_nothing(tmp_path):
    def restarted():
        participant = bank()
        participant.ledger = ClientState(tmp_path).ledger()
        return participant

    run_config, query, weights = recorded_run()[1][-1]
    first = restarted().total(run_config, query, weights)
    assert np.array_equal(restarted().total(run_config, query, weights), first)
    with pytest.raises(BudgetError):
        restarted().total(run_config, Scores(part="test", bins=8), weights)
    (tmp_path / LEDGER_FILE_NAME).write_text("{")
    with pytest.raises(InputError, match="record of ε spent"):
        restarted()


def test_the_run_stops_when_the_budget_is_spent(caplog):
    class Wasteful(Participant):
        def train(self, *request):
            super().train(*request)
            return super().train(*request)

    outcome = coordinate(bank(kind=Wasteful), SETTINGS)
    assert len(outcome.history) == SETTINGS.rounds // 2
    assert "budget is spent" in caplog.text
    assert outcome.clients[0].epsilon_spent <= 8


def test_a_banks_own_cap_holds_over_all_its_runs():
    ledger = PrivacyLedger(recorded_run()[2].model_copy(deep=True))
    ledger.join("second", RunConfig(SETTINGS).budget, 16.1)
    with pytest.raises(LimitError, match="other runs have spent 8"):
        ledger.join("second", RunConfig(SETTINGS).budget, 15)
    with pytest.raises(LimitError, match="--delta is over"):
        ledger.join("second", RunConfig(TrainingSettings(epsilon=0.01, delta=0.01)).budget, 100)
    with pytest.raises(LimitError, match="demands one"):
        ledger.join("second", RunConfig(TrainingSettings()).budget, 100)


def test_many_tiny_runs_add_up():
    participant, tiny = bank(table()[:50]), TrainingSettings(epsilon=0.01)
    with pytest.raises(LimitError, match="other runs have spent"):
        for run in range(500):
            participant.ledger.join(str(run), RunConfig(tiny).budget, 0.03)
            participant.total(RunConfig(tiny), ClassCounts())


def test_a_bank_that_holds_out_its_own_test_rows_moves_none_for_one_row_more():
    def counts(rows):
        held = hold_out_at_random(rows, 0.2, np.random.default_rng(0))
        participant = Participant("bank", rows.take(~held), rows.take(held), make_backend())
        participant.chose_its_test_rows = True
        return [set(split.frame.index) for split in participant.splits(SETTINGS).values()]

    pairs = zip(counts(as_rows(table()[:500])), counts(as_rows(table()[1:500])), strict=True)
    assert sum(len(one ^ other) for one, other in pairs) == 1


def test_thin_text_columns_and_a_lack_of_labels_give_no_wrong_model():
    places = np.arange(len(table()))
    thin = {f"note_{n}": np.where(places < n, "a", None) for n in range(100, 500, 40)}
    plan = agree_on_a_plan(bank(table().assign(**thin)), SETTINGS).plan
    assert {f.kind for f in plan.features if f.column.startswith("note")} <= {"level", "lookup"}
    with pytest.raises(InputError, match="add --learning unsupervised"):
        coordinate(bank(table().assign(Class=-1)), SETTINGS.model_copy(update={"model": "qae"}))


def test_the_server_gives_no_test_metric_that_noise_would_drown(caplog):
    participant = bank()
    drowned = coordinate(participant, SETTINGS.model_copy(update={"epsilon": 1}))
    metrics = drowned.test.metrics(drowned.model.card.threshold)
    assert (metrics["average_precision"], metrics["f1"]) == (None, None)
    assert "too much for any test metric" in caplog.text

    participant = bank()
    outcome = coordinate(participant, settings := SETTINGS.model_copy(update={"epsilon": 200}))
    request = RunConfig(settings, outcome.model.card.plan), Scores(part="test", bins=48)
    exact = replace(outcome.test, sums=participant.exact_answer(*request, outcome.model.weights))
    precision = pytest.approx(exact.ranking()["average_precision"], abs=0.05)
    assert outcome.test.ranking()["average_precision"] == precision


def test_a_private_simulation_detects_and_says_what_it_spent(capsys, tmp_path):
    table().to_csv(data := tmp_path / "data.csv", index=False)
    options = "--clients", 3, "--epsilon", 8, "--rounds", 25
    summary = run_json(capsys, "simulate", data, "--out", tmp_path / "run", *options)
    assert summary["average_precision"] > 0.8
    assert 7.9 < summary["epsilon_spent"] <= 8
    assert "ε = 8" in summary["privacy"]["Differential privacy"]
    history = json.loads((tmp_path / "run" / "summary.json").read_text())["history"]
    assert {report["training_loss"] for report in history} == {None}


@pytest.mark.parametrize(
    "options, words",
    [
        ("--model qtgnn --epsilon 3", "one transfer is in the subgraphs of many accounts"),
        ("--delta 1e-5", "delta needs an epsilon"),
        ("--epsilon 3 --batch-size 64", "Poisson sample"),
        ("--epsilon 0.01 --clients 3", "the noise hides the labelled rows"),
        ("--epsilon 3 --clients 3 --ibm-device FakeFez --ibm-real-rows", "those rows get no noise"),
    ],
)
def test_what_cannot_be_private_is_refused_with_the_reason(capsys, tmp_path, options, words):
    table().to_csv(data := tmp_path / "data.csv", index=False)
    code, _, err = run_command(capsys, "simulate", data, "--out", tmp_path / "r", *options.split())
    assert (code, words in err) == (2, True), err


@pytest.mark.lengthy
def test_the_privacy_study_sets_each_epsilon_beside_the_run_without(tmp_path):
    table()[:6000].to_csv(data := tmp_path / "data.csv", index=False)
    plain, private = privacy.run(study_of(data, {"clients": 3, "rounds": 8}, seeds=1)).tables
    (reference,) = plain.series("run", "average_precision").values()
    metrics = private.estimates((10.0,))
    assert metrics["share_kept"].mean == metrics["average_precision"].mean / reference.mean > 0.5
