"""Which features become FiD-QAE's amplitudes.

The circuit learns to discard the directions in which legitimate rows vary least, and a row's score
is its weight in them. So `default` makes telling features small and others large. It lists the
small ones first, and ends with one large one for each amplitude that the circuit keeps beside the
constant.
"""

import numpy as np

from qfraud.features.feature import Feature
from qfraud.models.qae.architecture import QaeArchitecture
from qfraud.statistics.coarse import coarse
from qfraud.statistics.federated import Candidate, FederatedStatistics

_CUT = 4.0  # deviations, so that a few extreme frauds do not rank the features
_LEAST_SPREAD = 0.1
_KEPT_GAIN = 4.0
_SOFT_DEVIATIONS = 3.0  # without labels: where asinh turns from a line into a logarithm
_KEPT_GAIN_WITHOUT_LABELS = 1.5


def telling_sides(
    statistics: FederatedStatistics, candidates: list[Candidate], shape: QaeArchitecture
) -> list[Feature]:
    """Each column gives two features, how far it lies above the legitimate mean and how far below.

    The sides that fraud takes are to be discarded, and those that it shuns are to be kept.
    """
    sides = [
        c.standardised(legitimate_only=True).changed(side=side)
        for c in candidates
        for side in (1, -1)
    ]
    if statistics.noisy:  # the budget pays for one set of moments
        strengths = np.array([side * c.correlation for c in candidates for side in (1, -1)])
        spreads = np.repeat([float(c.varies) for c in candidates], 2)
    else:
        measured = statistics.measured(sides, _CUT)
        spreads = np.array([c.legitimate_deviation for c in measured])
        strengths = np.array([c.fraud_shift for c in measured]) / (spreads + _LEAST_SPREAD)
    large = shape.kept_amplitudes - 1
    ranked = np.argsort(-strengths, kind="stable").tolist()
    # A side that hardly varies could not claim an amplitude, so it is a last resort.
    kept = sorted(ranked[:0:-1], key=lambda place: spreads[place] < _LEAST_SPREAD)[:large]
    telling = [place for place in ranked[1:] if place not in kept and strengths[place] > 0]
    small = [sides[ranked[0]]] + [
        sides[place].changed(gain=coarse(strengths[place] / strengths[ranked[0]]))
        for place in telling[: (1 << shape.qubits) - large - 2]
    ]
    return small + [sides[place].changed(gain=_KEPT_GAIN) for place in kept]


def every_column(
    statistics: FederatedStatistics, numbers: list[Candidate], shape: QaeArchitecture
) -> list[Feature]:
    """Without labels any column may tell, and a category tells by being rare.

    The columns with the shortest tails, which could least show an outlier, are the large ones.
    """
    rarities = [category.frequency().changed(side=-1) for category in statistics.categories()]
    room = (1 << shape.qubits) - 1
    numbers = fullest_first(numbers)[: room - min(len(rarities), room // 4)]
    features = [c.standardised() for c in sorted(numbers, key=_tail, reverse=True)]
    features = rarities[: room - len(features)] + features
    small = len(features) - (shape.kept_amplitudes - 1)
    return [
        feature.changed(
            scale=feature.scale * _SOFT_DEVIATIONS,
            gain=1.0 if place < small else _KEPT_GAIN_WITHOUT_LABELS,
        )
        for place, feature in enumerate(features)
    ]


def fullest_first(candidates: list[Candidate]) -> list[Candidate]:
    """Those with the most filled cells, and then the most distinct values among the quantiles."""
    return sorted(
        candidates, key=lambda c: (-round(c.filled_fraction, 1), -len(set(c.quantiles.tolist())))
    )


def _tail(candidate: Candidate) -> float:
    return float(np.abs(candidate.standardised().scaled(candidate.quantiles)).max())


def by_energy(chosen: list[Candidate], shape: QaeArchitecture) -> list[Feature]:
    """The paper's features, with the largest on the amplitudes where the trash qubits are 0.

    The paper gives no order. One layer cannot reach every unitary, and gets further from this one.
    """
    scaled = [(c, c.unscaled() if _on_unit_scale(c) else c.robust()) for c in chosen]

    def mean_square(pair: tuple[Candidate, Feature]) -> float:
        standard, feature = pair[0].standardised(legitimate_only=True), pair[1]
        return (standard.scale**2 + (standard.centre - feature.centre) ** 2) / feature.scale**2

    largest_first = [feature for _, feature in sorted(scaled, key=mean_square, reverse=True)]
    places = np.argsort(np.arange(len(chosen)) % (1 << shape.trash_qubits), kind="stable")
    return [largest_first[rank] for rank in np.argsort(places)]


def _on_unit_scale(candidate: Candidate) -> bool:
    """The paper scales ULB's Time and Amount, and leaves its principal components alone."""
    standard = candidate.standardised()
    return abs(standard.centre) < standard.scale / 2 and 0.1 < standard.scale < 10
