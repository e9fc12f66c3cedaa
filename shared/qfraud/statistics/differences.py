"""How some rows differ from a profile.

Honest rows crowd into a part of what the profile holds: one month, one product, only frauds. So
that is never more than a mild difference. Rows are far off if they lie where neither class does,
or have a class's shape at another scale.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from qfraud.core.arrays import Flags, Floats
from qfraud.data.names import listed
from qfraud.data.schema import Schema
from qfraud.statistics.profile import (
    AMOUNTS,
    MISSING,
    NEGATIVE,
    POSITIVE,
    RARE_TEXT,
    SIZES,
    STEPS_IN_A_DECADE,
    TEXT,
    ZERO,
    are_known,
    shares_of,
)

FEWEST_TO_JUDGE = 200  # rows

_FAR, _MILD = 0.4, 0.15  # of the rows, where neither class has them
_MOVED = 0.5  # of the rows, in other bins than either class's
_CROWDING = 10  # a batch may have so many times the usual share of empty cells, or rare categories
_MORE_RARE = 0.35  # but of rare categories at most so much more
# A burst, such as an attack with one card, is odd in most of a short batch, and must be scored.
# A broken feed is odd in all of them, or for longer.
_ALL, _LONGER_THAN_A_BURST = 0.98, 2000
_ALL_BUT_CLASHES = 0.75  # some unknown categories hash to the bins of known ones
_USUALLY_FILLED = 0.5
_NEAR_STEPS = 3  # a factor of about 3
_NEAR_STEPS_OF_UNSEEN_FRAUD = 9
_FEWEST_SIZES, _LEAST_SHARE_WITH_A_SIZE, _MORE_SIZES = 100, 0.1, 1.4
_OTHER_SCALE, _SAME_SHAPE = 0.4, 0.3  # gaps between cumulative shares
_FAR_FACTOR, _MILD_FACTOR = 30, 7


class Difference(NamedTuple):
    column: str
    kind: Literal["empty", "unseen", "units", "range", "moved"]
    is_far: bool
    words: str  # to follow the column's name
    factor: float = 1.0  # between the units, whichever is larger


def differences(
    names: Sequence[str], classes: Floats, counts: Floats, rows: int
) -> list[Difference]:
    """The gravest of each column. `classes` are a profile's shares; `counts` sample the `rows`."""
    far = max(_FAR, _LONGER_THAN_A_BURST / rows)
    shares, usual = shares_of(counts), classes.max(axis=1)
    empty, usually_empty = shares[:, MISSING], usual[:, MISSING]
    emptied = np.where(
        (empty >= _ALL) & (usually_empty <= _USUALLY_FILLED), 1, empty - _CROWDING * usually_empty
    )
    unlisted = (shares[:, TEXT] * (usual[:, TEXT] == 0)).sum(axis=1)
    rare = classes[:, :, RARE_TEXT]
    allowed = np.clip(_CROWDING * rare[:, 0], rare[:, 1], rare.max(axis=1) + _MORE_RARE)
    unseen = unlisted - allowed
    outside = _outside(shares, usual, are_known(classes[:, 1]))
    factors = _factors(classes, counts)
    is_new = np.maximum(shares - usual, 0)
    moved = is_new[:, :RARE_TEXT].sum(axis=1) + (is_new[:, TEXT] * (usual[:, TEXT] > 0)).sum(axis=1)

    def of_column(at: int) -> Iterator[Difference]:
        name, factor = names[at], max(factors[at], 1 / factors[at])
        if factor >= _MILD_FACTOR:
            words = f"is about {factor:,.0f} times too {'large' if factors[at] > 1 else 'small'}"
            yield Difference(name, "units", factor >= _FAR_FACTOR, words, factor)
        if name in AMOUNTS:  # all else about it changes with the graph
            return
        if emptied[at] >= _MILD:
            words = f"is empty in {empty[at]:.0%} of the rows"
            yield Difference(name, "empty", emptied[at] >= min(far, _ALL), words)
        if unseen[at] >= _MILD:
            words = f"has unknown categories in {unlisted[at]:.0%} of the rows"
            yield Difference(
                name,
                "unseen",
                unseen[at] >= min(far, max(_ALL_BUT_CLASHES - allowed[at], _FAR)),
                words,
            )
        if outside[at] >= _MILD:
            words = f"is out of the usual range in {outside[at]:.0%} of the rows"
            yield Difference(name, "range", outside[at] >= min(far, _ALL), words)
        if moved[at] >= _MOVED:
            yield Difference(name, "moved", False, "has another mix of values")

    suspects = (np.maximum.reduce([emptied, unseen, outside]) >= _MILD) | (moved >= _MOVED)
    places = np.flatnonzero((suspects | (factors != 1)) & are_known(classes[:, 0])).tolist()
    found = (max(of_column(at), key=lambda one: one.is_far, default=None) for at in places)
    return [difference for difference in found if difference]


def in_words(found: Sequence[Difference], schema: Schema) -> str:
    """Columns that differ alike are named together."""
    titles = schema.titles_by_key() | dict.fromkeys(AMOUNTS, schema.amount or "amount")
    alike: dict[str, dict[str, None]] = {}
    for difference in found:
        title = titles.get(difference.column, difference.column)
        alike.setdefault(difference.words, {})[title] = None
    phrases = [f"{'each of ' * (len(n) > 1)}{listed(n)} {words}" for words, n in alike.items()]
    return "; ".join(phrases[:6]) + "; and more" * (len(phrases) > 6)


def _outside(shares: Floats, usual: Floats, knows_fraud: Flags) -> Floats:
    """The share of numbers that are near to none of the profile's."""
    outside = shares[:, ZERO] * (usual[:, ZERO] == 0)
    reach = np.where(knows_fraud, _NEAR_STEPS, _NEAR_STEPS_OF_UNSEEN_FRAUD)[:, None]
    steps = np.arange(len(SIZES))
    spans_zero = usual[:, NEGATIVE].any(axis=1) & usual[:, POSITIVE].any(axis=1)
    for side in (NEGATIVE, POSITIVE):
        seen = usual[:, side] > 0
        first = np.where(spans_zero | (usual[:, ZERO] > 0), 0, seen.argmax(axis=1))[:, None]
        last = len(SIZES) - 1 - seen[:, ::-1].argmax(axis=1)[:, None]
        near = (
            are_known(usual[:, side])[:, None] & (steps >= first - reach) & (steps <= last + reach)
        )
        outside = outside + (shares[:, side] * ~near).sum(axis=1)
    return np.asarray(outside)


def _factors(classes: Floats, counts: Floats) -> Floats:
    """For each column, what a class's numbers must be multiplied by to give these; or else 1."""
    usual, sizes = (array[..., NEGATIVE] + array[..., POSITIVE] for array in (classes, counts))
    known = usual.sum(axis=2) >= _LEAST_SHARE_WITH_A_SIZE
    # Other units turn no 0 into a number.
    as_many = sizes.sum(axis=1) <= _MORE_SIZES * usual.sum(axis=2).max(axis=1) * counts.sum(axis=1)
    usual = shares_of(np.where(known[:, 1, None, None], usual, usual[:, :1])).cumsum(axis=2)
    below = shares_of(sizes).cumsum(axis=1)
    # Any mix of the classes lies between the two.
    gaps = np.maximum(usual.min(axis=1) - below, below - usual.max(axis=1)).max(axis=1)
    factors, enough = np.ones(len(counts)), sizes.sum(axis=1) >= _FEWEST_SIZES
    for at in np.flatnonzero(known[:, 0] & enough & as_many & (gaps >= _OTHER_SCALE)):
        for of_class in usual[at]:
            shift = round((of_class - below[at]).sum())
            scaled = np.interp(np.arange(len(SIZES)) - shift, np.arange(len(SIZES)), of_class)
            if np.abs(scaled - below[at]).max() <= _SAME_SHAPE:
                decades = abs(shift) / STEPS_IN_A_DECADE
                is_round = abs(decades - round(decades)) < 0.2  # as most changes of unit are
                factor = float(f"{10 ** (round(decades) if is_round else decades):.1g}")
                factors[at] = factor if shift > 0 else 1 / factor
                break
    return factors
