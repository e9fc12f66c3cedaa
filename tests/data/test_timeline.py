"""Which tables get a history, and from which columns."""

import numpy as np
import pandas as pd
import pytest

from qfraud.core.errors import InputError
from qfraud.data.entities import found_entities
from qfraud.data.transactions import Transactions
from qfraud.federation.agreement import offer
from qfraud.federation.history_plan import planned_history
from qfraud.model_api.settings import TrainingSettings
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks, simulate
from qfraud_server.agreement import agreed_columns
from tests.support.cards import DAY, small_town

TOWN = small_town(rows=1300).iloc[:1200]
SECONDS = (TOWN.timestamp - pd.Timestamp(0)).dt.total_seconds()


@pytest.fixture
def banks(tmp_path):
    def banks(table=TOWN, **options):
        table.to_csv(tmp_path / "data.csv", index=False)
        settings = SimulationSettings.parse({"clients": 1, "rounds": 1} | options)
        return load_banks([tmp_path / "data.csv"], [], settings).shards, settings

    return banks


@pytest.fixture
def rows(banks):
    return lambda table=TOWN, **options: banks(table, **options)[0][0].rows


@pytest.mark.parametrize(
    "columns, entities",
    [
        ("terminal_id customer_id tx_amount", "customer_id terminal_id"),
        ("cc_num merchant category device_id", "cc_num merchant device_id"),
        ("user card use_chip merchant_name", "user+card user merchant_name"),
        ("nameorig namedest", "nameorig namedest"),
        ("card1 card_type source merchant_category devicetype account_age", ""),
    ],
)
def test_entities_are_found_by_name(columns, entities):
    assert " ".join(map("+".join, found_entities(columns.split()))) == entities


@pytest.mark.parametrize(
    "times",
    [
        {"timestamp": TOWN.timestamp.dt.strftime("%d/%m/%Y %H:%M:%S")},
        {"timestamp": SECONDS * 1000},
        {"date": TOWN.timestamp.dt.date, "time": TOWN.timestamp.dt.time},
        {n: getattr(TOWN.timestamp.dt, n) for n in ("year", "month", "day", "time")},
    ],
)
def test_a_time_is_the_same_in_any_spelling(rows, times):
    read = rows(TOWN.drop(columns="timestamp").assign(**times))
    found = Transactions.of(read, read.schema.timeline).times
    assert found.tolist() == SECONDS[read.frame.index - 1].tolist()


@pytest.mark.parametrize(
    "table, options",
    [
        (TOWN, {"history": False}),
        (TOWN, {"preset": "paper"}),
        (TOWN, {"epsilon": 5}),
        (TOWN.drop(columns="timestamp"), {}),
        (TOWN.assign(card_id=TOWN.index), {"ignore": "merchant_id"}),
        (TOWN.drop(columns=["card_id", "merchant_id"]).assign(device=["web", "app"] * 600), {}),
    ],
)
def test_these_get_no_history_and_keep_no_id(rows, table, options):
    read = rows(table, **options)
    assert read.schema.timeline is None
    assert not [name for name in read.frame if name.endswith("_id")]


def test_named_columns_take_the_place_of_found_ones(rows):
    table = TOWN.rename(columns={"amount": "Paid"}).assign(branch=TOWN.card_id % 3, k=TOWN.card_id)
    timeline = rows(table, entity="Branch+K", amount="paid", shared="merchant_id").schema.timeline
    assert (timeline.entities, timeline.amount) == ((("branch", "k"), ("merchant_id",)), "paid")


def test_a_card_is_at_one_bank_in_any_sharding(banks):
    for sharding in ("random", "label-skew"):
        shards, _ = banks(clients=4, sharding=sharding)
        cards = [{*s.rows.frame.card_id, *s.test.frame.card_id} for s in shards]
        assert sum(map(len, cards)) == TOWN.card_id.nunique()


def test_other_dates_become_ages_and_the_labels_time_is_no_feature(banks):
    opened = TOWN.timestamp.min().normalize() - pd.to_timedelta(TOWN.card_id * 9, "D")
    reported = (TOWN.timestamp + pd.Timedelta("20D")).where(TOWN.is_fraud == 1)
    shards, settings = banks(TOWN.assign(opened=opened, reported=reported), label_time="reported")
    outcome = simulate(shards, settings)
    plan, start = outcome.model.card.plan, shards[0].rows.period[1]
    assert plan.file_columns() == ["amount"]
    assert "days since opened" in plan.feature_titles().values()
    assert outcome.class_counts[:2, 1].sum() == TOWN.is_fraud[start >= SECONDS + 20 * DAY].sum()


def test_steps_of_no_known_unit_use_labels_only_with_a_delay(rows):
    columns = offer(rows(TOWN.drop(columns="timestamp").assign(step=TOWN.index // 4)))
    assert not planned_history(TrainingSettings(), columns).uses_labels
    assert planned_history(TrainingSettings(label_delay=20), columns).uses_labels
    with pytest.raises(InputError, match="in its own steps"):
        planned_history(TrainingSettings(label_delay="7d"), columns)


@pytest.mark.parametrize(
    "table, options, problem",
    [
        (TOWN, {"entity": "crad_id"}, "did you mean 'card_id'"),
        (TOWN.drop(columns="timestamp"), {"entity": "card_id"}, "name its column with --time"),
        (TOWN, {"shared": "card_id"}, "a bank's own cards"),
        (TOWN, {"label_delay": "soon"}, "like 7d"),
        (TOWN, {"label_delay": "7"}, "needs a unit"),
        (TOWN, {"label_delay": "70d"}, "hardly any rows to train on"),
        (TOWN, {"shared": "merchant_id", "clients": 2}, "3 to 65 banks"),
        (TOWN, {"shared": "merchant_id", "epsilon": 5}, "does not go with epsilon"),
    ],
)
def test_bad_input_names_its_cause(banks, table, options, problem):
    with pytest.raises(InputError, match=problem):
        simulate(*banks(table, **options))


def test_a_run_with_the_amount_alone_says_so(banks, caplog):
    simulate(*banks(history=False))
    assert "Hardly any feature is left: only 'amount'" in caplog.text


def test_a_run_follows_only_what_every_bank_follows(rows, caplog):
    both, one = offer(rows()), offer(rows(entity="card_id"))
    agreed = agreed_columns({"a": both, "b": both, "c": one})
    assert agreed.data_schema.timeline.entities == (("card_id",),)
    none = offer(rows(history=False))
    assert agreed_columns({"a": both, "b": both, "c": none}).data_schema.timeline is None
    assert "c has no time or no --entity" in caplog.text
    assert np.isin(["card_id", "merchant_id", "transaction_id"], agreed.names).sum() == 0


def test_a_date_that_follows_the_time_is_an_age_unless_it_lies_ahead_or_leaks(banks):
    hours = pd.to_timedelta(TOWN.index % 40 + 1, "h")
    dates = {"login": TOWN.timestamp - hours, "settled": TOWN.timestamp + hours}
    dates["touched"] = TOWN.timestamp - hours / 50 - pd.Timedelta("2h") * TOWN.is_fraud
    titles = simulate(*banks(TOWN.assign(**dates))).model.card.plan.feature_titles().values()
    assert [title for title in titles if any(name in title for name in dates)] == [
        "days since login"
    ]


def test_without_cards_a_merchant_is_at_all_banks(banks):
    shards, _ = banks(TOWN.drop(columns="card_id"), clients=3)
    assert {*shards[0].rows.frame.merchant_id} & {*shards[1].rows.frame.merchant_id}
