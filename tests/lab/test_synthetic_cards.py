"""The made-up card transactions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from qfraud_lab.synthetic_cards import synthetic_cards, write_synthetic_cards

COLUMNS = ["transaction_id", "timestamp", "card_id", "merchant_id", "amount", "is_fraud"]


@given(st.integers(1, 60), st.integers(1, 30), st.integers(1, 50), st.integers(0, 2**63 - 1))
def test_any_size_gives_valid_rows_in_order_of_time(cards, merchants, days, seed):
    table = synthetic_cards(cards=cards, merchants=merchants, days=days, seed=seed)
    assert list(table) == COLUMNS
    assert table.timestamp.is_monotonic_increasing
    assert table.timestamp.dt.date.nunique() <= days
    assert table.transaction_id.is_unique
    assert table.card_id.between(1, cards).all()
    assert table.merchant_id.between(1, merchants).all()
    assert (table.amount >= 0.01).all()


def test_the_file_holds_the_table_of_its_seed(tmp_path):
    path = write_synthetic_cards(tmp_path, cards=50, rows=2000, seed=3)
    table = synthetic_cards(cards=50, rows=2000, seed=3)
    read = pd.read_csv(path, parse_dates=["timestamp"])
    pd.testing.assert_frame_equal(read.astype(table.dtypes), table)
    assert not table.equals(synthetic_cards(cards=50, rows=2000))
    with pytest.raises(ValueError, match="at least 1"):
        synthetic_cards(days=0)


def test_a_merchants_frauds_show_a_week_late_but_hardly_at_one_bank():
    table = synthetic_cards()
    assert len(table) == pytest.approx(120_000, rel=0.02)
    assert table.is_fraud.mean() == pytest.approx(0.01, rel=0.15)
    day = (table.timestamp - table.timestamp[0].floor("D")).dt.days.to_numpy()

    def precision_of_known_fraud_rate(key):
        sums = np.zeros((2, key.max() + 1, 142), np.int32)
        np.add.at(sums, (table.is_fraud, key, day + 22), 1)
        sums = sums.cumsum(axis=2)
        legitimate, frauds = sums[:, key, day + 14] - sums[:, key, day]  # 21 to 8 days ago
        return average_precision_score(table.is_fraud, frauds / (frauds + legitimate + 1))

    shared = precision_of_known_fraud_rate(table.merchant_id)
    assert shared > 1.5 * precision_of_known_fraud_rate(15 * table.merchant_id + table.card_id % 15)
    assert shared > 2.5 * average_precision_score(table.is_fraud, table.amount)
