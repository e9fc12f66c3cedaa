"""History features: what they are, and what they must not depend on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfraud.data.keys import key_of, keys_of
from qfraud.data.transactions import ID, Transactions
from qfraud.features.history.columns import history_block
from qfraud.features.history.signals import Signals
from qfraud.inference.history_store import HistoryStore
from tests.support.cards import (
    DATED,
    DAY,
    STEPS,
    fast_features,
    ledgers,
    slow_features,
    spec_for,
    transactions_in,
)

KINDS = {
    "dates": (DATED, spec_for(), 7 * DAY),
    "no delay": (DATED, spec_for(delay="0"), 0),
    "shared": (DATED, spec_for(shared=["shop"]), 7 * DAY),
    "steps": (STEPS, spec_for(STEPS, str(3 * DAY)), 3 * DAY),
}
kinds = st.sampled_from(list(KINDS))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("examples", [3, pytest.param(25, marks=pytest.mark.lengthy)])
def test_they_equal_a_slow_pandas_version(kind, examples):
    timeline, spec, delay = KINDS[kind]

    @settings(max_examples=examples)
    @given(ledgers(least=12, most=20))
    def check(table):
        slow = slow_features(table, spec, delay, in_steps=kind == "steps")
        np.testing.assert_allclose(fast_features(table, spec, timeline), slow, 1e-3, 2e-3)

    check()


@given(ledgers(), ledgers(), st.integers(0, 45), kinds)
def test_no_later_or_simultaneous_row_changes_a_feature(table, others, day, kind):
    timeline, spec, _ = KINDS[kind]
    early, later = table[table.time <= day * DAY], others[others.time >= day * DAY]
    together = pd.concat([early, later.assign(amount=later.amount + 0.125).fillna({"amount": 1})])
    found = fast_features(together, spec, timeline)[: len(early)]
    np.testing.assert_array_equal(found, fast_features(early, spec, timeline))


@given(ledgers(), st.integers(0, 45), kinds)
def test_no_label_that_is_not_yet_known_changes_a_feature(table, day, kind):
    timeline, spec, delay = KINDS[kind]
    now = day * DAY + 3600
    unknown = (table.known.fillna(table.time + delay) > now) | (table.time >= now)
    flipped = table.assign(label=table.label.mask(unknown, (table.label != 1).astype(int)))
    before, after = (fast_features(t, spec, timeline)[table.time <= now] for t in (table, flipped))
    np.testing.assert_array_equal(before, after)


def test_a_label_counts_from_the_moment_that_it_is_known():
    times = np.array([0, 7 * DAY - 1, 7 * DAY, 14 * DAY - 1, 14 * DAY], float)
    table = pd.DataFrame({"time": times, "card": 1, "shop": 1, "amount": 1.0, "known": np.nan})
    spec = spec_for().only([f"history:frauds:{7 * DAY}:card"])
    assert fast_features(table.assign(label=[1, 0, 0, 0, 0]), spec)[:, 0].tolist() == [
        0,
        0,
        1,
        1,
        0,
    ]


@given(ledgers(), st.data(), kinds)
def test_one_batch_any_batches_and_row_by_row_agree(table, data, kind):
    timeline, spec, delay = KINDS[kind]
    table = table.assign(time=table.time * 4, known=table.known * 4).sort_values("time")
    whole, reach = fast_features(table, spec, timeline), spec.longest_window + delay + DAY
    reach = reach if timeline.has_unit else np.inf
    cuts = sorted(data.draw(st.sets(st.integers(1, len(table)))))
    for ends in (cuts, range(1, len(table))):
        store, found = HistoryStore.of(timeline), []
        for places in np.split(np.arange(len(table)), ends):
            new = transactions_in(batch := table.iloc[places])
            together = Transactions.stack([store.needed_for(new, reach)[0], new])
            found.append(history_block(spec, timeline, together, [batch], Signals()).T)
            store = store.with_more(new, reach)
        np.testing.assert_array_equal(np.vstack(found), whole)


@given(ledgers(), st.randoms(use_true_random=False), kinds)
def test_order_and_copies_change_nothing(table, random, kind):
    timeline, spec, _ = KINDS[kind]
    places = [*range(len(table)), *random.choices(range(len(table)), k=5)]
    random.shuffle(places)
    found = fast_features(table.iloc[places], spec, timeline)
    np.testing.assert_array_equal(found, fast_features(table, spec, timeline)[places])


def test_equal_rows_are_two_only_if_their_ids_differ():
    same = pd.DataFrame({"time": 0.0, "card": 1, "shop": 1, "amount": 5.0}, range(4))
    rows = transactions_in(same.assign(label=[0, -1, 1, -1], known=np.nan))
    assert rows.distinct()[0].labels.tolist() == [1]
    rows.keys[ID] = keys_of(pd.Series(["a", "b", "a", None], dtype="str"))
    once, places = rows.distinct()
    assert (once.labels.tolist(), places.tolist()) == ([1, -1], [0, 1, 0, 0])


def test_a_merchant_with_half_of_all_rows_is_counted_rightly():
    rng, rows = np.random.default_rng(0), 200_000
    table = pd.DataFrame({"time": rng.integers(0, 60 * 24, rows) * 3600.0, "card": range(rows)})
    table = table.assign(shop=rng.integers(1, 999, rows) * (table.card % 2), amount=1.0)
    spec = spec_for().only([f"history:count:{DAY}:shop"])
    found = fast_features(table.assign(label=0, known=np.nan), spec)[table.shop == 0, 0]
    times = table.time[table.shop == 0].to_numpy()
    expected = np.searchsorted(np.sort(times), times) - np.searchsorted(np.sort(times), times - DAY)
    assert found.tolist() == expected.tolist()


def test_an_id_has_one_key_in_any_spelling_and_in_any_release():
    assert {*map(key_of, ["7", " 007 ", "7.0", "+7", "#007"])} == {7}
    assert key_of("4111 1111 1111 1111") == 4111111111111111
    assert key_of("Café-1") == key_of("café-1") == 7929096786300759
    long = ["9999999999999999999999", "9999999999999999999998", "9007199254740993", "7"]
    keys = keys_of(pd.Series(long, dtype="str")).tolist()
    assert (keys, len({*keys})) == ([*map(key_of, long)], 4)
