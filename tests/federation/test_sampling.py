"""Hard rows are drawn more often, and weighted back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.federation.inputs import JoinedInputs
from qfraud.federation.sampling import HardRows, RowPool, with_hard_rows


@pytest.mark.parametrize("recency", [0.0, 1.5])
def test_weighted_draws_give_the_mean_of_all_rows_with_less_noise(recency):
    rng = np.random.default_rng(0)
    scores, pool = rng.random(3000) ** 200, RowPool(rng.permutation(3000)[:2000], recency)
    hard_rows, chances = HardRows(np.zeros(64)), pool.chances(3000)
    for number in range(4):
        hard = hard_rows.search(pool, number, 500, scores.__getitem__)
    assert hard[0].tolist() == sorted(pool.rows, key=lambda row: -scores[row])[:64]
    plain = pool.draw((2000, 100), rng)
    drawn, weights = with_hard_rows(plain, chances, *hard, 0.5, rng)
    means = (weights * scores[drawn]).mean(axis=1)
    assert np.isin(drawn, pool.rows).all()
    assert means.mean() == pytest.approx(chances @ scores, rel=0.02)
    assert weights.mean() == pytest.approx(1, rel=0.02)
    assert means.std() < scores[plain].mean(axis=1).std() / 4


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4).filter(any), st.data())
def test_joined_inputs_are_their_parts_end_to_end(sizes, data):
    whole = np.arange(2.0 * sum(sizes)).reshape(-1, 2)
    chosen = np.array(data.draw(st.lists(st.integers(0, len(whole) - 1), min_size=1)))
    joined = JoinedInputs(np.split(whole, np.cumsum(sizes)[:-1]))
    assert len(joined) == len(whole)
    assert np.array_equal(joined[chosen], whole[chosen])
