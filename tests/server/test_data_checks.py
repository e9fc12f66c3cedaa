"""One bank's mistake stops that bank, and the others get the model that they would without it."""

from contextlib import closing
from functools import cache

import numpy as np
import pandas as pd
import pytest

from qfraud.backends import make_backend
from qfraud.core.errors import InputError
from qfraud.core.failures import CheckError
from qfraud.federation.participant import Participant
from qfraud_client.app import build_client_app
from qfraud_client.settings import Consent
from qfraud_server.store import RunStore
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
from tests.support.tables import as_rows, run_command, run_json, transactions


def inverted(table):
    return table.assign(Class=1 - table.Class)


def balanced(table):
    return table.groupby("Class").head(table.Class.sum())


def in_cents(table):
    return table.assign(Amount=100 * table.Amount)


def emptied(table):
    return table.assign(V1=np.nan, V2=np.nan)


def as_it_is(table):
    return table


def app(number, change=as_it_is, errors=None, **options):
    rows = as_rows(change(transactions(1500, number)), "time")
    bank = Participant(f"bank-{number}", rows, rows.take(slice(0)), make_backend())
    on_error = (errors if errors is not None else []).append
    return build_client_app(bank, on_error, consent=Consent(allow_clear="all"), **options)


@cache
def model_of(count, common=as_it_is):
    return run([app(number, common) for number in range(count)]).model


@pytest.mark.parametrize("sound", [2, 3])
@pytest.mark.parametrize(
    "common, mistake, words",
    [
        (as_it_is, inverted, "rows are labelled as fraud, and they look like the others' legit"),
        (balanced, inverted, "its frauds look like the others' legitimate rows"),
        (as_it_is, in_cents, "'amount' is about 100 times too large"),
        (as_it_is, emptied, "each of 'v1', 'v2' is empty in 100% of the rows"),
    ],
)
def test_the_bank_hears_the_cause_and_none_of_its_numbers_stay(
    caplog, sound, common, mistake, words
):
    errors, apps = [], [app(number, common) for number in range(sound)]
    model = run([*apps, app(9, lambda table: mistake(common(table)), errors)]).model
    assert {type(error) for error in errors} == {CheckError}
    assert words in str(errors[0])
    assert "--allow-different" in str(errors[0])
    assert "The run goes on without bank-9" in caplog.text
    assert_same_model(model, model_of(sound, common))
    assert model.card.profile == model_of(sound, common).card.profile


def test_a_bank_that_is_really_different_may_stay(caplog):
    outcome = run([app(0), app(1), app(9, in_cents, allow_different=True)])
    assert outcome.class_counts.sum() > 1.2 * 3000
    assert "At bank-9, beside the others' data, 'amount' is about 100 times" in caplog.text


def test_honest_skew_passes_and_an_empty_column_of_little_use_is_a_warning(caplog):
    changes = [
        as_it_is,
        lambda table: table[table.Class == 0],
        lambda table: pd.concat([transactions(6000, 7).query("Class == 1"), table[:12]]),
        lambda table: table[table.Channel == "online"],
        lambda table: table[:8],
        lambda table: table.assign(Time=1000 * table.Time, Amount=3 * table.Amount),
        lambda table: table.assign(V3=np.nan, Time=np.nan),
    ]
    errors = []
    run([app(number, change, errors) for number, change in enumerate(changes)])
    assert errors == []
    told = [message for message in caplog.messages if message.startswith("At bank")]
    assert told == ["At bank-6, beside the others' data, 'v3' is empty in 100% of the rows"]


def test_a_bank_that_joins_a_resumed_run_is_checked_too(tmp_path):
    def crash(message, reply):
        raise Crash

    with closing(RunStore(tmp_path, SETTINGS)) as store, pytest.raises(Crash):
        run([app(0), tampering(app(1), is_training, crash)], store=store)
    errors = []
    with closing(RunStore(tmp_path, SETTINGS)) as store:
        model = run([app(0), app(1), app(9, in_cents, errors)], store=store).model
    assert "100 times too large" in str(errors[0])
    assert_same_model(model, model_of(2))
    assert model.card.profile == model_of(2).card.profile is not None


def test_too_few_banks_left_is_said_and_the_next_start_asks_anew(tmp_path):
    everyone = TWO_OF_THREE.model_copy(update={"quorum": 3})
    words = "bank-2 did not pass the check of the data, and the rest are fewer than the quorum of 3"
    with closing(RunStore(tmp_path, SETTINGS)) as store, pytest.raises(InputError, match=words):
        run([app(0), app(1), app(2, in_cents)], everyone, store=store)
    with closing(RunStore(tmp_path, SETTINGS)) as store:
        model = run([app(0), app(1), app(2)], everyone, store=store).model
    assert model.card.profile == model_of(3).card.profile


@pytest.mark.parametrize("mistake", [inverted, in_cents])
@pytest.mark.lengthy
def test_under_masks_and_epsilon_the_others_keep_their_budget_for_every_round(mistake):
    def larger(table):
        return pd.concat([table, transactions(14_000, int(table.Time.sum()))])

    errors, settings = [], SETTINGS.model_copy(update={"secure_sums": None, "epsilon": 20})
    apps = [*(app(n, larger) for n in range(3)), app(9, lambda t: mistake(larger(t)), errors)]
    stopped = tampering(apps.pop(), lambda message: bool(errors), failing)  # as its node would
    outcome = run([*apps, stopped], settings=settings)
    assert {type(error) for error in errors} == {CheckError}
    assert len(outcome.history) == 4
    assert all(19 < client.epsilon_spent <= 20 for client in outcome.clients[:3])


def test_simulate_stops_for_a_named_bank_with_a_mistake(tmp_path, capsys):
    tables = [transactions(900, number).assign(Bank=f"b{number}") for number in range(3)]
    tables[1] = in_cents(tables[1])
    pd.concat(tables).drop(columns="TransactionID").to_csv(tmp_path / "a.csv", index=False)
    command = "simulate", tmp_path / "a.csv", "--bank", "Bank", "--rounds", 1, "--out"
    code, _, err = run_command(capsys, *command, tmp_path / "refused")
    assert code == 2
    assert "'Amount' is about 100 times too large" in err
    summary = run_json(capsys, *command, tmp_path / "run", "--allow-different")
    assert any("100 times too large" in warning for warning in summary["warnings"])


@pytest.mark.processes
def test_a_client_with_inverted_labels_exits_and_the_deployment_finishes(new_site):
    site = new_site(4, 3)
    *sound, faulty = site.names
    rows = site.banks.shards[-1].rows
    for path, some in zip(site.files(faulty), (rows, site.banks.shards[-1].test), strict=True):
        some.frame.assign(Class=1 - some.labels).to_parquet(path, index=False)
    server, clients = site.server(), {name: site.client(name) for name in site.names}
    assert clients[faulty].exit_code() == 2
    assert "the labels seem to be inverted" in clients[faulty].output
    for process in (server, *(clients[name] for name in sound)):
        assert process.exit_code() == 0, process.output
    assert f"The run goes on without {faulty}" in server.output
    assert [stored.clients for stored in site.rounds()] == [sound] * 3
    legitimate = model_in(site.out(sound[0])).card.profile.rows[0]
    assert legitimate == pytest.approx(3000, rel=0.2)  # of three banks' resamples
