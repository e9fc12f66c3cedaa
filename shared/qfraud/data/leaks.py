"""Columns that would flatter a model, found by their cells. A bank checks this alone."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.core.seeds import stream
from qfraud.data.cells import numbers_or_nan, text_cells
from qfraud.data.names import DERIVED, TRANSFER_AMOUNT, column_key
from qfraud.data.rows import Rows

log = logging.getLogger(__name__)

_FEWEST_ROWS, _ROWS_LOOKED_AT = 100, 20_000
_DISTINCT_FRACTION = 0.98  # not 1, because a file may hold some rows twice
_FEWEST_OF_A_CLASS = 10
# The ULB data's best honest columns stay under 0.85 and 0.88, even when it is down-sampled.
_TELLING_CORRELATION, _TELLING_GAP = 0.9, 0.98


def row_names(frame: pd.DataFrame, spared: Collection[str | None]) -> dict[str, str]:
    """The columns that only number or name the rows, each with that reason.

    Those `spared` are given by title or by key.
    """
    keys, found = {column_key(title) for title in spared if title}, {}
    for name in (name for name in frame.columns if name not in keys):
        cells = frame[name].iloc[:_ROWS_LOOKED_AT].dropna()
        if len(cells) < _FEWEST_ROWS or cells.nunique() < _DISTINCT_FRACTION * len(cells):
            continue
        if 2 * len(text_cells(cells)) > len(cells):
            found[name] = "it names the rows"
        elif _are_serial_numbers(numbers_or_nan(cells), frame[name].count()):
            found[name] = "it numbers the rows"
    return found


def _are_serial_numbers(values: Floats, rows: int) -> bool:
    """Amounts in cents may all differ too, but they come in no order and have a long tail."""
    if (values != values.round()).any():
        return False
    low, *quartiles, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    rising = np.mean(values[1:] > values[:-1])
    in_order, dense = abs(rising - 0.5) > 0.45, high - low < 1.5 * rows
    one_length = low >= 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    even = np.allclose((quartiles - low) / (high - low), [0.25, 0.5, 0.75], rtol=0, atol=0.15)
    return bool(in_order or dense or one_length or (even and high >= 1e8))


def warn_of_target_leakage(rows: Rows, spared: Collection[str] = ()) -> list[str]:
    """Name each column by which alone the training `rows` can be told apart.

    It stays a feature: only its owner can say whether it is known before the label is.
    """
    keys = {*map(column_key, spared), rows.time}
    rows = rows.without([column for column in rows.frame.columns if column.startswith(DERIVED)])
    if rows.graph is not None and rows.graph.scores_transfers:
        amounts = {TRANSFER_AMOUNT: rows.graph.amounts[rows.frame.index]}
        rows = replace(rows, frame=rows.frame.assign(**amounts))
    sample, fractions = _sample(rows)
    frauds = sample.labels == 1
    if sample.frame.empty or min(frauds.sum(), (~frauds).sum()) < _FEWEST_OF_A_CLASS:
        return []
    # Copies of a row stay in one half, or they would be learnt by heart; unless nearly all are.
    twins, found = sample.twins(), []
    halves = (twins if twins.max() >= _FEWEST_ROWS else np.arange(len(twins))) % 2 == 0
    for name in (name for name in sample.frame.columns if name not in keys):
        if rule := _telling_rule(sample.frame[name], frauds, fractions, halves):
            found.append(rows.schema.titles_by_key().get(name, name))
            log.warning(
                "The column %r gives the label away: by itself it finds %.1f%% of the frauds, and "
                "flags %.2g%% of the other rows. If it is filled in after the fact, leave it out "
                "with --ignore; if not, --keep ends this warning",
                *(found[-1], 100 * rule[0], 100 * rule[1]),
            )
    return found


def _sample(rows: Rows) -> tuple[Rows, Floats]:
    """Some rows of each class, and each class's fraction of all labelled rows."""
    rng = stream(0, "giveaways")
    classes = [np.flatnonzero(rows.labels == label) for label in (0, 1)]
    chosen = [
        rng.choice(members, min(len(members), _ROWS_LOOKED_AT), replace=False)
        for members in classes
    ]
    sizes = np.array([len(members) for members in classes])
    return rows.take(np.concatenate(chosen)), sizes / max(sizes.sum(), 1)


def _telling_rule(
    column: pd.Series, frauds: Flags, fractions: Floats, halves: Flags
) -> tuple[float, float] | None:
    """The fractions of frauds and of other rows that a telling threshold or list flags."""
    codes = pd.factorize(column, sort=True)[0] + 1  # 0 is for missing cells
    rankings = [_fraud_rate_ranks(codes, frauds, halves)]
    if column.dtype.kind == "f":
        rankings += [codes, np.where(codes > 0, codes.max() + 1 - codes, 0)]
    for ranks in rankings:
        false, caught = (
            np.bincount(ranks[members], minlength=ranks.max() + 1)[::-1].cumsum() / members.sum()
            for members in (~frauds, frauds)
        )
        flagged = (fractions[0] * false + fractions[1] * caught).clip(1e-12, 1 - 1e-12)
        gap = caught - false
        correlation = gap * np.sqrt(fractions.prod() / (flagged * (1 - flagged)))  # Matthews'
        merit = np.maximum(correlation / _TELLING_CORRELATION, gap / _TELLING_GAP)
        if merit[best := merit.argmax()] >= 1:
            return caught[best], false[best]
    return None


def _fraud_rate_ranks(codes: Integers, frauds: Flags, halves: Flags) -> Integers:
    """By the fraud rate of each row's value in the other half of the rows."""
    rates = np.empty(len(codes))
    for others in (halves, ~halves):
        seen = np.bincount(codes[others], minlength=codes.max() + 1)
        hits = np.bincount(codes[others], frauds[others], len(seen))
        rates[~others] = ((hits + frauds.mean()) / (seen + 1))[codes[~others]]
    return np.unique(rates, return_inverse=True)[1]
