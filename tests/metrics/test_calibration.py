"""Calibration from a score histogram."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from qfraud.metrics.calibration import Calibration
from qfraud.metrics.histogram import ScoreHistogram, sigmoid


def miscalibrated(rows=400_000):
    rng = np.random.default_rng(0)
    logits = rng.normal(-5, 2, rows)
    return 0.9 * logits + 1, (rng.random(rows) < sigmoid(logits)).astype(int)


def test_calibration_from_a_histogram_agrees_with_logistic_regression():
    logits, labels = miscalibrated()
    found = Calibration.fitted(ScoreHistogram.of(sigmoid(logits), labels))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(logits[:, None], labels)
    assert found.slope == pytest.approx(expected.coef_[0, 0], abs=0.005)
    assert found.shift == pytest.approx(expected.intercept_[0], abs=0.01)


def test_calibration_undoes_down_sampling():
    logits, labels = miscalibrated()
    kept = (labels == 1) | (np.arange(len(labels)) % 10 == 0)
    found = Calibration.fitted(
        ScoreHistogram.of(sigmoid(logits[kept]), labels[kept], labels.mean())
    )
    calibrated = sigmoid(found.slope * logits + found.shift)
    assert calibrated.mean() == pytest.approx(labels.mean(), rel=0.03)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=30))
def test_calibration_keeps_the_ranking_whatever_the_scores(rows):
    scores, labels = np.array(rows).reshape(-1, 2).T
    histogram = ScoreHistogram.of(scores, labels, bins=256)
    found = Calibration.fitted(histogram)
    assert found.slope > 0
    assert found.moved(histogram.best_threshold(), histogram.edges) in histogram.edges
