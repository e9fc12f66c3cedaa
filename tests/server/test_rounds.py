"""Both apps on the in-process grid, with clients that fail and a server that stops.

Answers are in the clear here, so that a test can spoil them.
"""

import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from flwr.app import Message
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from qfraud.backends import make_backend
from qfraud.core.errors import InputError, QFraudError
from qfraud.core.failures import ColumnsError, LimitError, NumbersError
from qfraud.data.schema import Schema
from qfraud.federation import wire
from qfraud.federation.messages import Update
from qfraud.federation.participant import Participant
from qfraud.statistics.queries import Scores
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent, Limits
from qfraud_client.state import CHECKPOINT_FILE_NAME, ClientState
from qfraud_lab import grid
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks
from qfraud_server.store import STORE_FILE_NAME, RunStore
from tests.support.deployment import assert_same_model, model_in
from tests.support.in_process import (
    SETTINGS,
    TWO_OF_THREE,
    Crash,
    failing,
    is_training,
    run,
    tampering,
)


@cache
def shards():
    return load_banks([SAMPLE_PATH], [], SimulationSettings(clients=12)).shards[:3]


def bank(place, kind=Participant, change=lambda rows: rows):
    shard = shards()[place]
    return kind(shard.name, change(shard.rows), change(shard.test), make_backend())


def app_of(participant, errors=None, **options):
    options.setdefault("consent", Consent(allow_clear="all"))
    return build_client_app(participant, (errors if errors is not None else []).append, **options)


def good(*places):
    return [app_of(bank(place)) for place in places]


@cache
def undisturbed(*places):
    return run(good(*places))


def asks(message, kind):
    return kind in str(message.content.config_records.get(wire.CONFIG, {}).get("question"))


def with_update(name="bank-03", **changes):
    def change(message, reply):
        weights = wire.unpack_numbers(reply.content)
        fields = {"weights": weights, "aggregation_weight": 100.0, "loss": 0.1}
        fields |= {key: make(weights) for key, make in changes.items()}
        return Message(wire.signed(wire.pack_update(Update(**fields)), name), reply_to=message)

    return change


@cache
def without_the_third_banks_updates():
    return run([*good(0, 1), tampering(*good(2), is_training, failing)])


def test_the_order_of_joining_changes_nothing():
    assert_same_model(run(good(2, 0, 1)).model, undisturbed(0, 1, 2).model)


@pytest.mark.parametrize(
    "change, words",
    [
        (with_update(weights=lambda w: w * np.nan), "the weights are not finite"),
        (with_update(weights=lambda w: w + 1e9), "the limit is 1e+06"),
        (with_update(weights=lambda w: w[1:]), "has the shape"),
        (with_update(aggregation_weight=lambda w: -1.0), "aggregation weight is -1"),
        (with_update(aggregation_weight=lambda w: np.nan), "aggregation weight is nan"),
        (with_update(aggregation_weight=lambda w: 1e300), "aggregation weight is 1e+300"),
        (with_update(loss=lambda w: np.inf), "the loss is not finite"),
    ],
)
def test_a_bad_update_is_dropped_by_name(caplog, change, words):
    outcome = run([*good(0, 1), tampering(*good(2), is_training, change)])
    assert any("bank-03 is left out of round 1" in m and words in m for m in caplog.messages)
    assert_same_model(outcome.model, without_the_third_banks_updates().model)


def test_a_reply_in_the_name_of_a_node_that_the_grid_vouches_for_is_dropped(caplog, monkeypatch):
    names = {grid.FIRST_NODE + place: shard.name for place, shard in enumerate(shards())}
    monkeypatch.setattr(grid._ThreadGrid, "names", lambda self: names)
    outcome = run([*good(0, 1), tampering(*good(2), is_training, with_update("bank-01"))])
    assert (
        "bank-03 is left out of round 1: its reply is refused, as it is in the name" in caplog.text
    )
    assert_same_model(outcome.model, without_the_third_banks_updates().model)


def test_a_bank_that_spoils_the_statistics_is_left_out_of_that_sum(caplog):
    def negative(message, reply):
        content = wire.pack_numbers(-1 - wire.unpack_numbers(reply.content))
        return Message(wire.signed(content, "bank-03"), reply_to=message)

    spoiler = tampering(*good(2), lambda message: asks(message, "counts_below"), negative)
    outcome = run([*good(0, 1), spoiler])
    assert "a count is negative" in caplog.text
    features, expected = outcome.model.card.plan.features, undisturbed(0, 1, 2).model.card.plan
    for found, wanted in zip(features, expected.features, strict=True):
        assert found.scale == pytest.approx(wanted.scale, rel=0.2)


def test_a_client_checks_its_own_update_and_keeps_its_checkpoint_clean(tmp_path, caplog):
    class Diverging(Participant):
        def train(self, run_config, round_number, weights):
            return Update(weights + np.inf, 1.0, 0.0)

    errors = []
    run([*good(0, 1), app_of(bank(2, Diverging), errors, state=ClientState(tmp_path))])
    assert {type(error) for error in errors} == {NumbersError}
    assert "(code 104)" in caplog.text
    assert not (tmp_path / CHECKPOINT_FILE_NAME).exists()


def test_an_error_reaches_the_server_as_a_code_alone(caplog):
    class Leaky(Participant):
        def train(self, run_config, round_number, weights):
            raise RuntimeError("card 4111")

    errors, replies = [], []
    app = app_of(bank(2, Leaky), errors)
    run([*good(0, 1), tampering(app, is_training, lambda _, r: replies.append(r) or r)])
    assert {(reply.error.code, reply.error.reason) for reply in replies} == {(100, None)}
    assert "4111" in str(errors[0])
    assert "4111" not in caplog.text


def test_a_client_with_other_columns_is_told_which_and_the_others_go_on(caplog):
    def renamed(rows):
        return replace(rows, frame=rows.frame.rename(columns={"amount": "sum"}))

    errors = []
    outcome = run([app_of(bank(2, change=renamed), errors), *good(0, 1)])
    assert isinstance(errors[0], ColumnsError)
    assert "columns 'amount', and has 'sum'" in str(errors[0])
    assert "bank-03 lacks the columns 'amount'" in caplog.text
    assert_same_model(outcome.model, undisturbed(0, 1).model)


def test_a_client_with_a_column_to_spare_takes_part(caplog):
    wider = bank(2, change=lambda rows: replace(rows, frame=rows.frame.assign(zz=1.0)))
    assert_same_model(run([*good(0, 1), app_of(wider)]).model, undisturbed(0, 1, 2).model)
    assert "lack the columns 'zz', so they are not used" in caplog.text


@pytest.mark.parametrize(
    "limit", ["max_qubits", "max_features", "max_rounds", "max_rows_per_round"]
)
def test_a_client_holds_the_server_to_its_own_limits(limit):
    errors = []
    run([*good(0, 1), app_of(bank(2), errors, limits=Limits(**{limit: 3}))])
    assert isinstance(errors[0], LimitError)
    assert f"--{limit.replace('_', '-')} is 3" in str(errors[0])


def test_without_a_quorum_the_server_says_whom_it_waits_for_and_gives_up(caplog):
    apps = [*good(0), *(tampering(app, is_training, failing) for app in good(1, 2))]
    with pytest.raises(
        QFraudError, match=r"after 0.3 s: round 1 has 1 of the 2 .*bank-02, bank-03"
    ):
        run(apps, TWO_OF_THREE.model_copy(update={"patience": 0.3}))
    assert "waiting for bank-02, bank-03, for 0 s more" in caplog.text


def test_a_round_closes_at_its_deadline_and_the_late_reply_is_not_mixed_in(caplog, monkeypatch):
    monkeypatch.setattr(grid.os, "sched_getaffinity", lambda pid: range(4))
    expected, next_round = without_the_third_banks_updates(), threading.Event()

    def late_then_failing(message, reply):
        if wire.unpack_round(message.content) == 1:
            assert next_round.wait(30)
            return reply
        next_round.set()
        return failing(message, reply)

    apps = [*good(0, 1), tampering(*good(2), is_training, late_then_failing)]
    outcome = run(apps, TWO_OF_THREE.model_copy(update={"round_deadline": 1.5, "patience": 30}))
    assert "Closed round 1 without bank-03 (past the deadline)" in caplog.text
    assert_same_model(outcome.model, expected.model)


def test_rounds_are_compared_on_the_same_rows():
    class HardAndThenAbsent(Participant):
        """Its losses are high, and it misses round 1, whose loss thus looks far the best."""

        def train(self, run_config, round_number, weights):
            self.round = round_number
            return super().train(run_config, round_number, weights)

        def total(self, run_config, query, array=None):
            sums = super().total(run_config, query, array)
            if isinstance(query, Scores):
                if self.round == 1:
                    raise RuntimeError
                sums[0, -3] += 1e4
            return sums

    outcome = run([*good(0, 1), app_of(bank(2, HardAndThenAbsent))])
    assert min(outcome.history, key=lambda report: report.validation_loss).number == 1
    assert outcome.model.card.best_round == undisturbed(0, 1, 2).model.card.best_round > 1


@pytest.fixture(autouse=True)
def _statuses_once(monkeypatch):
    """So that the number of messages does not depend on the machine's speed."""
    monkeypatch.setattr("qfraud.federation.coordinator._STATUS_SECONDS", np.inf)


def stored_run(root, crash_at=None, settings=SETTINGS, overwrite=False):
    """All four parties start afresh from their disks. All stop after one client's nth reply."""
    apps, replies = [], []
    for place in range(3):
        (root / str(place)).mkdir(exist_ok=True)
        apps.append(app_of(bank(place), state=ClientState(root / str(place))))

    def crash(message, reply):
        replies.append(reply)
        if len(replies) == crash_at:
            raise Crash
        return reply

    apps[1] = tampering(apps[1], lambda message: True, crash)
    with closing(RunStore(root, settings, overwrite)) as store:
        try:
            run(apps, settings=settings, store=store)
        except Crash:
            return None
        return store.load()[0]


@hypothesis_settings(max_examples=12)
@given(st.lists(st.integers(1, 23), min_size=1, max_size=3))
@pytest.mark.lengthy
def test_stops_at_any_step_leave_the_model_unchanged(tmp_path_factory, crashes):
    root = tmp_path_factory.mktemp("run")
    for crash_at in crashes:
        stored_run(root, crash_at)
    assert stored_run(root).history == undisturbed(0, 1, 2).history
    for place in range(3):
        assert_same_model(model_in(root / str(place)), undisturbed(0, 1, 2).model)


IN_ROUND_TWO = 15  # after the columns, nine sums, the check, the status, round 1 and its scores


def test_a_round_asked_for_again_gets_the_stored_reply(tmp_path, caplog):
    stored_run(tmp_path, IN_ROUND_TWO)
    stored_run(tmp_path)
    assert "after round 1" in caplog.text
    assert "Round 2 is asked for again, and gets the stored reply" in caplog.text


def test_other_settings_are_refused_unless_the_run_is_to_be_replaced(tmp_path):
    other = SETTINGS.model_copy(update={"seed": 7})
    stored_run(tmp_path, IN_ROUND_TWO)
    with pytest.raises(InputError, match="seed was 0 and is now 7"):
        stored_run(tmp_path, settings=other)
    with closing(RunStore(tmp_path, SETTINGS, overwrite=True)) as store:
        assert len(store.load()[0].history) == 1  # a run that can go on is never replaced
    stored_run(tmp_path, settings=other, overwrite=True)
    assert_same_model(model_in(tmp_path / "0"), run(good(0, 1, 2), settings=other).model)


def test_a_finished_run_is_replaced_only_when_asked(tmp_path):
    stored_run(tmp_path)
    with closing(RunStore(tmp_path, SETTINGS)) as store:
        assert store.model() == (tmp_path / "0" / "model.qfraud").read_bytes()
        assert store.owed_the_model() == set()
    with closing(RunStore(tmp_path, SETTINGS, overwrite=True)) as store:
        assert (store.model(), store.load()) == (None, None)
    with pytest.raises(InputError, match="holds a model already"):
        RunStore(tmp_path / "0", SETTINGS)


def test_a_damaged_or_newer_file_is_named_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / STORE_FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer format"):
        RunStore(tmp_path, SETTINGS)
    for name in (STORE_FILE_NAME, CHECKPOINT_FILE_NAME):
        (tmp_path / name).write_bytes(b"junk" * 100)
    with pytest.raises(InputError, match="is damaged"):
        RunStore(tmp_path, SETTINGS, overwrite=True)
    with pytest.raises(InputError, match="is damaged"):
        ClientState(tmp_path)
    assert (tmp_path / STORE_FILE_NAME).read_bytes() == b"junk" * 100


def test_a_client_does_not_keep_a_damaged_model(tmp_path):
    with pytest.raises(QFraudError, match="model is refused"):
        ClientState(tmp_path).keep_model(undisturbed(0, 1).model.to_bytes()[:-9], Schema())
    assert list(tmp_path.iterdir()) == []
