"""What a run writes while it goes on."""

import json
import logging

from qfraud.core.errors import QFraudError
from qfraud.federation.events import Events, TrainingEnded
from qfraud.federation.participant import Participant
from qfraud.model_api.settings import TrainingSettings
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
