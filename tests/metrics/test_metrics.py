import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from qfraud.metrics.histogram import FINE_BINS, ScoreHistogram, bin_edges


def scored_rows(seed, rows=4000):
    rng = np.random.default_rng(seed)
    labels = (np.arange(rows) % 20 == 0).astype(int)
    return 1 / (1 + np.exp(-rng.normal(4 * labels - 4, 2))), labels


@settings(max_examples=12)
@given(seed=st.integers(0, 999), banks=st.integers(1, 15), rate=st.sampled_from([None, 0.002]))
def test_summed_histograms_agree_with_scikit_learn_on_the_pooled_rows(seed, banks, rate):
    scores, labels = scored_rows(seed)
    shards = np.array_split(np.argsort(labels), banks)
    sums = sum(ScoreHistogram.of(scores[shard], labels[shard]).sums for shard in shards)
    histogram = ScoreHistogram(sums, rate)
    threshold = histogram.best_threshold()
    found, alerts = histogram.metrics(threshold), scores >= threshold
    weights = np.where(labels, 1, 1 if rate is None else (1 - rate) / rate / 19)

    def reference(measure, values, **options):
        return measure(labels, values, sample_weight=weights, **options)

    specificity = reference(metrics.recall_score, alerts, pos_label=0)
    exact = {
        "fraud_rate": rate or 0.05,
        "accuracy": reference(metrics.accuracy_score, alerts),
        "precision": reference(metrics.precision_score, alerts),
        "recall": reference(metrics.recall_score, alerts),
        "f1": reference(metrics.f1_score, alerts),
        "specificity": specificity,
        "false_positive_rate": 1 - specificity,
        "g_mean": (specificity * reference(metrics.recall_score, alerts)) ** 0.5,
        "mcc": reference(metrics.matthews_corrcoef, alerts),
        "log_loss": reference(metrics.log_loss, scores),
        "rows": 4000,
        "frauds": 200,
    }
    assert {name: found[name] for name in exact} == pytest.approx(exact, abs=1e-9)

    # Binning only makes ties: on scores rounded down to their bins, the ranking metrics are exact.
    binned = np.searchsorted(bin_edges(FINE_BINS), scores, side="right")
    rankings = {
        "average_precision": metrics.average_precision_score,
        "roc_auc": metrics.roc_auc_score,
    }
    for name, measure in rankings.items():
        assert found[name] == pytest.approx(reference(measure, binned), abs=1e-9)
        # A tie with one heavily weighted row can cost a fraud its whole contribution, 1/200.
        assert found[name] == pytest.approx(reference(measure, scores), abs=1 / 200)
    precision, recall, _ = reference(metrics.precision_recall_curve, binned)
    assert found["f1"] == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-99))
    )


def test_precision_at_k_is_the_fraction_of_fraud_among_the_top_rows():
    scores, labels = scored_rows(0)
    expected = labels[np.argsort(-scores)[:100]].mean()
    assert ScoreHistogram.of(scores, labels).ranking()["precision_at_k"] == pytest.approx(
        expected, abs=0.01
    )


def test_one_class_and_extreme_scores_give_no_nan():
    found = ScoreHistogram.of(np.array([0.0, 1.0]), np.zeros(2)).metrics(0.5)
    assert found["average_precision"] is found["roc_auc"] is found["recall"] is None
    assert found["specificity"] == 0.5
    assert np.isfinite([value for value in found.values() if value is not None]).all()


def test_the_threshold_lies_midway_between_separated_classes():
    histogram = ScoreHistogram.of(np.array([0.1, 0.9]), np.array([0, 1]))
    assert histogram.best_threshold() == pytest.approx(0.5, abs=0.01)
