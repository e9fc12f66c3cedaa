"""What a run writes while it goes on, and the report."""

import json
import logging
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from qfraud.core.errors import QFraudError
from qfraud.federation.events import Events, TrainingEnded
from qfraud.federation.participant import Participant
from qfraud.metrics.histogram import ScoreHistogram, bin_edges
from qfraud.model_api.settings import TrainingSettings
from qfraud.report import charts
from qfraud.report.document import json_bytes
from qfraud.report.intervals import bootstrap_intervals
from qfraud.report.results import StoredScores
from qfraud_server.record.live import read_live
from qfraud_server.record.recorder import Recorder
from tests.support.tables import run_command, run_json


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_a_failed_simulation_leaves_its_log_and_can_be_run_again(
    finished, tmp_path, capsys, monkeypatch
):
    train = Participant.train

    def failing(self, run_config, number, weights):
        if number == 3:
            raise QFraudError("the backend gave up")
        return train(self, run_config, number, weights)

    command = "simulate", finished / "data.csv", "--out", tmp_path, "--rounds", 3, "--clients", 3
    with monkeypatch.context() as patch:
        patch.setattr(Participant, "train", failing)
        assert run_command(capsys, *command)[0] == 1
    live, last = read_live(tmp_path / "live.json"), log_of(tmp_path)[-1]
    assert (live.broke_off, live.round, live.error) == ("failed", 2, "the backend gave up")
    assert (last["level"], last["round"]) == ("error", 3)

    code, _, err = run_command(capsys, *command)
    lines = log_of(tmp_path)
    assert code == 0
    assert [line["message"] for line in lines] == [
        printed.removeprefix("warning: ") for printed in err.splitlines()
    ][-len(lines) :]
    assert [line["round"] for line in lines if line["figures"]] == [1, 2, 3]
    assert {line["run"] for line in lines} == {read_live(tmp_path / "live.json").run} != {live.run}
    assert run_command(capsys, *command)[0] == 2


def test_a_resumed_run_keeps_its_log_whose_lines_name_their_client(tmp_path):
    log = logging.getLogger("qfraud_server.hub")
    for name in ("north\u2028", "south"):
        recorder = Recorder(tmp_path, "same", TrainingSettings(), 2, 2)
        recorder.open(lambda name=name: {name: ("here", 0.0)})
        with (events := Events()).capturing_logs(), recorder.recording(events):
            log.warning("%s is lost", name)
            logging.getLogger("qfraud.console").warning("a token")
        with (tmp_path / "log.jsonl").open("a") as file:
            file.write('{"cut off by a crash')
    lines = (tmp_path / "log.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["client"] for line in lines[::2]] == ["north\u2028", "south"]
    assert len(lines) == 4


def test_a_record_that_cannot_be_written_does_not_stop_the_run(tmp_path, caplog):
    recorder = Recorder(tmp_path / "gone", "run", TrainingSettings(), 2, 2)
    recorder.open()
    with recorder.recording(events := Events()):
        events.emit(TrainingEnded())
    assert caplog.text.count("falling behind") == 1


def test_a_private_run_states_its_budget(finished, tmp_path, capsys):
    options = "--rounds", 2, "--clients", 3, "--epsilon", 8
    summary = run_json(capsys, "simulate", finished / "data.csv", "--out", tmp_path, *options)
    assert 0 < summary["epsilon_spent"] <= 8
    assert read_live(tmp_path / "live.json").privacy == summary["privacy"]
    assert "ε = 8 for one transaction" in (tmp_path / "report.html").read_text()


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
