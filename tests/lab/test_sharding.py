import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qfraud_lab.settings import ShardingSettings
from qfraud_lab.sharding import by_community, partition
from tests.support.graphs import small_rows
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


def test_communities_keep_more_transfers_within_a_bank_than_chance():
    graph = small_rows("account").graph
    banks = by_community(graph, graph.accounts, 5, np.random.default_rng(0))
    assert np.bincount(banks).tolist() == [60] * 5
    assert (banks[graph.sources] == banks[graph.targets]).mean() > 1.5 / 5
