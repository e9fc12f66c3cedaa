"""A table's feature values."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats, Integers
from qfraud.data.cells import category_buckets, numbers, numbers_or_nan
from qfraud.features.feature import CATEGORY_BUCKETS, Feature, require_columns

LARGEST = 1e12  # so that no later square or product overflows


class Encoder:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self.columns = list(dict.fromkeys(feature.column for feature in features))
        self._all_numbers = all(feature.kind == "number" for feature in features)

    def require(self, columns: Collection[str], source: str) -> None:
        require_columns(self._features, columns, source)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """(rows, features) from tidy columns. A missing or infinite number gives NaN."""
        values = np.empty((len(self._features), len(frame)))
        if self._all_numbers and all(dtype.kind == "f" for dtype in frame.dtypes.tolist()):
            # One array for all columns: pandas takes longer to hand out a column than we to use it.
            places = {column: place for place, column in enumerate(frame.columns.tolist())}
            cells = frame.to_numpy().T
            for place, feature in enumerate(self._features):
                values[place] = cells[places[feature.column]]
            values[np.isinf(values)] = np.nan
        else:

            @cache
            def hashed(column: str, decimals: bool) -> Integers:
                return buckets(frame[column], decimals=decimals)

            for place, feature in enumerate(self._features):
                if feature.kind == "number":
                    values[place] = numbers(frame[feature.column])
                else:
                    values[place] = _table(feature)[hashed(feature.column, feature.decimals)]
        with np.errstate(over="ignore"):
            for place, feature in enumerate(self._features):
                values[place] = feature.scaled(values[place])
        return values.clip(-LARGEST, LARGEST, out=values).T


def buckets(column: pd.Series, *, decimals: bool) -> Integers:
    """Of each cell as a category, or of its `decimals`. Bucket 0 is for missing cells."""
    if not decimals:
        return category_buckets(column)
    return decimal_buckets(numbers_or_nan(column))


def decimal_buckets(values: Floats) -> Integers:
    thousandths = np.rint(np.abs(values) % 1 * 1000) % 1000
    return np.asarray(np.nan_to_num(1 + thousandths), np.int64)


def _table(feature: Feature) -> Floats:
    table = np.zeros(CATEGORY_BUCKETS)
    table[list(feature.table)] = list(feature.table.values())
    return table
