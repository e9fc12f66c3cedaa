"""Jobs on a device: the real client library, over a stand-in for the service."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from qiskit_ibm_runtime.accounts import InvalidAccountError, management

from qfraud.backends import BackendChoice
from qfraud.backends.encoding import Encoding
from qfraud.backends.ibm import devices, queue
from qfraud.backends.ibm.ledger import JobLedger
from qfraud.backends.ibm.queue import JobQueue
from qfraud.backends.ibm.request import JobRequest
from qfraud.circuits import qae_swap_test_circuit, qfnn_circuit
from qfraud.circuits.loading import loading_angles, with_loading_gates
from qfraud.core.errors import InputError, QFraudError
from tests.support.ibm_stand_in import DEVICE, TOKEN, until
from tests.support.ibm_stand_in import platform as platform
from tests.support.random_circuits import circuits, random_arguments
from tests.support.simulators import program

SMALL = qfnn_circuit(2)


def request(seed=0):
    weights, inputs, _ = random_arguments(SMALL, 2, seed)
    return JobRequest(SMALL, weights[None], inputs, shots=100)


def new_queue(folder, **choice):
    return JobQueue(BackendChoice(**{"ibm_device": DEVICE} | choice), folder)


def finish(jobs, job, **options):
    jobs.submit(job, **options)
    assert jobs.wait([job.key], 20)
    return jobs.entry(job.key)


def send_and_die(folder, monkeypatch, job):
    """A queue whose thread stops after one pass, as if its process had been killed."""
    with monkeypatch.context() as patch:
        patch.setattr(queue, "_FOLLOW_SECONDS", -1)
        jobs = new_queue(folder)
        jobs.submit(job)
        until(lambda: not jobs._working)


def on_device(circuit, folder, **choice):
    fixed = {"backend": "ibm", "ibm_real_rows": True, "ibm_ledger": str(folder)}
    return program(circuit, **fixed | choice)


@settings(max_examples=25)
@given(circuit=circuits().filter(lambda circuit: circuit.amplitude_wires))
def test_loading_gates_prepare_the_amplitudes(circuit):
    weights, inputs, _ = random_arguments(circuit, 3)
    inputs[0, 1:] = 0
    loaded = np.hstack([inputs, loading_angles(Encoding(circuit).states(inputs).T)])
    values = program(with_loading_gates(circuit)).run(weights, loaded)
    np.testing.assert_allclose(values, program(circuit).run(weights, inputs), atol=1e-10)


@pytest.mark.parametrize(
    ("circuit", "choice"),
    [
        (qfnn_circuit(), {"decoupling": True}),
        (qae_swap_test_circuit(), {}),
        (SMALL, {"zne": True, "prune": 1e-3}),
    ],
    ids=["qfnn", "qae", "mitigated"],
)
def test_a_noiseless_device_agrees_with_exact(platform, tmp_path, circuit, choice):
    # The library refuses a circuit that is not in the device's gates, and both need routing.
    weights, inputs, _ = random_arguments(circuit, 3)
    values = on_device(circuit, tmp_path, shots=20_000, **choice).run(weights, inputs)
    np.testing.assert_allclose(values, program(circuit).run(weights, inputs), atol=0.04)
    assert len(platform.jobs) == (3 if "zne" in choice else 1)
    assert all(job.private and len(job.tags) == 1 for job in platform.jobs.values())


def test_a_restart_picks_up_a_queued_job_and_keeps_its_result(platform, tmp_path, monkeypatch):
    platform.new_jobs_are = "Queued"
    send_and_die(tmp_path, monkeypatch, request())
    assert [(e.state, e.job_id) for e in JobLedger(tmp_path, False).read()] == [("queued", "job-0")]
    platform.set_all("Completed")
    first, second = (finish(new_queue(tmp_path, ibm_max_jobs=1), request()) for _ in range(2))
    assert first.state == "done"
    assert second.values == first.values
    assert len(platform.jobs) == 1


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("lost", ["replies_to_lose", "requests_to_lose"])
def test_a_connection_dropped_while_sending_costs_one_job(
    platform, tmp_path, monkeypatch, lost, restart
):
    setattr(platform, lost, 1)
    if restart:
        send_and_die(tmp_path, monkeypatch, request())
        assert JobLedger(tmp_path, False).read()[0].state == "sending"
    assert finish(new_queue(tmp_path, ibm_max_jobs=1), request()).state == "done"
    assert len(platform.jobs) == len(JobLedger(tmp_path, False).read()) == 1


def test_a_job_that_never_arrives_is_given_up_and_costs_nothing(platform, tmp_path):
    platform.requests_to_lose = 3
    jobs = new_queue(tmp_path, ibm_max_jobs=1)
    assert finish(jobs, request()).state == "unsent"
    assert finish(jobs, request(1)).state == "done"


def test_an_outage_only_delays_a_job_and_shows_no_token(platform, tmp_path, caplog):
    jobs, platform.offline = new_queue(tmp_path), True
    assert not jobs.connect()
    jobs.submit(request())
    assert not jobs.wait([request().key], 0.1)
    platform.offline = False
    assert finish(jobs, request()).state == "done"
    assert "Bearer [token]" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(("status", "state"), [("Failed", "failed"), ("Cancelled", "cancelled")])
def test_a_job_without_a_result_counts_and_is_repeated_only_on_request(
    platform, tmp_path, status, state
):
    platform.new_jobs_are = status
    assert finish(new_queue(tmp_path), request()).state == state
    platform.new_jobs_are = "Completed"
    assert finish(new_queue(tmp_path), request()).state == state
    assert finish(new_queue(tmp_path, ibm_max_jobs=1), request(), retry=True).state == "over budget"
    assert finish(new_queue(tmp_path), request(), retry=True).state == "done"
    assert len(platform.jobs) == 2
    assert TOKEN not in (tmp_path / "ibm-jobs.json").read_text()


@pytest.mark.parametrize("cause", ["already read", "does not know"])
def test_a_result_that_is_gone_is_lost_and_not_bought_again(platform, tmp_path, monkeypatch, cause):
    send_and_die(tmp_path, monkeypatch, request())
    platform.jobs["job-0"].read = True
    if cause == "does not know":
        platform.jobs["forgotten"] = platform.jobs.pop("job-0")
    entry = finish(new_queue(tmp_path), request())
    assert (entry.state, len(platform.jobs)) == ("lost", 1)
    assert cause in entry.problem


def test_nothing_is_sent_without_quota_or_in_a_dry_run(platform, tmp_path):
    dry = finish(new_queue(tmp_path, ibm_dry_run=True), request())
    assert (dry.state, dry.cost.executions) == ("dry run", 200)
    platform.quota_left = False
    assert finish(new_queue(tmp_path), request()).state == "out of quota"
    assert not platform.jobs
    assert not JobLedger(tmp_path, False).read()


def test_queues_that_share_a_ledger_share_its_budget(platform, tmp_path):
    queues = [new_queue(tmp_path, ibm_rows=2, ibm_shots=100, ibm_max_shots=450) for _ in range(4)]
    for seed, jobs in enumerate(queues):
        jobs.submit(request(seed))
    states = [finish(jobs, request(seed)).state for seed, jobs in enumerate(queues)]
    assert sorted(states) == ["done", "done", "over budget", "over budget"]
    assert len(platform.jobs) == 2


def test_scoring_stops_waiting_and_picks_its_job_up_later(platform, tmp_path):
    weights, inputs, _ = random_arguments(SMALL, 2)
    platform.new_jobs_are = "Queued"
    with pytest.raises(QFraudError, match="run the same command again"):
        on_device(SMALL, tmp_path, ibm_wait=0.05).run(weights, inputs)
    until(lambda: platform.jobs)
    platform.set_all("Completed")
    assert on_device(SMALL, tmp_path, ibm_max_jobs=1).run(weights, inputs).shape == (2, 2)
    assert len(platform.jobs) == 1


@pytest.mark.parametrize(
    ("circuit", "choice", "cause"),
    [
        (SMALL, {"ibm_max_shots": 2000}, "2,000 of 2,000 shots left, and this needs 2,048 shots"),
        (SMALL, {"ibm_max_jobs": 0}, "0 of 0 jobs"),
        (SMALL, {"ibm_real_rows": False}, "--ibm-real-rows"),
        (SMALL, {"ibm_device": "ibm_torino"}, f"no IBM device ibm_torino .* has {DEVICE}"),
        (SMALL, {"ibm_device": "fez"}, "a name like ibm_fez"),
        (qfnn_circuit(8), {}, "needs 8 qubits, and the device has 7"),
    ],
)
def test_bad_input_sends_no_job(platform, tmp_path, circuit, choice, cause):
    with pytest.raises(InputError, match=cause):
        on_device(circuit, tmp_path, **choice).run(*random_arguments(circuit, 2)[:2])
    assert not platform.jobs


def test_a_real_device_without_a_token_is_an_error(platform, tmp_path, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(tmp_path / "none"))
    with pytest.raises(InputError, match="ibm_fez needs an IBM Quantum token"):
        new_queue(tmp_path, ibm_device="ibm_fez")


@pytest.mark.parametrize("failure", [ConnectionError, ValueError])
def test_a_refused_token_is_told_from_a_network_that_is_down(
    platform, tmp_path, monkeypatch, failure
):
    def sign_in(channel):
        try:
            raise failure
        except Exception:  # as the library does
            raise InvalidAccountError(f"check {TOKEN}")  # noqa: B904

    monkeypatch.setattr(devices, "QiskitRuntimeService", sign_in)
    if failure is ValueError:
        with pytest.raises(InputError, match=r"cannot sign in .*check \[token\]"):
            new_queue(tmp_path).connect()
    else:
        assert not new_queue(tmp_path).connect()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "is damaged"), ("[]", "is damaged"), (json.dumps({"format_version": 2}), "upgrade")],
)
def test_an_unreadable_ledger_is_not_taken_for_an_empty_one(platform, tmp_path, text, cause):
    (tmp_path / "ibm-jobs.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        new_queue(tmp_path)


def test_fake_jobs_have_their_own_shot_noise_and_repeat():
    weights, inputs, _ = random_arguments(SMALL, 1)
    first, again, other = (
        program(SMALL, backend="ibm", ibm_device="FakeManila", shot_seed=seed).run(
            weights, inputs.repeat(6, axis=0)
        )
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.7
    assert len(np.unique(first, axis=0)) == 6
