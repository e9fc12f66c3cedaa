"""The features and knots of QFNN-FFD's front end. What they can cost depends on the frauds."""

from itertools import pairwise

import numpy as np

from qfraud.core.arrays import Floats
from qfraud.features.feature import Feature
from qfraud.statistics.coarse import coarse
from qfraud.statistics.federated import Candidate, Category, FederatedStatistics
from qfraud.statistics.quantiles import at_level

_STANDARD_KNOTS = (-12.0, -6.0, -3.0, -1.5, 0.0, 1.5, 3.0, 6.0, 12.0)
_LOG_STEP, _MOST_LOG_STEPS = 0.35, 24
_FINE_LEVELS, _FREQUENCY_KNOTS = 128, 7


def coarse_features(statistics: FederatedStatistics) -> list[Feature]:
    """Few frauds can only pay for a few knots, most of them in the tails."""
    features = [
        c.standardised().changed(knots=_STANDARD_KNOTS) for c in statistics.numbers(logs=True)
    ]
    for category in statistics.categories():
        features += [category.levels(), category.frequency().changed(knots=_STANDARD_KNOTS)]
    return features


def fine_features(statistics: FederatedStatistics) -> list[Feature]:
    """Many frauds can pay for a knot at every quantile, and for categories that may be none."""
    features = [_fine_number(candidate) for candidate in statistics.numbers(logs=True)]
    for category in statistics.categories() + statistics.hidden_categories():
        rows = category.rows
        levels = category.levels(_FINE_LEVELS).changed(sparse=bool(rows.max() > rows.sum() / 2))
        features.append(levels)
        if np.count_nonzero(rows) > _FREQUENCY_KNOTS:
            features.append(_fine_frequency(category))
    return features


def _fine_number(candidate: Candidate) -> Feature:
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
    stretches = (
        np.linspace(low, high, max(1, round((high - low) / step)), endpoint=False)
        for low, high in pairwise(logs)
    )
    return np.concatenate([*stretches, logs[-1:]])


def _fine_frequency(category: Category) -> Feature:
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
