"""Rows in the bins of a profile."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats, Integers, chunks
from qfraud.core.seeds import stream
from qfraud.data.cells import category_buckets, numbers_or_nan
from qfraud.data.rows import Rows
from qfraud.statistics.answers import Blur
from qfraud.statistics.profile import (
    BINS,
    MISSING,
    MOST_ROWS,
    NEGATIVE,
    POSITIVE,
    RARE_TEXT,
    SIZES,
    TEXT,
    ZERO,
)
from qfraud.statistics.queries import ProfileCounts

_ENOUGH_ROWS = 5000  # to give a share to about a percent
_ROWS_TO_STAND_OUT, _HIDDEN_OUTLIERS = 100, 3


def some_of(places: Integers, most: int = _ENOUGH_ROWS) -> Integers:
    """At random, since every k-th row might fall in step with a file's own rhythm."""
    if len(places) <= most:
        return places
    return places[np.sort(stream(0, "profile").choice(len(places), most, replace=False))]


def bins_of(frame: pd.DataFrame, names: Sequence[str], codes: Collection[str]) -> Integers:
    """(columns, rows): the bin of each cell. Numbers in the columns `codes` count as text."""
    kinds = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
    plain = np.array([kinds[name].kind == "f" and name not in codes for name in names], bool)
    bins = np.empty((len(names), len(frame)), np.int64)
    # One array for all columns of numbers: pandas is slow to hand them out one by one.
    numeric = [name for name, is_plain in zip(names, plain, strict=True) if is_plain]
    bins[plain] = _number_bins(frame[numeric].to_numpy(np.float64).T)
    for place in np.flatnonzero(~plain).tolist():
        cells = frame[names[place]]
        numbers = np.full(len(cells), np.nan) if names[place] in codes else numbers_or_nan(cells)
        buckets = category_buckets(cells)
        is_text = np.isnan(numbers) & (buckets > 0)
        bins[place] = np.where(is_text, text_bins(buckets), _number_bins(numbers))
    return bins


def text_bins(buckets: Integers) -> Integers:
    return TEXT.start + buckets % (TEXT.stop - TEXT.start)


def _number_bins(numbers: Floats) -> Integers:
    bins = np.searchsorted(SIZES[1:], np.abs(numbers), "right")
    bins += np.where(numbers < 0, NEGATIVE.start, POSITIVE.start)
    bins[numbers == 0], bins[~np.isfinite(numbers)] = ZERO, MISSING
    return bins


def bin_counts(bins: Integers, times: Integers | Floats | None = None) -> Floats:
    """(columns, BINS). Each row counts so many `times`, or once."""
    places = (bins + BINS * np.arange(len(bins))[:, None]).ravel()
    weights = None if times is None else np.tile(times, len(bins))
    return np.bincount(places, weights, BINS * len(bins)).reshape(-1, BINS).astype(np.float64)


def profile_counts(rows: Rows, query: ProfileCounts, blur: Blur | None = None) -> Floats:
    answer, labels = np.zeros(query.shape()), rows.labels
    times = np.ones(len(rows), np.int64) if blur is None else blur.times
    if query.capped:
        parts = [np.concatenate([some_of(np.flatnonzero(labels == label)) for label in range(2)])]
    else:
        parts = [np.arange(len(rows))[chunk] for chunk in chunks(len(rows), _ENOUGH_ROWS)]
    for places in parts:
        bins = bins_of(rows.frame.iloc[places], query.columns, query.codes)
        if query.capped and len(places) >= _ROWS_TO_STAND_OUT:
            _hide_lone_cells(bins)
        for label in range(2):
            counted = times[places] * (labels[places] == label)
            answer[:, label, :BINS] += bin_counts(bins, counted)
            answer[:, label, BINS] += counted.sum()
    if query.capped:  # by the true counts, so that the resample's secret rate still shows
        answer /= np.maximum(np.bincount(labels[parts[0]], minlength=2) / MOST_ROWS, 1)[:, None]
    if blur is None:
        return answer
    # Each bank has a fraction of its own, by which its part in the sum could be told apart.
    return np.floor(answer + blur.stream("profile", query.columns[0]).random(answer.shape))


def _hide_lone_cells(bins: Integers) -> None:
    """An outlier, or a category that one row has, would have a bin to itself."""
    for cells, counts in zip(bins, bin_counts(bins), strict=True):
        cells[(cells >= TEXT.start) & (counts[cells] == 1)] = RARE_TEXT
        for side in (NEGATIVE, POSITIVE):
            if len(held := np.flatnonzero(counts[side][::-1].cumsum() > _HIDDEN_OUTLIERS)):
                top = side.stop - 1 - held[0]
                cells[(cells > top) & (cells < side.stop)] = top
