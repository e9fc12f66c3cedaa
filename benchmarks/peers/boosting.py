"""XGBoost on pooled rows, tuned on some of them and then fitted to them all."""

from typing import Any

import numpy as np
import pandas as pd
import xgboost

from benchmarks.measure import say
from qfraud.core.arrays import Floats
from qfraud.data.rows import Rows
from qfraud.data.splits import hold_out_at_random

_DEPTHS = (3, 6, 10)
_MOST_TREES, _PATIENCE = 400, 30
_FIXED = {
    "objective": "binary:logistic",
    "learning_rate": 0.1,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "max_delta_step": 2,  # without it, the first trees overshoot on a rare class
}


def tuned_xgboost_scores(train: Rows, test: Rows, *, by_time: bool, seed: int) -> Floats:
    """Validation log loss picks the depth and the number of trees.

    If the test rows are the latest, so are the validation rows among the training rows.
    """
    frame = pd.concat([train.frame, test.frame]).drop(columns=train.time or [])
    frame = frame.astype(
        {
            name: "category" if dtype.kind != "f" else "float32"
            for name, dtype in frame.dtypes.items()
        }
    )
    known, unknown = frame[: len(train)], frame[len(train) :]
    if by_time:
        held = np.arange(len(train)) >= 0.8 * len(train)
    else:
        held = hold_out_at_random(train, 0.2, np.random.default_rng(seed))
    fitting = _matrix(known[~held], train.labels[~held])
    validation = [(_matrix(known[held], train.labels[held], ref=fitting), "validation")]

    def settings(depth: int) -> dict[str, Any]:
        return _FIXED | {"max_depth": depth, "seed": seed}

    tried = {
        depth: xgboost.train(
            settings(depth),
            fitting,
            _MOST_TREES,
            evals=validation,
            early_stopping_rounds=_PATIENCE,
            verbose_eval=False,
        )
        for depth in _DEPTHS
    }
    depth = min(tried, key=lambda depth: tried[depth].best_score)
    trees = tried[depth].best_iteration + 1
    say(f"  XGBoost takes {trees} trees of depth {depth}")
    booster = xgboost.train(settings(depth), _matrix(known, train.labels), trees)
    return np.asarray(booster.inplace_predict(unknown), np.float64)


def _matrix(frame: pd.DataFrame, labels: Any, **options: Any) -> Any:
    return xgboost.QuantileDMatrix(frame, labels, enable_categorical=True, **options)
