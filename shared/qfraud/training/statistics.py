"""A bank's answers to the questions about its training rows."""

import numpy as np

from qfraud.arrays import Floats
from qfraud.data.cells import numbers, numbers_or_nan, text_cells
from qfraud.data.extract import Extractor, buckets
from qfraud.data.features import CATEGORY_BUCKETS
from qfraud.data.rows import Rows
from qfraud.protocol.questions import CategoryCounts, CellCounts, CountsBelow, Moments


def cell_counts(rows: Rows, question: CellCounts) -> Floats:
    answer = np.zeros(question.shape())
    for counts, name in zip(answer, question.columns, strict=True):
        values, text = numbers_or_nan(rows.frame[name]), text_cells(rows.frame[name])
        values = np.sort(values[~np.isnan(values)])
        distinct = np.count_nonzero(values[1:] != values[:-1]) + min(len(values), 1)
        distinct += text.nunique() if len(text) else 0
        counts[:] = len(values) + len(text), len(text), (values == values.round()).sum(), distinct
    return answer


def counts_below(rows: Rows, question: CountsBelow, edges: Floats) -> Floats:
    answer = np.zeros(question.shape())
    for counts, name, own in zip(answer, question.columns, edges, strict=True):
        counts[:] = np.searchsorted(np.sort(numbers(rows.frame[name])), own)  # NaN sorts last
    return answer


def category_counts(rows: Rows, question: CategoryCounts) -> Floats:
    answer = np.zeros(question.shape())
    for counts, name in zip(answer, question.columns, strict=True):
        own = buckets(rows.frame[name], decimals=question.decimals)
        cells = rows.labels.astype(np.int64) * CATEGORY_BUCKETS + own
        counts.flat = np.bincount(cells, minlength=counts.size)
    return answer


def moments(rows: Rows, question: Moments) -> Floats:
    values = Extractor(question.features)(rows.frame).clip(-question.limit, question.limit)
    present = ~np.isnan(values)
    values[~present] = 0
    classes = (rows.labels == np.arange(2)[:, None]).astype(np.float64)
    return np.stack([classes @ present, classes @ values, classes @ values**2])
