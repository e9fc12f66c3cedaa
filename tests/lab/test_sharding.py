import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.data.splits import hold_out_test
from qfraud_lab.settings import ShardingSettings
from qfraud_lab.sharding import partition
from tests.support.tables import as_rows, transactions

TABLE = transactions(3000)


def partitioned(seed=0, column=None, table=TABLE, **settings):
    rows = as_rows(table)
    return partition(
        rows,
        rows.take(np.arange(90)),
        ShardingSettings(**settings),
        column,
        np.random.default_rng(seed),
    )


@given(
    seed=st.integers(0, 99),
    clients=st.integers(1, 40),
    sharding=st.sampled_from(["random", "label-skew", "size-skew"]),
)
def test_every_row_goes_to_exactly_one_bank(seed, clients, sharding):
    shards = partitioned(seed, clients=clients, sharding=sharding)
    assert len(shards) == clients
    assert sorted(row for shard in shards for row in shard.rows.frame.index) == list(range(3000))
    assert sorted(row for shard in shards for row in shard.test.frame.index) == list(range(90))


def test_each_skew_skews_what_it_names():
    def spreads(**settings):
        shards = [shard.rows for shard in partitioned(**settings) if len(shard.rows) > 100]
        return np.ptp([len(rows) for rows in shards]), np.ptp(
            [rows.labels.mean() for rows in shards]
        )

    assert spreads()[0] <= 1
    size_spread, rate_spread = spreads(sharding="size-skew", alpha=0.5)
    assert size_spread > 200
    assert rate_spread < 0.1 < spreads(sharding="label-skew", alpha=0.5)[1]


def test_a_column_makes_one_bank_for_each_value_and_is_no_feature():
    shards = partitioned(column="channel")
    channels = [
        set(TABLE.Channel[shard.rows.frame.index.union(shard.test.frame.index)]) for shard in shards
    ]
    assert channels == [{"atm"}, {"online"}, {"shop"}]
    assert "channel" not in shards[0].rows.frame


@pytest.mark.parametrize("time", ["time", None])
def test_copies_of_a_row_never_straddle_the_test_split(time):
    rows = as_rows(pd.concat([TABLE, TABLE]), time)
    held, by_time = hold_out_test(rows, np.random.default_rng(0))
    assert by_time == bool(time)
    np.testing.assert_array_equal(held[:3000], held[3000:])
    assert held.mean() == pytest.approx(0.2, abs=0.002)


def test_the_test_rows_are_the_latest_in_any_file_order():
    rows = as_rows(TABLE.sample(frac=1, random_state=0), "time")
    held, _ = hold_out_test(rows, np.random.default_rng(0))
    assert rows.frame.time[held].min() > rows.frame.time[~held].max()
