"""A bank's answers to the queries about its training rows. Without a `Blur`, they are exact."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.data.cells import numbers, numbers_or_nan, text_cells
from qfraud.data.limits import CATEGORY_BUCKETS
from qfraud.data.rows import Rows
from qfraud.features.encoder import Encoder, buckets
from qfraud.statistics.queries import CategoryCounts, CellCounts, CountsBelow, Moments

_TRIMMED, _CELLS_FOR_ONE_TRIMMED = 3, 20  # at each end of a histogram
_ROWS_TO_CALL_ONE_RARE = 100
_CELLS_AT_ONCE = 1 << 21
_MOVED = 2  # a sum and a sum of squares can be solved for two cells


class Blur(NamedTuple):
    """How many times each row counts, and secret noise for the rows that would still stand out."""

    times: Integers
    stream: Callable[..., np.random.Generator]  # the same for the same purpose


def resampled(values: NDArray[Any], blur: Blur | None) -> NDArray[Any]:
    """`values` has an entry for each row."""
    return values if blur is None else values.repeat(blur.times)


def cell_counts(rows: Rows, query: CellCounts, blur: Blur | None = None) -> Floats:
    answer, times = np.zeros(query.shape()), np.ones(len(rows)) if blur is None else blur.times
    for counts, name in zip(answer, query.columns, strict=True):
        column = rows.frame[name].reset_index(drop=True)
        values, text = numbers_or_nan(column), text_cells(column)
        ordered = np.sort(values[is_number := ~np.isnan(values)])
        distinct = np.count_nonzero(ordered[1:] != ordered[:-1]) + min(len(ordered), 1)
        distinct += text.nunique() if len(text) else 0
        texts, whole = times[text.index].sum(), times[values == values.round()].sum()
        filled = times[is_number].sum() + texts
        # In proportion: a row that counts twice must not make an id look as if it repeats.
        distinct = round(distinct * filled / max(len(ordered) + len(text), 1))
        counts[:] = filled, texts, whole, distinct
    return answer


def counts_below(rows: Rows, query: CountsBelow, edges: Floats, blur: Blur | None = None) -> Floats:
    answer = np.zeros(query.shape())
    for counts, name, column_edges in zip(answer, query.columns, edges, strict=True):
        cells = np.sort(resampled(numbers(rows.frame[name]), blur))  # NaN sorts last
        filled = int(np.searchsorted(cells, np.nan))
        if blur is not None and (trimmed := min(_TRIMMED, filled // _CELLS_FOR_ONE_TRIMMED)):
            # An outlier would have a bin to itself.
            cells[:trimmed] = cells[trimmed]
            cells[filled - trimmed : filled] = cells[filled - trimmed - 1]
        counts[:] = np.searchsorted(cells, column_edges)
    return answer


def category_counts(rows: Rows, query: CategoryCounts, blur: Blur | None = None) -> Floats:
    answer, labels = np.zeros(query.shape()), resampled(rows.labels.astype(np.int64), blur)
    for counts, name in zip(answer, query.columns, strict=True):
        of_rows = buckets(rows.frame[name], decimals=query.decimals)
        hashed = resampled(of_rows, blur)
        if blur is not None and len(rows) >= _ROWS_TO_CALL_ONE_RARE:
            # A value that one row has would confirm a guessed name, so it goes to any bucket.
            alone = np.bincount(of_rows)[hashed] == 1
            rng = blur.stream("buckets", name, query.decimals)
            hashed[alone] = rng.integers(1, CATEGORY_BUCKETS, np.count_nonzero(alone))
        counts.flat = np.bincount(labels * CATEGORY_BUCKETS + hashed, minlength=counts.size)
    return answer


def moments(rows: Rows, query: Moments, blur: Blur | None = None) -> Floats:
    if len(groups := chunks(len(query.features), max(_CELLS_AT_ONCE // (len(rows) or 1), 1))) > 1:
        parts = (query.changed(features=query.features[group]) for group in groups)
        return np.concatenate([moments(rows, part, blur) for part in parts], axis=2)
    values = Encoder(query.features)(rows.frame).clip(-query.limit, query.limit)
    classes = (rows.labels == np.arange(2)[:, None]).astype(np.float64)
    if blur is not None:
        classes *= blur.times
        members = [np.flatnonzero(times) for times in classes]
        for cells, feature in zip(values.T, query.features, strict=True):
            rng = blur.stream("moments", feature.model_dump_json(), query.limit)
            _move_extremes(cells, members, rng)
    present = ~np.isnan(values)
    values[~present] = 0
    return np.stack([classes @ present, classes @ values, classes @ values**2])


def _move_extremes(cells: Floats, classes: list[Integers], rng: np.random.Generator) -> None:
    """Add noise of their own size to each class's largest cells, which may dominate its sums."""
    filled = cells[~np.isnan(cells)]
    if not len(filled) or (len(filled) > 1 and filled.min() == filled.max()):
        return  # a constant shows no row, and has to stay a constant
    spread = filled.std()
    for members in classes:
        sizes = np.nan_to_num(np.abs(cells[members]), nan=-1)
        for _ in range(min(_MOVED, len(members))):
            largest = sizes.argmax()
            cells[members[largest]] += max(sizes[largest], spread) * rng.uniform(-1, 1)
            sizes[largest] = -np.inf
