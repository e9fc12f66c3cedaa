"""Clients with their own backends, and the IBM role, within a run."""

import time
from functools import cache

import numpy as np
import pytest

from qfraud.backends import BackendChoice, make_backend
from qfraud.backends.ibm.ledger import JobEntry
from qfraud.core.errors import InputError
from qfraud.federation.coordinator import coordinate
from qfraud.federation.messages import RunConfig
from qfraud.model_api.settings import TrainingSettings
from qfraud.statistics.queries import Scores
from qfraud_client.device_work import DeviceWork, spsa_step
from qfraud_client.participants import make_participant
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.simulation import load_banks
from tests.support.ibm_stand_in import DEVICE, TOKEN, until
from tests.support.ibm_stand_in import platform as platform

SPSA = {"ibm_spsa": True, "ibm_real_rows": True}


@cache
def shards():
    return load_banks([SAMPLE_PATH], [], SimulationSettings(clients=8)).shards


def client(folder=None, name="bank", shard=0, **choice):
    chosen = shards()[shard]
    return make_participant(name, chosen.rows, chosen.test, BackendChoice(**choice), folder)


@cache
def agreed(model="qfnn", preset="paper"):
    """A run config for three rounds on two qubits, and weights for it."""
    settings = TrainingSettings(model=model, preset=preset, qubits=2, rounds=3, local_steps=2)
    trained = coordinate(client(), settings).model
    return RunConfig(settings, trained.card.plan), trained.weights


def train(bank, *rounds):
    run_config, weights = agreed()
    return [bank.train(run_config, number, weights).weights for number in rounds]


def finish(bank):
    run_config, weights = agreed()
    bank.total(run_config, Scores(part="test", bins=2), weights)
    return bank.status().device_jobs


def sent_angles(platform):
    return [job.pubs[0].parameter_values.as_array() for job in platform.jobs.values()]


def test_shot_noise_belongs_to_the_client_and_the_round_and_survives_a_restart():
    run_config, weights = agreed()
    one, restarted, other = (client(name=name, shots=20) for name in "aab")
    one.total(run_config, Scores(part="validation", bins=64), weights)
    np.testing.assert_array_equal(train(one, 2), train(restarted, 2))
    assert not np.array_equal(*(train(client(shots=20, shot_seed=seed), 2) for seed in (0, 1)))
    train(one, 3)
    histograms = [
        bank.total(run_config, Scores(part="test", bins=64), weights)
        for bank in (one, restarted, other)
    ]
    np.testing.assert_array_equal(histograms[0], histograms[1])
    assert (histograms[0] != histograms[2]).any()


def test_the_role_trains_as_any_client_and_reports_the_devices_gap(platform, tmp_path):
    bank = client(tmp_path, ibm_device="least-busy", ibm_rows=32)
    np.testing.assert_array_equal(train(bank, 1, 2, 3), train(client(), 1, 2, 3))
    jobs = finish(bank)
    assert [(j.round, j.state, j.device, j.simulated) for j in jobs] == [
        (number, "done", DEVICE, False) for number in (1, 2, 3)
    ]
    # This device has no noise, so shots explain the whole gap.
    assert np.mean([j.mean_gap / j.shot_gap for j in jobs]) == pytest.approx(1, abs=0.3)
    assert all(job.cost.executions == 32 * 1024 for job in jobs)


def test_a_fake_device_is_further_off_than_shots_explain_and_says_that_it_is_fake():
    bank = client(ibm_device="FakeManila", ibm_round=(2,), ibm_shots=30_000)
    train(bank, 1, 2, 3)
    (job,) = finish(bank)
    assert (job.round, job.simulated) == (2, True)
    assert job.mean_gap > 2 * job.shot_gap
    assert "FakeManila (simulated)" in bank.status().backend


@pytest.mark.parametrize("real_rows", [False, True])
def test_what_is_sent_depends_on_the_banks_rows_only_if_it_says_so(platform, tmp_path, real_rows):
    for shard in (0, 1):
        folder = tmp_path / str(shard)
        bank = client(folder, shard=shard, ibm_device=DEVICE, ibm_real_rows=real_rows)
        train(bank, 1)
        assert finish(bank)[0].real_rows == real_rows
    assert np.array_equal(*sent_angles(platform)) != real_rows


def test_a_service_that_hangs_holds_up_no_round_and_no_report(platform, tmp_path):
    bank = client(tmp_path, ibm_device=DEVICE, ibm_wait=0.1, **SPSA)
    agreed()
    platform.answering.clear()
    start = time.monotonic()
    train(bank, 1, 2, 3)
    assert {job.state for job in finish(bank)} == {"waiting"}
    assert time.monotonic() - start < 10  # the stand-in hangs for 20 s


def test_a_restarted_client_reports_earlier_jobs_and_sends_none_twice(platform, tmp_path):
    platform.new_jobs_are = "Queued"
    before = client(tmp_path, ibm_device=DEVICE)
    train(before, 1, 2)
    until(lambda: [job.state for job in before.status().device_jobs] == ["queued"] * 2)
    after = client(tmp_path, ibm_device=DEVICE)
    train(after, 2, 3)
    until(lambda: len(platform.jobs) == 3)
    platform.set_all("Completed")
    assert [(job.round, job.state) for job in finish(after)] == [(n, "done") for n in (1, 2, 3)]
    assert len(platform.jobs) == 3


def test_failures_and_a_spent_budget_are_reported_and_training_goes_on(platform, tmp_path, caplog):
    platform.new_jobs_are = "Failed"
    bank = client(tmp_path, ibm_device=DEVICE, ibm_max_jobs=2)
    train(bank, 1, 2, 3)
    assert [job.state for job in finish(bank)] == ["failed", "failed", "over budget"]
    assert "calibration drifted" in caplog.text
    assert "drifted" not in bank.status().model_dump_json()
    assert TOKEN not in caplog.text
    shard = shards()[0]
    with pytest.raises(InputError, match="0 of 2 jobs"):
        make_participant(
            "bank", shard.rows, shard.test, bank.backend.choice, tmp_path, new_run=True
        )


def test_an_spsa_step_is_applied_in_one_round_and_again_if_that_is_repeated(platform, tmp_path):
    choice = {"ibm_device": DEVICE, "ibm_round": (1,), "ibm_spsa_wait": 20, **SPSA}
    bank = client(tmp_path, **choice)
    stepped, plain = train(bank, 1, 2), train(client(), 1, 2)
    change = abs(stepped[0] - plain[0])
    assert change.min() == pytest.approx(change.max()) and change.min() > 0
    np.testing.assert_array_equal(stepped[1], plain[1])
    assert [(job.purpose, job.applied_in_round) for job in finish(bank)] == [
        ("check", None),
        ("spsa", 1),
    ]
    np.testing.assert_array_equal(train(client(tmp_path, **choice), 1)[0], stepped[0])
    assert len(platform.jobs) == 2


def test_a_late_spsa_step_is_applied_when_it_has_come(platform, tmp_path):
    platform.new_jobs_are = "Queued"
    bank = client(tmp_path, ibm_device=DEVICE, ibm_round=(1,), **SPSA)
    train(bank, 1, 2)
    until(lambda: len(platform.jobs) == 2)
    platform.set_all("Completed")
    until(lambda: bank.status().device_jobs[1].state == "done")
    train(bank, 3)
    assert finish(bank)[1].applied_in_round == 3


@pytest.mark.parametrize(
    ("model", "preset"), [("qfnn", "paper"), ("qfnn", "default"), ("qae", "default")]
)
def test_spsa_steps_point_down_the_gradient_on_average(model, preset):
    run_config, weights = agreed(model, preset)
    work, rng = client().work(run_config), np.random.default_rng(0)
    rows, labels = work.inputs("train")[:2], np.array([0, 0])
    device_work = DeviceWork(run_config.plan, BackendChoice(ibm_device=DEVICE, **SPSA))
    exact, steps = make_backend().compile(device_work.circuit), []
    for _ in range(800):
        request = device_work.spsa(weights, rows, labels, rng)
        values = [[exact.run(angles, request.inputs).tolist() for angles in request.weights]]
        job = JobEntry(key="", device="", state="done", values=values, notes=request.notes)
        steps.append(spsa_step(job))
    batch = weights, rows, labels, np.full(2, 0.5), rng
    gradient = np.mean([work.network.loss_and_gradient(*batch)[1] for _ in range(200)], axis=0)
    mean, gradient = np.mean(steps, axis=0), work.network.blocks.split(gradient)["circuit"]
    assert -mean @ gradient > 0.9 * np.linalg.norm(mean) * np.linalg.norm(gradient)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"backend": "ibm"}, "only scores"),
        ({"ibm_device": "FakeNowhere"}, "unknown fake device"),
        ({"ibm_device": "FakeArmonk"}, "needs 2 qubits, and the device has 1"),
        ({"ibm_device": DEVICE, "ibm_spsa": True}, "needs ibm_real_rows"),
        ({"ibm_device": DEVICE, "ibm_max_shots": 100}, "does not cover one job of 8,192"),
        ({"ibm_rows": 4}, "ibm_rows needs ibm_device"),
    ],
)
def test_a_role_that_cannot_work_is_refused(platform, tmp_path, choice, cause):
    shard = shards()[0]
    with pytest.raises(InputError, match=cause):
        train(
            make_participant("bank", shard.rows, shard.test, BackendChoice.parse(choice), tmp_path),
            1,
        )
    assert not platform.jobs
