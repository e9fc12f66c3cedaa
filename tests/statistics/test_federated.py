"""Statistics from sums, against scikit-learn and numpy on the pooled rows."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import r_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler

from qfraud.features.encoder import Encoder
from qfraud.statistics.quantiles import LEVELS, agree_quantiles
from tests.support.exact import Exact, unrounded
from tests.support.tables import statistics_of, transactions


@pytest.fixture
def exact_statistics_of():
    with unrounded():
        yield partial(statistics_of, kind=Exact)


@given(st.lists(st.floats(-1e15, 1e15) | st.integers(-5, 5).map(float), min_size=1, max_size=200))
def test_quantiles_are_within_their_stated_error(values):
    ordered = np.sort(values)
    found = agree_quantiles(lambda edges: np.searchsorted(ordered, edges), 1)
    expected = np.quantile(values, LEVELS, method="inverted_cdf")
    hidden = min(10, len(values) // 4)
    expected = expected.clip(ordered[hidden], ordered[-1 - hidden])
    np.testing.assert_allclose(found[0], expected, rtol=2.0**-15, atol=2.0**-64)


def test_a_column_whose_few_cells_would_show_is_left_out():
    table = transactions()
    statistics, _ = statistics_of(table.assign(rare=table["Amount"][:30]))
    assert {candidate.feature.column for candidate in statistics.numbers(logs=False)} & {
        "rare",
        "v1",
    } == {"v1"}


@pytest.mark.parametrize("banks", [1, 15])
def test_scaling_and_correlation_agree_with_scikit_learn(banks, exact_statistics_of):
    table = transactions(6000).drop(columns="Channel")
    table["Time"] += 1_700_000_000  # where plain sums of squares lose their digits
    statistics, pooled = exact_statistics_of(table, banks)
    candidates = statistics.numbers(logs=False)
    values = pooled.frame[[candidate.feature.column for candidate in candidates]]

    standard = [candidate.standardised() for candidate in candidates]
    expected = StandardScaler().fit_transform(values)
    np.testing.assert_allclose(Encoder(standard)(pooled.frame), expected, atol=1e-9)
    correlations = r_regression(SimpleImputer().fit_transform(expected), pooled.labels)
    np.testing.assert_allclose([c.correlation for c in candidates], correlations, atol=1e-9)

    robust, scaler = [candidate.robust() for candidate in candidates], RobustScaler().fit(values)
    # scikit-learn interpolates between neighbouring rows, which adds to the binning error.
    error = 2 * 2.0**-15 * abs(scaler.center_) + 0.002 * scaler.scale_
    assert (abs([feature.centre for feature in robust] - scaler.center_) <= error).all()
    assert (abs([feature.scale for feature in robust] - scaler.scale_) <= error).all()


def test_down_sampled_rows_are_weighted_back(exact_statistics_of):
    statistics, pooled = exact_statistics_of(transactions(), fraud_rate=0.001)
    weights = np.where(
        pooled.labels, 0.001 / pooled.labels.mean(), 0.999 / (1 - pooled.labels.mean())
    )
    (v1,) = (c for c in statistics.numbers(logs=False) if c.feature.column == "v1")
    assert v1.standardised().centre == pytest.approx(np.average(pooled.frame.v1, weights=weights))


def test_a_category_is_ranked_by_its_most_telling_value(exact_statistics_of):
    statistics, pooled = exact_statistics_of(transactions())
    (channel,) = (c for c in statistics.ranked(logs=False) if c.feature.column == "channel")
    online = (pooled.frame.channel == "online").to_numpy(float)
    np.testing.assert_array_equal(Encoder([channel.unscaled()])(pooled.frame)[:, 0], online)
    assert channel.correlation == pytest.approx(np.corrcoef(online, pooled.labels)[0, 1])
    assert [c.feature.column for c in statistics.ranked(logs=False)[:3]] == ["v1", "v2", "channel"]


def test_one_mistyped_cell_does_not_flatten_a_column():
    table = transactions(20_000)
    table.loc[:3, "V3"] = 1e12, 1e300, np.inf, -np.inf
    (v3,) = (c for c in statistics_of(table)[0].numbers(logs=True) if c.feature.column == "v3")
    assert 0.9 < v3.standardised().scale < 2


def test_columns_that_only_name_the_rows_are_left_out():
    table = transactions()
    extra = {"ref": np.arange(len(table)) + 5000, "memo": [f"m{n}" for n in table.index]}
    statistics, _ = statistics_of(
        table.assign(**extra, blank=np.nan, zone=table.index % 4), category="Zone"
    )
    numbers = {candidate.feature.column for candidate in statistics.numbers(logs=True)}
    assert numbers == {"amount", "time", "v1", "v2", "v3"}
    assert [category.column for category in statistics.categories()] == ["channel", "zone"]
