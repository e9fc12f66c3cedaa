"""The features and knots of QFNN-FFD's front end."""

from collections.abc import Iterator
from itertools import compress, pairwise
from statistics import NormalDist

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.data.names import HISTORY, log_left_out
from qfraud.features.feature import Feature
from qfraud.statistics.coarse import coarse
from qfraud.statistics.federated import Candidate, Category, FederatedStatistics
from qfraud.statistics.quantiles import at_level
from qfraud.statistics.screening import screened, z_score

_PRIVATE_KNOTS = (-6.0, -2.0, 0.0, 2.0, 6.0)  # in standard deviations
_LOG_STEP, _MOST_LOG_STEPS = 0.35, 24
_LEVELS, _LEVELS_BESIDE_A_RISK, _FREQUENCY_KNOTS = 128, 16, 7
_FEWEST_KNOTS, _KNOTS_FOR_ONE_FRAUD = 7, 1.2  # which grow with the cube root of the frauds
_FRAUD_SEGMENTS = 5
_RISK_KNOTS = (-2.0, -1.0, 0.0, 1.0, 2.0, 3.0)
_FRAUDS_FOR_A_LEVEL = 25
_LEAST_Z_SCORE = 3.0


def private_features(statistics: FederatedStatistics) -> list[Feature]:
    """Under differential privacy, each weight and each statistic costs noise."""
    features = [
        c.standardised().changed(knots=_PRIVATE_KNOTS) for c in statistics.numbers(logs=True)
    ]
    for category in statistics.categories():
        features += [category.levels(), category.frequency().changed(knots=_PRIVATE_KNOTS)]
    return features


def front_end_features(statistics: FederatedStatistics) -> list[Feature]:
    """The more frauds there are, the more columns and knots they can pay for."""
    numbers, categories = _worth_their_weights(statistics)
    features = [_with_knots(candidate, statistics.frauds) for candidate in numbers]
    for category in categories:
        # A risk is one number from all banks' rows, where each level has to learn from a few.
        is_scarce = statistics.frauds < _FRAUDS_FOR_A_LEVEL * len(category.common_buckets())
        if category.has_a_risk and is_scarce and _tells(category):
            features.append(category.risk().feature.changed(knots=_RISK_KNOTS))
            features += _of_category(category, _LEVELS_BESIDE_A_RISK)
        else:
            features += _of_category(category, _LEVELS)
    for category in filter(_tells, statistics.hidden_categories()):
        features += _of_category(category, _LEVELS)
    return features


def _of_category(category: Category, most: int) -> Iterator[Feature]:
    rows = category.rows
    yield category.levels(most).changed(sparse=bool(rows.max() > rows.sum() / 2))
    if np.count_nonzero(rows) > _FREQUENCY_KNOTS:
        yield _frequency(category)


def _tells(category: Category) -> bool:
    return z_score(category) > _LEAST_Z_SCORE


def _worth_their_weights(statistics: FederatedStatistics) -> tuple[list[Candidate], list[Category]]:
    numbers, categories = statistics.numbers(logs=True), statistics.categories()
    kept = screened([*numbers, *categories], statistics.frauds)
    names = [c.feature.column for c in numbers] + [c.column for c in categories]
    dropped = (n for n, k in zip(names, kept, strict=True) if not (k or n.startswith(HISTORY)))
    why = "there are many columns for so few frauds, and these show no sign of fraud"
    log_left_out(dict.fromkeys(dropped, why), statistics.schema.titles_by_key())
    return [*compress(numbers, kept)], [*compress(categories, kept[len(numbers) :])]


def _with_knots(candidate: Candidate, frauds: float) -> Feature:
    feature = _at_quantiles(candidate)
    most = max(_FEWEST_KNOTS, int(_KNOTS_FOR_ONE_FRAUD * frauds ** (1 / 3)))
    knots = np.array(feature.knots)
    if len(knots) > most:
        knots = np.union1d(knots[np.linspace(0, len(knots) - 1, most).round().astype(int)], [0.0])
    return feature.changed(knots=tuple(_split_among_frauds(knots, feature, candidate).tolist()))


def _split_among_frauds(knots: Floats, feature: Feature, candidate: Candidate) -> Floats:
    """Cut the segments in which many frauds lie into equal parts.

    A knot at a quantile of the frauds would be some fraud's cell. This goes by a normal
    distribution with their mean and deviation, and shows only a number of parts.
    """
    mean, deviation = candidate.class_spread(1)
    if not deviation:
        return knots
    cells = knots + feature.centre
    if feature.log_unit:
        cells = np.sinh(cells) * feature.log_unit
    shares = np.diff([*map(NormalDist(mean, deviation).cdf, candidate.feature.scaled(cells))])
    parts = np.maximum(np.rint(shares * _FRAUD_SEGMENTS), 1)
    if candidate.whole:
        parts = np.minimum(parts, np.maximum(np.diff(cells).round(), 1))
    return _in_parts(knots, parts)


def _in_parts(ends: Floats, parts: Floats) -> Floats:
    stretches = (
        np.linspace(low, high, int(count), endpoint=False)
        for (low, high), count in zip(pairwise(ends), parts, strict=True)
    )
    return np.unique(np.concatenate([*stretches, ends[-1:]]))


def _at_quantiles(candidate: Candidate) -> Feature:
    """Centred on the median, where most cells of a sparse column lie and so cost no work."""
    feature, cells = candidate.unscaled(), candidate.quantiles
    if feature.log_unit is None:
        knots = _with_tails(cells, (1, 3))
    else:
        unit = 1.0 if candidate.whole else feature.log_unit
        feature = feature.changed(log_unit=unit)
        knots = np.sinh(_filled_in(_with_tails(feature.scaled(cells), (0.3,)))) * unit
        knots = knots[knots >= cells[0]]
    median = at_level(cells, 0.5)
    knots = np.union1d(knots.round() if candidate.whole else _rounded(knots, median), [median])
    if len(knots) == 1:
        knots = median + coarse(candidate.feature.scale) * np.array([-1, 0, 1])
    feature = feature.changed(centre=float(feature.scaled(np.array(median))))
    scaled = np.unique(feature.scaled(knots))
    return feature.changed(knots=tuple(scaled.tolist()), sparse=candidate.filled_fraction < 0.5)


def _rounded(knots: Floats, median: float) -> Floats:
    """The way through the logarithm and back must not leave a second knot beside the median."""
    return np.where(np.isclose(knots, median, 1e-9, 0), median, knots)


def _with_tails(quantiles: Floats, reaches: tuple[float, ...]) -> Floats:
    """Fraud that is rarer than the outermost quantile may lie far beyond it."""
    knots, median = [quantiles], at_level(quantiles, 0.5)
    for end, inner in (quantiles[:2], quantiles[:-3:-1]):
        if end != inner:
            knots.append(end + (end - median) * np.array(reaches))
    return np.unique(np.concatenate(knots))


def _filled_in(logs: Floats) -> Floats:
    step = max(_LOG_STEP, (logs[-1] - logs[0]) / _MOST_LOG_STEPS)
    return _in_parts(logs, np.maximum(np.rint(np.diff(logs) / step), 1))


def _frequency(category: Category) -> Feature:
    """With knots at the quantiles of the rows' frequencies."""
    feature, rows = category.frequency(), category.rows
    values = np.zeros(len(rows))
    values[list(feature.table)] = list(feature.table.values())
    levels = np.linspace(0, 1, _FREQUENCY_KNOTS)
    knots = np.quantile(values, levels, weights=rows, method="inverted_cdf")
    centre = float(knots[len(knots) // 2])
    return feature.changed(
        centre=centre, scale=1.0, knots=tuple(np.unique(knots - centre).tolist())
    )
