"""The report, its intervals and its charts."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from qfraud.metrics.histogram import ScoreHistogram, bin_edges
from qfraud.report import charts
from qfraud.report.document import json_bytes
from qfraud.report.intervals import bootstrap_intervals
from qfraud.report.results import StoredScores
from tests.support.runs import finished as finished
from tests.support.tables import run_command


def test_the_report_is_drawn_again_from_the_folder_alone(finished, tmp_path, capsys):
    first, second = finished / "runs" / "first", finished / "runs" / "second"
    assert run_command(capsys, "report", first, "--out", tmp_path / "again.html")[0] == 0
    assert (tmp_path / "again.html").read_bytes() == (first / "report.html").read_bytes()

    shutil.copy(first / "model.qfraud", tmp_path)
    for content, cause in [
        ((second / "summary.json").read_bytes(), "not of the same run"),
        (b'{"format_version": 99}', "has format 99"),
        (b"[", "damaged"),
        ((first / "summary.json").read_bytes().replace(b'"recall"', b'"x"'), "damaged"),
    ]:
        (tmp_path / "summary.json").write_bytes(content)
        code, _, err = run_command(capsys, "report", tmp_path)
        assert (code, cause in err) == (2, True), err


def test_intervals_from_the_histogram_are_those_from_resampling_rows():
    rng = np.random.default_rng(0)
    labels = (rng.random(600) < 0.15).astype(int)
    scores = 1 / (1 + np.exp(-rng.normal(2 * labels - 2)))
    histogram = ScoreHistogram.of(scores, labels)
    threshold = histogram.best_threshold()
    draws = rng.integers(0, 600, (500, 600))
    slow = {
        "average_precision": [average_precision_score(labels[d], scores[d]) for d in draws],
        "recall": [(scores[d][labels[d] == 1] >= threshold).mean() for d in draws],
    }
    intervals = bootstrap_intervals(histogram, threshold)
    for name, values in slow.items():
        assert intervals[name] == pytest.approx(np.percentile(values, [2.5, 97.5]), abs=0.015)


def test_calibrated_scores_lie_on_the_diagonal_also_when_down_sampled():
    rng = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(-rng.normal(-4, 2, 400_000)))
    labels = rng.random(len(scores)) < scores
    kept = labels | (rng.random(len(scores)) < 0.2)
    points = charts.calibration(ScoreHistogram.of(scores[kept], labels[kept], labels.mean()))
    said, found = (points["data"][0][axis] for axis in "xy")
    crowded = (said > 0.003) & (said < 0.9)
    assert crowded.sum() > 5
    np.testing.assert_allclose(found[crowded], said[crowded], rtol=0.2)


@given(
    st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=8),
    st.sampled_from([2, 48, 1024]),
    st.floats(0, 1),
)
def test_any_scores_are_stored_and_drawn(rows, bins, place):
    scores, labels = np.array([(0.5, False), (0.5, True), *rows]).T
    histogram = ScoreHistogram.of(scores, labels, bins=bins)
    assert np.array_equal(StoredScores.of(histogram).histogram().sums, histogram.sums)
    threshold = bin_edges(bins)[int(place * (bins - 1))]
    points = charts.operating_points(histogram, threshold)
    assert points["alert_share"][points["chosen"]] == pytest.approx((scores >= threshold).mean())
    drawn = [*charts.detection(histogram, threshold), charts.calibration(histogram)]
    assert b"null" not in json_bytes([(t["x"], t["y"]) for chart in drawn for t in chart["data"]])
