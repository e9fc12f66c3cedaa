"""The z-scores that screen columns, against scipy's tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qfraud.statistics.screening import screened, z_score
from tests.support.exact import Exact
from tests.support.tables import statistics_of

RNG = np.random.default_rng(0)
FRAUD = RNG.random(4000) < 0.05


def test_a_categorys_z_score_has_the_tail_of_pearsons_test():
    letters = np.where(FRAUD & (RNG.random(4000) < 0.1), "a", RNG.choice([*"abcdefgh"], 4000))
    table = pd.DataFrame({"letter": letters, "Class": FRAUD * 1})
    (category,) = statistics_of(table, kind=Exact)[0].categories()
    tail = stats.chi2_contingency(category.counts[:, category.rows > 0]).pvalue
    assert z_score(category) == pytest.approx(stats.norm.isf(tail), abs=0.1)


def test_a_shift_a_spread_and_missing_cells_each_keep_a_column_of_a_wide_table():
    table = pd.DataFrame(RNG.normal(size=(4000, 400))).add_prefix("noise")
    cells = RNG.normal(size=(3, 4000))
    table = table.assign(
        shift=cells[0] + FRAUD,
        spread=cells[1] * (1 + FRAUD),
        missing=np.where(RNG.random(4000) < 0.1 + 0.4 * FRAUD, np.nan, cells[2]),
        Class=FRAUD * 1,
    )
    numbers = statistics_of(table, banks=2)[0].numbers(logs=True)
    kept = {c.feature.column for c, k in zip(numbers, screened(numbers, 200), strict=True) if k}
    assert {"shift", "spread", "missing"} <= kept
    assert len(kept) < 30
    assert all(screened(numbers, 4 * len(numbers)))
