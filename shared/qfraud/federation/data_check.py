"""A bank's check of its own rows: alone, and against the other banks' profile.

Banks differ for honest reasons, in their products, customers and fraud rates. So a bank stops only
for what looks like a mistake, and hears of the rest in a warning.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qfraud.core.arrays import Flags, Floats, Integers
from qfraud.data.names import DERIVED, HISTORY, listed
from qfraud.data.rows import Rows
from qfraud.statistics.answers import Blur
from qfraud.statistics.binning import bin_counts, bins_of, profile_counts, some_of
from qfraud.statistics.differences import FEWEST_TO_JUDGE, Difference, differences, in_words
from qfraud.statistics.profile import (
    BINS,
    FEWEST_ROWS,
    RARE_TEXT,
    TEXT,
    Profile,
    are_known,
    shares_of,
)
from qfraud.statistics.queries import ProfileCounts

_MOSTLY_FRAUD, _FEWEST_FRAUDS = 0.75, 100
_FEWEST_OF_A_CLASS = 5
_LEAST_OF_THE_POOL = 0.15  # below it, the others' part is lost in rounding and noise
# The profile is rounded. Taking out too much would turn its own pattern upside down.
_SURELY_ITS_OWN = 0.9
_INVERTED_AUC, _DEVIATIONS = 0.42, 4.0
# Of two other banks, a faulty one cancels a sound one, and chance picks the sign of what is left.
_OPPOSED = 0.3
_ALIKE = 0.1  # a gap between cumulative shares
_OTHER_UNITS = 50  # one product's amounts can honestly be a 30th of the others'
_MOST_SIGNAL_LOST = 0.5
_LABEL_REMEDY = "the labels seem to be inverted; see --label and --positive"


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)  # each stops a client
    warnings: list[str] = field(default_factory=list)


def check_rows(
    rows: Rows,
    profile: Profile | None = None,
    *,
    in_profile: bool = False,
    capped: bool = True,
    blur: Blur | None = None,
    pool_to_come: bool = False,
) -> Findings:
    """With `in_profile`, these rows are among the profile's: `capped` or not, with that `blur`.

    A bank may honestly hold little but frauds. If a `pool_to_come` can settle that, it only warns.
    """
    found, titles = Findings(), rows.schema.titles_by_key()
    profile = profile and profile.only(rows.frame.columns)
    columns = [c for c in rows.frame.columns if c not in (rows.time, *rows.schema.history_only)]
    columns = [column for column in columns if not column.startswith((DERIVED, HISTORY))]
    empty = [column for column in columns if rows.frame[column].isna().all()]
    if empty and empty == columns and len(rows) >= FEWEST_ROWS and rows.graph is None:
        found.problems.append("every column that could be a feature is empty")
        return found
    legitimate, frauds = (int((rows.labels == label).sum()) for label in range(2))
    share = frauds / max(legitimate + frauds, 1)
    mostly_fraud = frauds >= _FEWEST_FRAUDS and share >= _MOSTLY_FRAUD
    so_many = f"{frauds:,} of {legitimate + frauds:,} rows are labelled as fraud"
    so_many_inverted = f"{so_many}, so {_LABEL_REMEDY}"
    others = None
    if profile and profile.columns:
        query = ProfileCounts(columns=tuple(profile.columns), codes=profile.codes, capped=capped)
        others = _Others(rows, profile, profile_counts(rows, query, blur) if in_profile else None)
    if others is None or not others.classes[:, 0].any():
        if mostly_fraud:
            (found.warnings if pool_to_come else found.problems).append(so_many_inverted)
        if empty and len(rows) >= FEWEST_TO_JUDGE:
            found.warnings.append(
                f"no row has a value in {listed(titles.get(c, c) for c in empty)}"
            )
        return found

    if mostly_fraud and others.are_mostly_fraud:
        found.problems.append(so_many_inverted)
    elif mostly_fraud and others.are_legitimate_like_its_frauds():
        found.problems.append(
            f"{so_many}, and they look like the others' legitimate rows, so {_LABEL_REMEDY}"
        )
    elif others.rank_its_classes_upside_down():
        found.problems.append(
            "its frauds look like the others' legitimate rows, and its legitimate rows like "
            f"their frauds, so {_LABEL_REMEDY}"
        )
    far = others.far_columns() if len(rows) >= FEWEST_TO_JUDGE else []
    lost = [difference for difference in far if difference.kind in ("empty", "range")]
    grave = [difference for difference in far if difference.factor >= _OTHER_UNITS]
    if others.signal_in(lost) >= _MOST_SIGNAL_LOST:
        grave += lost
    if grave:
        found.problems.append(f"beside the others' data, {in_words(grave, rows.schema)}")
    if rest := [difference for difference in far if difference not in grave]:
        found.warnings.append(f"beside the others' data, {in_words(rest, rows.schema)}")
    return found


class _Others:
    """The profile without this bank's rows, and those rows in its bins."""

    def __init__(self, rows: Rows, profile: Profile, answer: Floats | None) -> None:
        self._names, self._pooled = list(profile.columns), profile.shares()
        self._pool_rows = np.array(profile.rows)[:, None]
        self.are_mostly_fraud = profile.rows[1] > profile.rows[0]
        self._contribution = np.zeros_like(self._pooled)
        if answer is not None:
            self._contribution = self._as_listed(answer[:, :, :BINS])
        self.classes = self._without(1.0)

        def bins(places: Integers) -> Integers:
            return bins_of(rows.frame.iloc[some_of(places)], self._names, profile.codes)

        self._all = bins(np.arange(len(rows)))
        self._by_class = [bins(np.flatnonzero(rows.labels == label)) for label in range(2)]

    def _as_listed(self, counts: Floats) -> Floats:
        """With the categories that a class's profile does not list among the rare ones."""
        counts, unlisted = counts.copy(), self._pooled[:, :, TEXT] == 0
        counts[:, :, RARE_TEXT] += (counts[:, :, TEXT] * unlisted).sum(axis=2)
        counts[:, :, TEXT] *= ~unlisted
        return counts

    def _without(self, fraction: float) -> Floats:
        left = self._pool_rows - fraction * self._contribution.sum(axis=2, keepdims=True)
        enough = left >= np.maximum(_LEAST_OF_THE_POOL * self._pool_rows, FEWEST_ROWS / 2)
        counts = np.maximum(self._pooled * self._pool_rows - fraction * self._contribution, 0)
        return shares_of(counts * enough)

    def _knows_both(self) -> Flags:
        return are_known(self.classes[:, 0]) & are_known(self.classes[:, 1])

    def far_columns(self) -> list[Difference]:
        found = differences(self._names, self.classes, bin_counts(self._all), self._all.shape[1])
        return [difference for difference in found if difference.is_far]

    def signal_in(self, found: Sequence[Difference]) -> float:
        """Those columns' share of what tells the classes apart; or else their share of all."""
        signal = np.ones(len(self._names))
        if (known := self._knows_both()).any():
            # Cumulative shares, since the bins of a few frauds differ by chance alone.
            gaps = self.classes[:, 1] - self.classes[:, 0]
            of_numbers = np.abs(gaps[:, :RARE_TEXT].cumsum(axis=1)).max(axis=1)
            of_text = np.abs(gaps[:, TEXT]).max(axis=1)
            signal = known * np.maximum(of_numbers, of_text) ** 2 + 1e-9
        return float(signal[[self._names.index(d.column) for d in found]].sum() / signal.sum())

    def rank_its_classes_upside_down(self) -> bool:
        """By naive Bayes on the others' shares, beyond what chance would do."""
        classes = self._without(_SURELY_ITS_OWN)
        known = self._knows_both()
        if not known.any() or min(b.shape[1] for b in self._by_class) < _FEWEST_OF_A_CLASS:
            return False
        evidence = known[:, None] * np.log((classes[:, 1] + 0.05) / (classes[:, 0] + 0.05))
        legitimate, frauds = (
            np.sort(np.take_along_axis(evidence, bins, 1).sum(axis=0)) for bins in self._by_class
        )
        below = sum(np.searchsorted(legitimate, frauds, side).mean() for side in ("left", "right"))
        auc = below / (2 * len(legitimate))
        deviation = math.sqrt((1 / len(legitimate) + 1 / len(frauds)) / 12)
        (legitimate_shares, chance), (fraud_shares, more_chance) = (
            self._shares(c, known) for c in (0, 1)
        )
        contrast, theirs = fraud_shares - legitimate_shares, classes[known, 1] - classes[known, 0]
        opposed = -(contrast * theirs).sum() >= _OPPOSED * (
            (contrast**2).sum() - chance - more_chance
        )
        return bool(opposed and auc <= min(_INVERTED_AUC, 0.5 - _DEVIATIONS * deviation))

    def are_legitimate_like_its_frauds(self) -> bool:
        """This needs none of the others' frauds, of which there may be few."""
        known = are_known(self.classes[:, 0])
        theirs = self.classes[known, 0]
        (legitimate, chance), (frauds, _) = (self._shares(label, known) for label in range(2))
        if np.abs((frauds - theirs).cumsum(axis=1)).max() <= _ALIKE:
            return True
        farther = float(((legitimate - theirs) ** 2 - (frauds - theirs) ** 2).sum())
        return self._by_class[0].shape[1] >= _FEWEST_OF_A_CLASS and farther > _DEVIATIONS * chance

    def _shares(self, label: int, columns: Flags) -> tuple[Floats, float]:
        """Of this bank's rows of a class, and what chance adds to a squared distance from them."""
        bins = self._by_class[label]
        counts = np.repeat(bin_counts(bins)[:, None], 2, axis=1)
        shares = shares_of(self._as_listed(counts)[columns, 0])
        return shares, float((shares * (1 - shares)).sum() / max(bins.shape[1] - 1, 1))
