"""Columns that would flatter a model, found by their cells. A bank checks this alone."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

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
# A Matthews correlation, and a gap between recall and false-positive rate. The ULB data's best
# honest columns stay under the second pair, even when it is down-sampled.
_TELLING, _HONEST = (0.9, 0.98), (0.85, 0.88)
_DEVIATIONS = 2.5  # wide, since one bank's verdict on one column holds for all banks
_FAR_OUT = (
    5  # times the legitimate rows' range; ULB's frauds can lie more than once that outside it
)
_STRAY_FRACTION, _STRAY_ODDS = 0.001, 0.05  # of the legitimate rows, and to each marked fraud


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


class _Rule(NamedTuple):
    """What one column's best rule flags, as fractions of the frauds and of the other rows."""

    caught: float
    false: float
    is_certain: bool = True  # no honest column could be so lucky

    def __str__(self) -> str:
        return (
            f"by itself it finds {self.caught:.1%} of the frauds, and flags "
            f"{100 * self.false:.2g}% of the other rows"
        )


def target_leaks(rows: Rows, spared: Collection[str] = ()) -> tuple[str, ...]:
    """The columns by which alone the training `rows` can be told apart. Each gets a warning."""
    keys, titles = {*map(column_key, spared), rows.time}, rows.schema.titles_by_key()
    rows = rows.without([column for column in rows.frame.columns if column.startswith(DERIVED)])
    if rows.graph is not None and rows.graph.scores_transfers:
        amounts = {TRANSFER_AMOUNT: rows.graph.amounts[rows.frame.index]}
        rows = replace(rows, frame=rows.frame.assign(**amounts))
    if rows.frame.empty:
        return ()
    sample, fractions = _sample(rows)
    frauds, found = sample.labels == 1, []
    if min(frauds.sum(), (~frauds).sum()) < _FEWEST_OF_A_CLASS:
        return ()
    for name in (name for name in sample.frame.columns if name not in keys):
        column, title = sample.frame[name], titles.get(name, name)
        codes = pd.factorize(column, sort=True)[0] + 1  # 0 is for missing cells
        rule = _telling_rule(codes, column.dtype.kind == "f", frauds, fractions)
        if not (rule and rule.is_certain):
            rule = _marks_only_frauds(column, codes, frauds, fractions) or rule
        if rule is None:
            continue
        if name == TRANSFER_AMOUNT:  # part of the graph, and known when the transfer is made
            log.warning("The transfers' amount gives the label away: %s", rule)
        elif rule.is_certain:
            found.append(name)
            log.warning(
                "The column %r gives the label away, and is left out: %s. If it is known before "
                "the label is, name it with --keep",
                *(title, rule),
            )
        else:
            log.warning(
                "The column %r may give the label away: %s. With so few rows of a class that could "
                "be luck, so it stays. If it is filled in after the fact, name it with --ignore",
                *(title, rule),
            )
    return tuple(found)


def _sample(rows: Rows) -> tuple[Rows, Floats]:
    """Some rows of each class, and each class's fraction of all labelled rows."""
    rng = stream(0, "giveaways")
    classes = [np.flatnonzero(rows.labels == label) for label in (0, 1)]
    chosen = [
        rng.choice(members, min(len(members), _ROWS_LOOKED_AT), replace=False)
        for members in classes
    ]
    sizes = np.array([len(members) for members in classes])
    sample = rows.take(np.concatenate(chosen))
    # Copies of a row count once, or they would be learnt by heart; unless few rows differ at all.
    firsts = np.unique(2 * sample.twins() + sample.labels, return_index=True)[1]
    if len(firsts) > _FEWEST_ROWS:
        sample = sample.take(firsts)
    return sample, sizes / max(sizes.sum(), 1)


def _telling_rule(codes: Integers, ordered: bool, frauds: Flags, fractions: Floats) -> _Rule | None:
    """A threshold or a list of values that tells the classes apart almost perfectly."""
    rankings, rules = [_fraud_rate_ranks(codes, frauds)], []
    if ordered:
        rankings += [codes, np.where(codes > 0, codes.max() + 1 - codes, 0)]
    for ranks in rankings:
        false, caught = (
            np.bincount(ranks[members], minlength=ranks.max() + 1)[::-1].cumsum() / members.sum()
            for members in (~frauds, frauds)
        )
        merit = _merit(caught, false, fractions, _TELLING)
        if merit[best := merit.argmax()] >= 1:
            at_worst = _at_least(caught, frauds.sum()), 1 - _at_least(1 - false, (~frauds).sum())
            is_certain = _merit(*at_worst, fractions, _HONEST)[merit >= 1].max() >= 1
            rules.append(_Rule(caught[best], false[best], bool(is_certain)))
    return max(rules, key=lambda rule: rule.is_certain, default=None)


def _merit(caught: Floats, false: Floats, fractions: Floats, bar: tuple[float, float]) -> Floats:
    """At least 1 for a rule that reaches the `bar`'s Matthews correlation, or its gap."""
    flagged = (fractions[0] * false + fractions[1] * caught).clip(1e-12, 1 - 1e-12)
    gap = caught - false
    correlation = gap * np.sqrt(fractions.prod() / (flagged * (1 - flagged)))
    return np.asarray(np.maximum(correlation / bar[0], gap / bar[1]))


def _at_least(fraction: Floats, rows: int) -> Floats:
    """The lower end of Wilson's interval."""
    luck = _DEVIATIONS**2 / rows
    margin = np.sqrt(luck * fraction * (1 - fraction) + luck**2 / 4)
    return np.asarray((fraction + luck / 2 - margin) / (1 + luck))


def _marks_only_frauds(
    column: pd.Series, codes: Integers, frauds: Flags, fractions: Floats
) -> _Rule | None:
    """Most frauds hold something of a kind that next to no legitimate row does.

    A mere threshold will not do: an honest column's far tail may hold only frauds too.
    """
    weights = fractions / [(~frauds).sum(), frauds.sum()]
    # Rare values count as one, or every amount would mark the fraud that it belongs to.
    kinds = np.where(np.bincount(codes)[codes] < _FEWEST_OF_A_CLASS, codes.max() + 1, codes)
    legitimate, fraudulent = (np.bincount(kinds, members) for members in (~frauds, frauds))
    marked = (legitimate * weights[0] <= _STRAY_ODDS * fraudulent * weights[1])[kinds]
    values = numbers_or_nan(column)
    if len(usual := values[~frauds & ~np.isnan(values)]) >= _FEWEST_ROWS:
        reach = _FAR_OUT * np.ptp(usual)
        marked |= (values > usual.max() + reach) | (values < usual.min() - reach)
    caught, false = marked[frauds].mean(), marked[~frauds].mean()
    # Among few legitimate rows, a mark may be missing by chance.
    most = 0.5 if (~frauds).sum() >= 2 * _FEWEST_ROWS else _TELLING[1]
    if caught > most and marked[frauds].sum() >= _FEWEST_OF_A_CLASS and false <= _STRAY_FRACTION:
        return _Rule(caught, false)
    return None


def _fraud_rate_ranks(codes: Integers, frauds: Flags) -> Integers:
    """By the fraud rate of each row's value in the other half of the rows."""
    rates, halves = np.empty(len(codes)), np.arange(len(codes)) % 2 == 0
    for others in (halves, ~halves):
        seen = np.bincount(codes[others], minlength=codes.max() + 1)
        hits = np.bincount(codes[others], frauds[others], len(seen))
        rates[~others] = ((hits + frauds.mean()) / (seen + 1))[codes[~others]]
    return np.unique(rates, return_inverse=True)[1]
