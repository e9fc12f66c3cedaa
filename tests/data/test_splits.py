import numpy as np
import pandas as pd
import pytest

from qfraud.data.splits import hold_out_test
from tests.support.tables import as_rows, transactions

TABLE = transactions(3000)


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
