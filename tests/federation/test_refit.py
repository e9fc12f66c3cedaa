"""The saved model has seen the newest rows, and the metrics are of one that has not."""

from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest

import qfraud
from qfraud.backends import make_backend
from qfraud.core.failures import UnreadableError
from qfraud.federation import wire
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import agree_on_a_plan
from qfraud.model_api.settings import TrainingSettings
from qfraud_client.app import build_client_app
from qfraud_client.gain import bank_gain
from qfraud_client.settings import Consent
from qfraud_client.state import ClientState
from qfraud_server.store import RunStore
from tests.support.deployment import assert_same_model, model_in
from tests.support.in_process import SETTINGS, Crash, is_training, run, tampering
from tests.support.tables import as_rows, run_command, run_json, transactions

QUICK = "--clients", 3, "--rounds", 10


def drifting(rows, seed, since=0.8):
    """From some time on, fraud shows in V3 alone."""
    table = transactions(rows, seed)
    is_new = (table.index >= since * rows) & (table.Class == 1)
    table.loc[is_new, ["V1", "V2", "V3"]] += [3, -2, 4]
    return table


@pytest.fixture
def data(tmp_path):
    drifting(3000, 0).to_csv(path := tmp_path / "data.csv", index=False)
    return path


def test_the_saved_model_has_learned_from_the_latest_rows(data, tmp_path, capsys):
    refitted, plain = tmp_path / "refitted", tmp_path / "plain"
    summary = run_json(capsys, "simulate", data, "--out", refitted, *QUICK)
    without = run_json(capsys, "simulate", data, "--out", plain, "--no-refit", *QUICK)
    assert (summary["refit_rounds"], summary["tested_before_refit"]) == (7, True)
    assert summary | {"refit_rounds": 0, "tested_before_refit": False} == without
    assert np.array_equal(qfraud.load(refitted, refit=False).model.weights, model_in(plain).weights)
    future = drifting(3000, 1, since=0)
    new, old = (qfraud.load(run).evaluate(future)["average_precision"] for run in (refitted, plain))
    assert new > old + 0.3
    assert "The saved model has then trained for 7 more" in (refitted / "report.html").read_text()


def test_the_rows_of_a_test_file_never_train_and_test_the_saved_model(data, tmp_path, capsys):
    test, runs = drifting(500, 1, since=0), (tmp_path / "one", tmp_path / "other")
    for table, out in zip((test.eval("Class = 1 - Class"), test), runs, strict=True):
        table.to_csv(file := tmp_path / "test.csv", index=False)
        summary = run_json(capsys, "simulate", data, "--test", file, "--out", out, *QUICK)
    assert_same_model(*map(model_in, runs))
    assert (summary["refit_rounds"], summary["tested_before_refit"]) == (7, False)
    assert qfraud.load(runs[1]).evaluate(test)["log_loss"] == pytest.approx(summary["log_loss"])


@pytest.mark.parametrize("options", [("--epsilon", 8), ("--preset", "paper")], ids=str)
def test_a_private_run_and_a_published_setting_have_no_refit(data, tmp_path, capsys, options):
    summary = run_json(capsys, "simulate", data, "--out", tmp_path / "run", *QUICK, *options)
    assert summary["refit_rounds"] == 0
    assert model_in(tmp_path / "run").before_refit is None


@pytest.mark.lengthy
def test_training_further_on_the_same_rows_does_not_flatter_the_metrics(data, tmp_path, capsys):
    first = run_json(capsys, "simulate", data, "--out", tmp_path / "first", *QUICK)
    further = "--start-from", tmp_path / "first", "--out", tmp_path / "second"
    second = run_json(capsys, "simulate", data, *further, *QUICK)
    assert second["average_precision"] < first["average_precision"] + 0.1


@pytest.mark.lengthy
def test_the_command_says_which_model_it_tested(data, tmp_path, capsys):
    output = run_command(capsys, "simulate", data, "--out", tmp_path / "run", *QUICK)
    assert "Refit 7/7" in str(output)
    assert "The metrics are those of round" in str(output)


def bank(seed, held_out=True, flipped=False):
    test = as_rows(drifting(300, 10 + seed, since=0))
    test = replace(test, is_held_out=held_out, labels=test.labels ^ np.int8(flipped))
    return Participant(f"bank-{seed}", as_rows(transactions(600, seed)), test, make_backend())


def apps(banks, folder=None):
    def state(name):
        (folder / name).mkdir(exist_ok=True)
        return ClientState(folder / name)

    consent = Consent(allow_clear="all")
    return [
        build_client_app(one, print, consent=consent, state=folder and state(one.name))
        for one in banks
    ]


def test_a_bank_with_a_test_file_keeps_it_out_beside_banks_that_hold_rows_out():
    one, other = (
        run(apps([bank(0), bank(1), bank(2, held_out=False, flipped=flipped)]))
        for flipped in (False, True)
    )
    assert one.tested_before_refit
    assert_same_model(one.model, other.model)
    changed = run(apps([bank(0), bank(1, flipped=True), bank(2, held_out=False)]))
    assert np.array_equal(changed.tested.weights, one.tested.weights)
    assert not np.array_equal(changed.model.weights, one.model.weights)


@pytest.mark.parametrize("number", [5, 7])
def test_a_run_that_stops_in_its_refit_ends_with_the_same_model_and_metrics(tmp_path, number):
    def crash(message, reply):
        raise Crash

    def stops(message):
        return is_training(message) and wire.unpack_round(message.content) == number

    for is_stopped in (True, False):
        clients = apps(map(bank, range(3)), tmp_path)
        clients[1] = tampering(clients[1], stops, crash) if is_stopped else clients[1]
        with closing(RunStore(tmp_path, SETTINGS)) as store, suppress(Crash):
            resumed = run(clients, store=store)
            assert not is_stopped
    expected = run(apps(map(bank, range(3))))
    assert_same_model(resumed.model, expected.model)
    assert np.array_equal(resumed.test.sums, expected.test.sums)


@pytest.mark.lengthy
def test_a_banks_gain_is_of_the_model_that_has_not_seen_its_test_rows():
    model = run(apps(map(bank, range(3)))).model
    gain, before = (bank_gain(bank(0), SETTINGS, m) for m in (model, model.without_refit()))
    assert gain == before
    seen = bank_gain(bank(0, held_out=False), SETTINGS, model)
    assert seen["average_precision"] > gain["average_precision"]


@pytest.mark.lengthy
def test_a_shards_held_out_rows_are_evaluated_without_the_refit(data, tmp_path, capsys):
    run, options = tmp_path / "run", ("--clients", 1)
    summary = run_json(capsys, "simulate", data, "--out", run, "--rounds", 10, *options)
    run_json(capsys, "shard", data, "--out", tmp_path / "shards", *options)
    drifting(3000, 0).tail(summary["rows"]).to_csv(latest := tmp_path / "latest.csv", index=False)
    for given in ([tmp_path / "shards/bank-01/test.parquet"], [latest, "--no-refit"]):
        metrics = run_json(capsys, "evaluate", run, *given)
        assert metrics["log_loss"] == pytest.approx(summary["log_loss"])
    assert run_json(capsys, "evaluate", run, latest)["log_loss"] < summary["log_loss"] / 2


def test_a_bank_refuses_a_refit_that_its_privacy_ledger_would_not_count():
    private = TrainingSettings(epsilon=8, rounds=2)
    start = agree_on_a_plan(one := bank(0), private)
    hyperparameters = start.plan.hyperparameters.changed(refit_fraction=1.0)
    request = RunConfig(private, start.plan.changed(hyperparameters=hyperparameters))
    assert one.train(request, 2, start.weights).aggregation_weight
    with pytest.raises(UnreadableError, match="refit"):
        one.train(request, 3, start.weights)


def test_a_bank_whose_rows_are_all_held_out_counts_in_the_refit():
    start, test = (
        agree_on_a_plan(bank(0), SETTINGS),
        replace(as_rows(transactions()), is_held_out=True),
    )
    newcomer, request = (
        Participant("new", test.take(np.arange(0)), test, make_backend()),
        RunConfig(SETTINGS, start.plan),
    )
    assert newcomer.train(request, 4, start.weights).aggregation_weight == 0
    assert newcomer.train(request, 5, start.weights).aggregation_weight > 1000
