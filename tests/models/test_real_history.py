"""The handbook's raw transactions, by its protocol."""

import os

import pandas as pd
import pytest

from benchmarks.handbook import CASES, Protocol
from benchmarks.measure import shared_data

pytestmark = [
    pytest.mark.real_data,
    pytest.mark.skipif(
        "QFRAUD_SHARED_DATA" not in os.environ, reason="QFRAUD_SHARED_DATA is not set"
    ),
]


def test_with_signals_fifteen_banks_beat_pooled_xgboost():
    data = Protocol(pd.read_parquet(shared_data("handbook/transactions.parquet")))
    assert data.precision(CASES["shared"](data, 0)) > 0.71  # XGBoost has 0.70
