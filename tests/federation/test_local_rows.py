"""Which of a bank's rows train and validate, and how batches are drawn."""

import numpy as np
import pytest

from qfraud import InputError
from qfraud.federation.sampling import RowPool
from qfraud.federation.splits import train_and_validation
from qfraud.model_api.settings import TrainingSettings
from tests.support.tables import as_rows, transactions

TABLE, LATER = transactions(), transactions(3000, seed=1)


def test_later_rows_are_drawn_more_often():
    pool = RowPool(np.arange(4), recency=2.0)
    drawn = np.bincount(pool.draw((1000, 100), np.random.default_rng(0)).ravel())
    np.testing.assert_allclose(drawn / drawn.sum(), pool.chances(4), rtol=0.05)
    np.testing.assert_allclose(drawn[1:] / drawn[:-1], np.exp(0.5), rtol=0.05)


def test_old_rows_keep_their_side_as_a_file_grows():
    def validating(table):
        return set(train_and_validation("a", as_rows(table), TrainingSettings())[1].frame.index)

    before, after = validating(LATER[:2000]), validating(LATER)
    assert len(before) == pytest.approx(400, abs=2)
    assert len({row for row in after if row < 2000} ^ before) < 40


def test_rows_with_no_label_train_qae_but_never_validate():
    rows = as_rows(TABLE.assign(Class=TABLE.Class.where(TABLE.index < 500, -1)))
    train, validation = train_and_validation("a", rows, TrainingSettings(model="qae"))
    assert len(train) + len(validation) == len(rows)
    assert validation.frame.index.max() < 500
    assert not train.labels[train.frame.index >= 500].any()
    assert sum(map(len, train_and_validation("a", rows, TrainingSettings()))) == 500
    with pytest.raises(InputError, match="a has no labels, and qfnn needs them"):
        train_and_validation("a", rows.take(np.arange(500, 900)), TrainingSettings())
