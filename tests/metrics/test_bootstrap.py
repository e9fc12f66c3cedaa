"""The paired interval of a difference in average precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from qfraud.metrics.bootstrap import FEWEST_FRAUDS, average_precision, paired_differences
from qfraud.metrics.histogram import legitimate_weight


def two_models(rng, cards, shifts=(2.5, 1.5), copies=1):
    """Scores that share half of their noise, and the labels. A card's rows are nearly alike."""
    labels = rng.random(cards) < 0.04
    noise = rng.normal(size=(2, cards)) + rng.normal(size=cards)
    scores = (noise / 2**0.5 + np.outer(shifts, labels)).repeat(copies, axis=1)
    return *(scores + rng.normal(0, 0.05, scores.shape)), labels.repeat(copies)


def difference(first, second, labels, **options):
    return paired_differences(first, {"rival": second}, labels, **options)["rival"]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.floats(0, 1), st.booleans()), max_size=12),
    st.sampled_from([None, 0.01, 0.7]),
)
def test_the_values_are_scikit_learns_also_with_ties_and_a_fraud_rate(rows, rate):
    first, second, labels = np.array([(2, 0.5, False), (2, 0.25, True), *rows]).T
    weights = np.where(labels, 1, legitimate_weight((1 - labels).sum(), labels.sum(), rate))
    expected = [average_precision_score(labels, s, sample_weight=weights) for s in (first, second)]
    assert average_precision(first, labels, rate) == pytest.approx(expected[0])
    found = difference(first, second, labels, fraud_rate=rate, groups=np.arange(len(labels)) // 3)
    assert found.value == pytest.approx(expected[0] - expected[1], abs=1e-11)


@pytest.mark.lengthy
@pytest.mark.parametrize("rate", [None, 0.005])
def test_the_interval_is_that_of_redrawing_every_card(rate):
    rng = np.random.default_rng(0)
    *scores, labels = two_models(rng, 3000, copies=2)
    groups, slow = np.arange(6000) // 2, []
    for _ in range(1000):
        weights = np.bincount(rng.integers(3000, size=3000), minlength=3000)[groups].astype(float)
        weights[~labels] *= legitimate_weight(weights[~labels].sum(), weights[labels].sum(), rate)
        first, second = (average_precision_score(labels, s, sample_weight=weights) for s in scores)
        slow.append(first - second)
    found = difference(*scores, labels, groups=groups, fraud_rate=rate)
    assert found.interval == pytest.approx(np.percentile(slow, [2.5, 97.5]), abs=0.02)


def test_verdicts_and_seeds():
    first, second, labels = two_models(np.random.default_rng(0), 800, (3, 1))
    found = paired_differences(first, {"weak": second, "same": 2 * first}, labels)
    assert (found["weak"].verdict, found["same"].verdict) == ("better", "cannot tell")
    assert found["same"].interval == (0, 0)
    assert found["weak"] == difference(first, second, labels)
    assert found["weak"] != difference(first, second, labels, seed=1)
    mirrored = difference(second, first, labels)
    assert mirrored.verdict == "worse"
    assert mirrored.interval == pytest.approx([-end for end in found["weak"].interval[::-1]])


def test_copies_of_a_row_in_its_group_add_no_certainty():
    rows = two_models(np.random.default_rng(0), 600)
    copied = [column.repeat(6) for column in rows]
    once = difference(*rows).interval
    assert difference(*copied, groups=np.arange(3600) // 6).interval == pytest.approx(once)
    assert np.ptp(difference(*copied).interval) < 0.6 * np.ptp(once)


def test_few_frauds_or_few_cards_with_a_fraud_give_no_interval():
    labels, scores = np.arange(40) < 20, -np.arange(40.0)
    few = difference(scores, -scores, labels, groups=np.arange(40) % (FEWEST_FRAUDS - 1))
    assert (few.value > 0.5, few.interval, few.verdict) == (True, None, "cannot tell")
    enough = difference(scores, -scores, labels, groups=np.arange(40) % FEWEST_FRAUDS)
    assert enough.verdict == "better"


def test_rows_that_do_not_fit_are_refused():
    scores, labels = np.array([0.1, 0.9]), np.array([0, 1])
    with pytest.raises(ValueError, match="both classes"):
        difference(scores, scores, 0 * labels)
    with pytest.raises(ValueError, match="groups for 3"):
        difference(scores, scores, labels, groups=[1, 2, 3])
    with pytest.raises(ValueError, match="one score"):
        difference(scores, scores * np.nan, labels)


@pytest.mark.lengthy
@pytest.mark.parametrize(("cards", "copies"), [(300, 1), (1000, 3)])
def test_the_interval_covers_the_true_difference(cards, copies):
    rng = np.random.default_rng(0)
    first, second, labels = two_models(rng, 10**6)
    truth = average_precision(first, labels) - average_precision(second, labels)
    groups = np.arange(cards * copies) // copies
    found = [difference(*two_models(rng, cards, copies=copies), groups=groups) for _ in range(200)]
    covered = [one.interval[0] <= truth <= one.interval[1] for one in found if one.interval]
    assert 0.91 <= np.mean(covered) <= 0.99
