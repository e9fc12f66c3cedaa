"""A bank's resample: when it is drawn anew, what it keeps true, and where its secret is."""

import json
import stat
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.backends import make_backend
from qfraud.core.errors import InputError
from qfraud.data.cells import category_bucket
from qfraud.features.feature import Feature
from qfraud.federation.messages import RunConfig
from qfraud.federation.participant import Participant
from qfraud.federation.planning import agree_on_a_plan, federated_statistics
from qfraud.model_api.settings import TrainingSettings
from qfraud.privacy.resample import Resampler
from qfraud.report.run_folder import summarise
from qfraud.statistics.coarse import coarse, coarse_quantiles
from qfraud.statistics.quantiles import LEVELS
from qfraud.statistics.queries import (
    SPLITS,
    CategoryCounts,
    ClassCounts,
    CountsBelow,
    Moments,
    ProfileCounts,
    Scores,
)
from qfraud_client.state import RESAMPLE_FILE_NAME, ClientState
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.sharding import Shard
from qfraud_lab.simulation import simulate
from tests.support.exact import Exact
from tests.support.tables import as_rows, transactions

SETTINGS = TrainingSettings(rounds=3, local_steps=2)
CONFIG = RunConfig(SETTINGS, run="first", peers=("a", "b", "c", "d"))
FEWER = replace(CONFIG, peers=("a", "b", "c"))
CHANNELS = CategoryCounts(columns=("channel",))
TABLE, TEST = transactions(), as_rows(transactions(300, seed=1))


def bank(table=TABLE, secret=None, kind=Participant):
    participant = kind("a", as_rows(table), TEST, make_backend())
    participant.secret = secret
    return participant


def answer(participant, run_config=CONFIG):
    return participant.total(run_config, CHANNELS).tobytes()


@pytest.fixture(scope="module")
def start():
    return agree_on_a_plan(bank(), SETTINGS)


def test_the_draw_changes_with_the_secret_the_run_the_peers_and_the_rows_and_nothing_else():
    one = bank(secret=b"one")
    first, second_run = answer(one), replace(CONFIG, run="second")
    others = [answer(one, FEWER), answer(one, second_run), answer(bank(secret=b"two"))]
    assert len({first, *others}) == 4
    assert answer(one) == answer(bank(secret=b"one")) == first
    assert answer(bank(), second_run) == answer(bank())  # as a deployment on shards needs
    for secret in (None, b"one"):
        draws = (bank(t, secret).resample(CONFIG).key for t in (TABLE, TABLE[:-1]))
        assert len(set(draws)) == 2


def test_counts_are_whole_and_right_on_average():
    splits, totals = (one := bank()).splits(SETTINGS), []
    for number in range(200):
        draw = Resampler(splits, 0, str(number).encode()).draw("", CONFIG.peers)
        totals.append([np.bincount(splits[s].labels, draw.blur(s).times) for s in SPLITS])
    ratios = np.array(totals) / one.exact_answer(CONFIG, ClassCounts(), None)
    assert not (np.array(totals) % 1).any()
    np.testing.assert_allclose(ratios.mean(axis=0), 1, atol=0.03)
    assert 0.08 < ratios[:, 0, 0].std() < 0.14


def test_a_profile_has_whole_counts_that_show_the_secret_rate():
    query, table = ProfileCounts(columns=("v1", "channel")), transactions(4000)
    answers = [bank(table, bytes([n])).total(CONFIG, query) for n in range(20)]
    assert not (np.array(answers) % 1).any()
    legitimate = np.array([answer[0, 0, -1] for answer in answers])
    assert legitimate.mean() == pytest.approx(1000, rel=0.1)
    assert legitimate.std() > 50


def test_differential_privacy_has_no_resample():
    assert bank().resample(replace(CONFIG, settings=SETTINGS.changed(epsilon=3.0))) is None


def test_the_only_training_fraud_is_never_lost():
    table = TABLE[:60].assign(Class=[1] + [0] * 59)
    for number in range(40):
        one = bank(table, str(number).encode())
        frauds = one.exact_answer(CONFIG, ClassCounts(), None)[0, 1]
        assert one.total(CONFIG, ClassCounts())[0, 1] >= frauds


def test_a_row_that_stands_out_shows_in_no_answer():
    table = TABLE.assign(Class=0)
    table.loc[1, ["V3", "Channel", "Class"]] = 500.0, "a person", 1
    moments = Moments(features=(Feature(column="v3"),), limit=1000)
    beyond, edges = CountsBelow(columns=("v3",), edges=2), np.array([[100.0, 1000.0]])

    config = replace(CONFIG, settings=SETTINGS.changed(validation_share=0.01))

    def signs(one):
        count, total, _ = one.total(config, moments)[:, 1, 0]
        named = one.total(config, CHANNELS)[0, :, category_bucket("a person")].sum()
        return total / count == 500, bool(np.ptp(one.total(config, beyond, edges))), bool(named)

    assert signs(bank(table, kind=Exact)) == (True, True, True)
    assert signs(bank(table)) == (False, False, False)


@pytest.mark.parametrize("seed", range(8))
def test_columns_are_classified_as_they_are_from_exact_counts(seed):
    table = transactions(2000, seed)
    table = table.assign(
        ref=table.index + 5000,
        memo=[f"m{n}" for n in table.index],
        flat=0.1,
        Amount=(table["Amount"] * 25).round() / 25,
        mixed=np.where(table.index % 3, "1", "none"),
        code=100 + table.index % 30,
    )

    def kinds(kind):
        statistics = federated_statistics(bank(table, kind=kind), SETTINGS)
        numbers = [(c.feature.column, c.whole, c.varies) for c in statistics.numbers(logs=True)]
        return numbers, [c.column for c in statistics.categories() + statistics.hidden_categories()]

    assert kinds(Participant) == kinds(Exact)


@given(st.lists(st.floats(-1e9, 1e9, allow_subnormal=False), min_size=13, max_size=13))
def test_rounded_quantiles_keep_their_order_and_stay_near(values):
    rounded = coarse_quantiles(quantiles := np.sort(values))
    assert (np.diff(rounded) >= 0).all()
    np.testing.assert_allclose(rounded, quantiles, rtol=1 / 15)


def test_only_a_quantile_that_many_rows_share_is_not_rounded():
    rounded = coarse_quantiles(np.array([3.3, 3.3, *[87.1] * 10, 1001.1]))
    assert rounded.tolist() == [3.25, 3.25, *[87.1] * 10, 1024]


@pytest.mark.parametrize("model", ["qfnn", "qae"])
def test_a_plan_holds_only_rounded_numbers(model):
    for feature in agree_on_a_plan(bank(), SETTINGS.changed(model=model)).plan.features:
        centre = feature.centre
        if feature.knots:  # it is centred on a rounded quantile of the cells
            centre = np.sinh(centre) * feature.log_unit if feature.log_unit else centre
            assert centre == pytest.approx(coarse(centre, abs(centre) / 4))
        else:
            assert centre == coarse(centre, feature.scale)
        for number in (feature.scale, feature.gain, feature.log_unit or 0):
            assert number == coarse(number)


def test_no_quantile_for_a_plan_is_a_rows_cell():
    for candidate in federated_statistics(one := bank(), SETTINGS).numbers(logs=True):
        cells = one.splits(SETTINGS)["train"].frame[candidate.feature.column].to_numpy()
        near = np.isclose(candidate.quantiles[:, None], cells, rtol=2.0**-15, atol=0).any(axis=1)
        assert near.sum() < len(LEVELS) / 3  # by chance


def started(folder, repeatable=False, kind=Participant):
    state, one = ClientState(folder), bank(kind=kind)
    state.prepare_resamples(one, repeatable=repeatable)
    return state, one


def test_a_restarted_client_answers_as_before_from_the_secret_in_its_folder(tmp_path):
    first, path = answer(started(tmp_path)[1]), tmp_path / RESAMPLE_FILE_NAME
    assert answer(started(tmp_path)[1]) == first != answer(bank())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert answer(started(tmp_path, repeatable=True)[1]) == answer(bank())
    path.write_text(json.dumps({"format_version": 1, "secret": "00"}))
    with pytest.raises(InputError, match=r"is damaged.*move it away"):
        started(tmp_path)


def test_a_round_that_is_begun_again_with_other_peers_is_as_if_it_were_the_first(tmp_path, start):
    def second_round(folder, *configs):
        (tmp_path / folder).mkdir()
        state, one = started(tmp_path / folder, repeatable=True)
        for number, config in zip((1, 2, 2), (CONFIG, *configs), strict=False):
            update = state.train(one, "first", replace(config, plan=start.plan), number, weights)
        return update.terms(weights).tobytes()

    weights = start.weights
    retried = second_round("retried", CONFIG, FEWER)
    assert retried == second_round("direct", FEWER) != second_round("undisturbed", CONFIG)


def test_only_a_run_that_began_with_exact_answers_goes_on_with_them(tmp_path, start):
    config, scores = replace(CONFIG, plan=start.plan), Scores(part="validation", bins=64)
    state, released = started(tmp_path, kind=Exact)
    state.train(released, "first", config, 1, start.weights)
    for number in (2, 3):
        state, one = started(tmp_path)
        assert one.resample(config, scores) is None
        assert one.resample(config, CHANNELS)
        assert one.resample(replace(config, run="second"), scores)
        state.train(one, "first", config, number, start.weights)
    state.train(one, "second", config, 1, start.weights)
    assert started(tmp_path)[1].resample(config, scores)


def test_a_simulation_reports_exact_counts_and_a_deployment_says_that_it_does_not():
    rows = as_rows(TABLE)
    shards = [Shard(f"bank-{n}", rows.take(np.arange(n, 1500, 3)), TEST) for n in range(3)]
    outcome = simulate(shards, SimulationSettings(rounds=1))
    assert outcome.class_counts.sum() == 1500 + 3 * 300
    assert outcome.test.counts.sum(axis=1).tolist() == (3 * np.bincount(TEST.labels)).tolist()
    assert not summarise(outcome, "the rows", [], exact=True)["resampled"]
    assert summarise(outcome, "the rows", [])["test_rows"] == "a secret resample of the rows"
