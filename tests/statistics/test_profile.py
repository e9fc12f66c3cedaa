"""The profile's bins and rounding, and what counts as far from it."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data.column_types import typed_table
from qfraud.data.rows import Rows
from qfraud.statistics.binning import bin_counts, bins_of, profile_counts
from qfraud.statistics.differences import differences
from qfraud.statistics.profile import BINS, MOST_ROWS, RARE_TEXT, Profile
from qfraud.statistics.queries import ProfileCounts
from tests.support.tables import as_rows, transactions


def answer(rows):
    return profile_counts(rows, ProfileCounts(columns=tuple(rows.frame.columns)))


def profile_of(rows):
    return Profile.of(tuple(rows.frame.columns), (), answer(rows))


def far(profile, frame):
    names = list(profile.columns)
    found = differences(names, profile.shares(), bin_counts(bins_of(frame, names, ())), len(frame))
    return [(difference.column, difference.kind) for difference in found if difference.is_far]


@given(
    st.lists(
        st.floats(allow_infinity=False) | st.integers(-9, 9).map(float), min_size=1, max_size=20
    )
)
def test_a_number_has_one_bin_with_or_without_text_beside_it(numbers):
    alone = bins_of(pd.DataFrame({"x": numbers}), ["x"], ())
    mixed = bins_of(pd.DataFrame({"x": [*numbers, "text"]}, dtype="str"), ["x"], ())
    assert alone[0].tolist() == mixed[0, :-1].tolist()
    assert alone.max() < RARE_TEXT < mixed[0, -1] < BINS


def test_one_odd_row_shows_neither_in_a_banks_answer_nor_in_the_profile():
    table = transactions(900)
    odd = table.copy()
    odd.loc[5, ["Amount", "Channel"]] = 7e9, "a name"
    usual, with_it = (answer(as_rows(one)).sum(axis=1) > 0 for one in (table, odd))
    assert np.flatnonzero((with_it & ~usual).any(axis=0)).tolist() == [RARE_TEXT]
    before, after = (profile_of(as_rows(one)).shares() for one in (table, odd))
    assert not (after.any(axis=1) & ~before.any(axis=1)).any()


def test_a_handful_of_frauds_get_no_profile_and_a_large_bank_no_more_say():
    few = profile_of(as_rows(transactions(300)))
    assert few.rows[1] == 0
    assert not few.shares()[:, 1].any()
    assert profile_of(as_rows(transactions(20_000))).rows == MOST_ROWS


@given(st.integers(0, 10**6), st.floats(0.2, 1.5), st.integers(-2, 6), st.sampled_from([100, 0.01]))
def test_other_units_are_far_and_no_mix_of_the_classes_is(seed, spread, power, factor):
    rng = np.random.default_rng(seed)

    def frame(labels):
        return pd.DataFrame({"x": 10.0**power * rng.lognormal(0.7 * labels, spread)})

    labels = (rng.random(3000) < 0.05).astype(np.int8)
    profile = profile_of(Rows(frame(labels), labels))
    for fraud_rate in (0, 0.5, 1):
        batch = frame(rng.random(400) < fraud_rate)
        assert far(profile, batch) == []
        assert far(profile, batch * factor) == [("x", "units")]


def test_a_batch_of_one_hour_or_one_category_is_not_far():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"hour": rng.integers(24, size=3000), "shop": rng.integers(20, size=3000)})
    frame = typed_table(frame.assign(shop="s" + frame.shop.astype(str)))[0]
    profile = profile_of(Rows(frame, (rng.random(3000) < 0.05).astype(np.int8)))
    for column, values in frame.items():
        for value in values.unique():
            batch = frame[:300].assign(**{column: value})
            assert far(profile, batch) == []
