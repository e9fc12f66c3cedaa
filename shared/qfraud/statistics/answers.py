"""A bank's answers to the queries about its training rows."""

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.data.cells import numbers, numbers_or_nan, text_cells
from qfraud.data.limits import CATEGORY_BUCKETS
from qfraud.data.rows import Rows
from qfraud.features.encoder import Encoder, buckets
from qfraud.statistics.queries import CategoryCounts, CellCounts, CountsBelow, Moments


def cell_counts(rows: Rows, query: CellCounts) -> Floats:
    answer = np.zeros(query.shape())
    for counts, name in zip(answer, query.columns, strict=True):
        values, text = numbers_or_nan(rows.frame[name]), text_cells(rows.frame[name])
        values = np.sort(values[~np.isnan(values)])
        distinct = np.count_nonzero(values[1:] != values[:-1]) + min(len(values), 1)
        distinct += text.nunique() if len(text) else 0
        counts[:] = len(values) + len(text), len(text), (values == values.round()).sum(), distinct
    return answer


def counts_below(rows: Rows, query: CountsBelow, edges: Floats) -> Floats:
    answer = np.zeros(query.shape())
    for counts, name, column_edges in zip(answer, query.columns, edges, strict=True):
        cells = np.sort(numbers(rows.frame[name]))  # NaN sorts last
        counts[:] = np.searchsorted(cells, column_edges)
    return answer


def category_counts(rows: Rows, query: CategoryCounts) -> Floats:
    answer = np.zeros(query.shape())
    for counts, name in zip(answer, query.columns, strict=True):
        hashed = buckets(rows.frame[name], decimals=query.decimals)
        cells = rows.labels.astype(np.int64) * CATEGORY_BUCKETS + hashed
        counts.flat = np.bincount(cells, minlength=counts.size)
    return answer


def moments(rows: Rows, query: Moments) -> Floats:
    values = Encoder(query.features)(rows.frame).clip(-query.limit, query.limit)
    present = ~np.isnan(values)
    values[~present] = 0
    classes = (rows.labels == np.arange(2)[:, None]).astype(np.float64)
    return np.stack([classes @ present, classes @ values, classes @ values**2])
