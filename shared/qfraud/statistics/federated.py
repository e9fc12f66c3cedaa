"""What the banks' training rows look like together, worked out from sums alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.data.limits import CATEGORY_BUCKETS
from qfraud.data.names import HISTORY, find_column, log_left_out
from qfraud.features.feature import Feature
from qfraud.metrics.histogram import legitimate_weight
from qfraud.statistics.coarse import coarse, coarse_quantiles
from qfraud.statistics.quantiles import HIDDEN_EXTREMES, agree_quantiles, at_level
from qfraud.statistics.queries import (
    CategoryCounts,
    CellCounts,
    Columns,
    CountsBelow,
    Moments,
    Query,
)

# Means and deviations cut a value this many central ranges (1% to 99%) from the median, so that
# one mistyped cell cannot flatten a column.
OUTLIER_RANGES = 20.0
_NOISY_RANGES = 1.0  # noise grows with the most that one row can add
_TEXT_FRACTION_OF_A_CATEGORY = 0.2  # below it, text among numbers is taken for a mistake
MAX_LEVELS = 64
# A category with fewer rows is rare, and stays out of a model. A small table makes do with fewer.
_COMMON_ROWS, _COMMON_ROWS_OF_FEW = 25, 10
_FREQUENCY_UNIT = 4.0  # for `coarse`: the logarithm of a count goes in steps of a quarter
_PRIOR_FRAUDS, _RISK_UNIT = 2.0, 8.0  # a risk goes in steps of a half
_VALUES_FOR_A_RISK = 30
_LEAST_SHARE = 2.0**-8
_FEWEST_CODES = 20  # a piecewise-linear encoding can tell fewer values apart
_MOST_EXTRA_CATEGORIES = 32


@dataclass(frozen=True)
class Candidate:
    """A feature in provisional units, with its statistics in those units.

    The `quantiles`, and the features that its methods give, are rounded and fit for a plan.
    """

    feature: Feature
    moments: Floats  # count, sum and sum of squares (rows), for each class (columns), weighted
    class_rows: Floats
    quantiles: Floats  # of the cells, at LEVELS; empty for a category
    whole: bool = False  # every cell is a whole number

    def _mean_and_deviation(self, legitimate_only: bool = False) -> tuple[float, float]:
        return _mean_and_deviation(self.moments[:, : 1 if legitimate_only else 2].sum(axis=1))

    @property
    def varies(self) -> bool:
        return self._mean_and_deviation()[1] > 1e-7

    @property
    def filled_fraction(self) -> float:
        return float(self.moments[0].sum() / self.class_rows.sum())

    @property
    def legitimate_deviation(self) -> float:
        return self._mean_and_deviation(legitimate_only=True)[1]

    @property
    def fraud_shift(self) -> float:
        """The frauds' mean less the legitimate rows'; a missing cell counts as 0."""
        legitimate, frauds = self.moments[1] / self.class_rows
        return float(frauds - legitimate)

    @property
    def correlation(self) -> float:
        """Pearson's, with the label; a missing cell counts as the mean."""
        mean, deviation = self._mean_and_deviation()
        counts, totals, _ = self.moments
        label_spread = math.sqrt(self.class_rows.prod() / self.class_rows.sum())
        spread = deviation * math.sqrt(counts.sum()) * label_spread
        return float((totals[1] - counts[1] * mean) / spread) if self.varies and spread else 0.0

    def class_spread(self, label: int) -> tuple[float, float]:
        """The mean and the deviation of one class's filled cells."""
        return _mean_and_deviation(self.moments[:, label])

    def unscaled(self) -> Feature:
        return self.feature.changed(centre=0.0, scale=1.0)

    def standardised(self, *, legitimate_only: bool = False) -> Feature:
        """With mean 0 and deviation 1, both to within a 32nd."""
        mean, deviation = self._mean_and_deviation(legitimate_only)
        if deviation <= 1e-7:
            deviation = self._mean_and_deviation()[1] if self.varies else 1.0
        centre, scale = self.feature.centre, self.feature.scale
        spread = coarse(scale * deviation)
        return self.feature.changed(centre=coarse(centre + scale * mean, spread), scale=spread)

    def robust(self) -> Feature:
        """By median and interquartile range; by mean and deviation if that range is 0."""
        if len(self.quantiles):
            quantiles = self.unscaled().scaled(self.quantiles)
            if spread := at_level(quantiles, 0.75) - at_level(quantiles, 0.25):
                return self.feature.changed(centre=at_level(quantiles, 0.5), scale=spread)
        return self.standardised()


@dataclass(frozen=True)
class Category:
    column: str
    counts: Floats  # (class, bucket)
    class_weights: Floats
    decimals: bool = False

    @property
    def rows(self) -> Floats:
        """In each bucket."""
        return np.asarray(self.counts.sum(axis=0))

    def common_buckets(self, most: int = MAX_LEVELS) -> list[int]:
        """The most common first. The others go by number, since their order would show counts."""
        rows = self.rows
        of_few = min(max(rows.sum() / 20, _COMMON_ROWS_OF_FEW), rows.sum() / 4)
        ranked = np.argsort(-rows, kind="stable")[:most]
        common = ranked[rows[ranked] >= min(_COMMON_ROWS, of_few)].tolist()
        return [*common[:1], *sorted(common[1:])]

    def _candidate(self, table: dict[int, float]) -> Candidate:
        values = np.zeros(CATEGORY_BUCKETS)
        values[list(table)] = list(table.values())
        weighted = self.counts * self.class_weights[:, None]
        moments = np.stack([weighted @ values**power for power in range(3)])
        feature = Feature(column=self.column, kind="lookup", table=table, decimals=self.decimals)
        return Candidate(feature, moments, moments[0], np.empty(0))

    def levels(self, most: int = MAX_LEVELS) -> Feature:
        """Numbers the `most` common values from 1, for a network with weights for each."""
        common, shares = self.common_buckets(most), self.rows / self.rows.sum()
        table = {bucket: 1.0 + place for place, bucket in enumerate(common)}
        shares = np.clip([1 - shares[common].sum(), *shares[common]], _LEAST_SHARE, 1)
        return Feature(
            column=self.column,
            kind="level",
            table=table,
            decimals=self.decimals,
            shares=tuple((2.0 ** np.log2(shares).round()).tolist()),
        )

    def frequency(self) -> Feature:
        """The standardised logarithm of how many rows share the category; rare ones are alike."""
        logs = np.log(np.maximum(self.rows / _COMMON_ROWS_OF_FEW, 1))
        common = sorted(self.common_buckets(CATEGORY_BUCKETS))
        table = {bucket: coarse(logs[bucket], _FREQUENCY_UNIT) for bucket in common}
        return self._candidate(table).standardised()

    @property
    def has_a_risk(self) -> bool:
        """Whether it has too many values for each to be learned by itself."""
        return len(self.common_buckets()) > _VALUES_FOR_A_RISK

    def risk(self) -> Candidate:
        """A target encoding: the logarithm of a category's frauds over those expected of its rows.

        Both counts begin at a few, so that a small category stays near 0.
        """
        expected = self.rows * self.counts[1].sum() / self.rows.sum()
        logs = np.log((self.counts[1] + _PRIOR_FRAUDS) / (expected + _PRIOR_FRAUDS))
        common = sorted(self.common_buckets(CATEGORY_BUCKETS))
        table = {bucket: coarse(logs[bucket], _RISK_UNIT) for bucket in common}
        return self._candidate(table)

    def best_indicator(self) -> Candidate:
        """Whether a row is in the one common category that says most about fraud."""
        indicators = [self._candidate({bucket: 1.0}) for bucket in self.common_buckets()]
        return max(indicators, key=lambda candidate: abs(candidate.correlation))


class FederatedStatistics:
    """The banks' training rows taken together, from which a model chooses its features.

    `numbers`, `categories` and `ranked` give candidates for features. A call may send the banks
    another query, which costs budget under differential privacy, so make each call once.

    Attributes:
        legitimate, frauds: The training rows of each class, rounded.
        legitimate_weight: How many real rows a legitimate one stands for, in down-sampled data.
        noisy: Whether the sums carry the noise of differential privacy.
        schema: The schema that most banks have.
        history: The derivation of those columns that come from the rows' past.
    """

    def __init__(
        self,
        ask: Callable[[Query, Floats | None], Floats],
        columns: Columns,
        class_counts: Floats,
        *,
        noisy: bool = False,
        fraud_rate: float | None = None,
        categories: Sequence[str] = (),
    ) -> None:
        self._ask = ask
        self._time = columns.time
        self.schema, self.history = columns.data_schema, columns.history
        self.noisy = noisy
        self.legitimate, self.frauds = map(coarse, class_counts)
        self.legitimate_weight = legitimate_weight(self.legitimate, self.frauds, fraud_rate)
        unrounded = legitimate_weight(class_counts[0], class_counts[1], fraud_rate)
        self._class_weights = np.array([unrounded, 1.0])
        self._class_rows = self._class_weights * class_counts
        self._quantiles: dict[str, Floats] = {}
        self._cells: dict[str, Floats] = {}
        self._categories: list[Category] = []
        self._left_out: dict[str, str] = {}
        names = sorted(columns.names)
        known = [*names, *columns.leaks]
        try:
            coded = [find_column(name, known, "category") for name in categories]
        except InputError as error:
            hint = "A client leaves out what looks like an id, unless it is named with --keep"
            raise InputError(f"{error}. {hint}") from None
        self._classify(names, coded)
        log_left_out({c: why for c, why in self._left_out.items() if not c.startswith(HISTORY)})

    def categories(self) -> list[Category]:
        return self._categories

    def hidden_categories(self) -> list[Category]:
        """Categories among the numeric columns: codes, and the decimals of amounts.

        Whole numbers that repeat may be codes, such as a card's or a region's, unless they thin out
        from 0 as counts do. A column is like an amount if it is positive and has a long tail.
        """
        codes, amounts = [], []
        for name, quantiles in self._quantiles.items():
            filled, _, whole, distinct = self._cells[name]
            long_tail, low = _has_long_tail(quantiles), at_level(quantiles, 0.05)
            if name == self._time or name.startswith(HISTORY):
                continue
            if whole < filled:
                amounts += [name] * (long_tail and low > 0)
            elif quantiles[-1] - quantiles[0] >= _FEWEST_CODES and distinct < filled / 2:
                codes += [name] * (low > 1 or not long_tail)
        found = []
        for names, decimals in ((codes, False), (amounts, True)):
            if columns := tuple(names[:_MOST_EXTRA_CATEGORIES]):
                query = CategoryCounts(columns=columns, decimals=decimals)
                totals = self._ask(query, None)
                found += [
                    Category(name, counts, self._class_weights, decimals)
                    for name, counts in zip(columns, totals, strict=True)
                ]
        return [
            c for c in found if np.count_nonzero(c.rows) >= _FEWEST_CODES and c.common_buckets()
        ]

    def numbers(self, *, logs: bool, time: bool = False) -> list[Candidate]:
        """The numeric columns; with `logs`, those with a long upper tail on a log scale."""
        quantiles = {c: q for c, q in self._quantiles.items() if time or c != self._time}
        if not quantiles and not self._categories:
            hint = ": the noise hides them all; raise epsilon, or bring more rows" * self.noisy
            raise InputError(f"no column is left that could be a feature{hint}")
        if not quantiles:
            return []
        features = tuple(_provisional(column, q, logs) for column, q in quantiles.items())
        measured = self.measured(features, _NOISY_RANGES if self.noisy else OUTLIER_RANGES)
        whole = {name: cells[2] >= cells[0] for name, cells in self._cells.items()}
        return [
            replace(candidate, quantiles=coarse_quantiles(quantiles[name]), whole=whole[name])
            for candidate, name in zip(measured, quantiles, strict=True)
            if candidate.varies or not name.startswith(HISTORY)
        ]

    def measured(self, features: Sequence[Feature], limit: float) -> list[Candidate]:
        """The features' statistics, with their values cut at ±`limit`."""
        query = Moments(features=tuple(features), limit=limit)
        moments = self._ask(query, None) * self._class_weights[:, None]
        return [
            Candidate(feature, moments[:, :, place], self._class_rows, np.empty(0))
            for place, feature in enumerate(features)
        ]

    def ranked(self, *, logs: bool, time: bool = False, risks: bool = False) -> list[Candidate]:
        """A candidate for each column, the most correlated with the label first.

        A category gives its best indicator. With `risks`, one of many values gives its risk.
        """
        indicators = [
            c.risk() if risks and c.has_a_risk else c.best_indicator() for c in self._categories
        ]
        candidates = self.numbers(logs=logs, time=time) + indicators
        return sorted(candidates, key=lambda candidate: -abs(candidate.correlation))

    def _classify(self, names: Sequence[str], coded: list[str]) -> None:
        cells = self._ask(CellCounts(columns=tuple(names)), None)
        numeric, textual = {}, {}
        categories = {*coded, *self.schema.of_kind("category")}
        for name, counts in zip(names, cells, strict=True):
            filled, text, _, _ = counts
            if filled == 0:
                self._left_out[name] = "noise hides its cells" if self.noisy else "empty"
            elif filled < min(4 * HIDDEN_EXTREMES, (self.legitimate + self.frauds) / 2):
                self._left_out[name] = "so few cells that its statistics would show them"
            elif name in categories or text >= _TEXT_FRACTION_OF_A_CATEGORY * filled:
                if name != self._time:
                    textual[name] = counts
            else:
                numeric[name] = counts
        self._cells = numeric
        if numeric:
            self._measure_numbers(numeric)
        if textual:
            self._count_categories(textual, coded)

    def _measure_numbers(self, cells: dict[str, Floats]) -> None:
        def counts_below(edges: Floats) -> Floats:
            query = CountsBelow(columns=tuple(cells), edges=edges.shape[1])
            return self._ask(query, edges)

        agreed = agree_quantiles(counts_below, len(cells), noisy=self.noisy)
        for name, quantiles in zip(cells, agreed, strict=True):
            filled, _, whole, distinct = cells[name]
            slack = 0.05 * filled * self.noisy
            counts_rows = whole + slack >= filled >= 100 and distinct + slack >= 0.995 * filled
            dense = 0.5 * filled < quantiles[-1] - quantiles[0] < 3 * filled
            if counts_rows and dense and name != self._time and not name.startswith(HISTORY):
                self._left_out[name] = "it numbers the rows"
            elif self.noisy and quantiles[0] == quantiles[-1]:
                self._left_out[name] = "noise hides how it varies"
            else:
                self._quantiles[name] = quantiles

    def _count_categories(self, cells: dict[str, Floats], coded: list[str]) -> None:
        totals = self._ask(CategoryCounts(columns=tuple(cells)), None)
        for (name, (filled, _, _, distinct)), counts in zip(cells.items(), totals, strict=True):
            buckets = np.count_nonzero(counts.sum(axis=0))
            rarely_repeats = distinct > 0.8 * filled and buckets > min(filled, CATEGORY_BUCKETS) / 2
            if rarely_repeats and name not in coded:
                self._left_out[name] = "text that hardly ever repeats"
            elif buckets < 2:
                self._left_out[name] = "the same in every row"
            elif (category := Category(name, counts, self._class_weights)).common_buckets():
                self._categories.append(category)
            else:
                self._left_out[name] = "each of its values is so rare that it would show its rows"


def _mean_and_deviation(moments: Floats) -> tuple[float, float]:
    count, total, squares = moments
    mean = total / max(count, 1e-300)
    return mean, math.sqrt(max(squares / max(count, 1e-300) - mean**2, 0))


def _has_long_tail(quantiles: Floats) -> bool:
    low, median, high = (at_level(quantiles, level) for level in (0.01, 0.5, 0.99))
    return bool(low >= 0 and quantiles[-1] > 0 and high - median >= 5 * (median - low))


def _provisional(column: str, quantiles: Floats, logs: bool) -> Feature:
    """Centred and scaled by quantiles, so that summed squares lose no digits and stay small."""
    feature = Feature(column=column)
    if logs and _has_long_tail(quantiles):
        feature = feature.changed(log_unit=coarse(quantiles[quantiles > 0][0]))
    scaled = feature.scaled(quantiles)
    centre = at_level(scaled, 0.5)
    central_range = at_level(scaled, 0.99) - at_level(scaled, 0.01)
    scale = central_range or scaled[-1] - scaled[0] or abs(centre) or 1.0
    return feature.changed(centre=centre, scale=float(scale))
