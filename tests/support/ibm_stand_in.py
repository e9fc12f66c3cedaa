"""IBM Quantum Platform, replaced below qiskit-ibm-runtime's own service, backend and job classes.

The library's code checks and sends each job and reads each answer. Only its HTTP client is ours.
"""

import json
import threading
import time
from dataclasses import dataclass

import pytest
from qiskit_aer.primitives import SamplerV2 as NoiselessSampler
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, RuntimeEncoder
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeNairobiV2

from qfraud.backends.ibm import devices, jobs, queue

TOKEN = "s3cret-token-for-the-stand-in"
DEVICE = "ibm_stand_in"


@dataclass
class StoredJob:
    pubs: list
    tags: list
    private: bool
    status: str
    read: bool = False


class Platform:
    """The library's `RuntimeClient`. Its device has seven qubits and no noise."""

    _instance = "crn:stand-in"

    def __init__(self):
        self.jobs = {}
        self.new_jobs_are = "Completed"
        self.quota_left = True
        self.offline = False
        self.requests_to_lose = self.replies_to_lose = 0
        self.answering = threading.Event()  # cleared, every call hangs
        self.answering.set()
        self.fake = FakeNairobiV2()

    def set_all(self, status):
        self.new_jobs_are = status
        for job in list(self.jobs.values()):
            job.status = status

    def reach(self):
        self.answering.wait(20)
        if self.offline:
            raise RequestsApiError(f"connection dropped; headers: Bearer {TOKEN}")

    def cloud_usage(self):
        self.reach()
        used = 0 if self.quota_left else 600
        limit = {"usage_limit_seconds": 600, "usage_limit_reached": not self.quota_left}
        return limit | {"usage_consumed_seconds": used}

    def backend_status(self, name):
        state = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return state | {"backend_name": name, "backend_version": "1.0.0"}

    def backend_properties(self, name, **_):
        self.reach()
        return self.fake.properties().to_dict()

    def program_run(self, params, job_tags, private, backend_name, **_):
        self.reach()
        json.dumps(params, cls=RuntimeEncoder)  # it has to fit in a request
        if self.requests_to_lose:
            self.requests_to_lose -= 1
            raise RequestsApiError("connection reset before the request arrived")
        job_id = f"job-{len(self.jobs)}"
        self.jobs[job_id] = StoredJob(params["pubs"], job_tags, private, self.new_jobs_are)
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            raise RequestsApiError("connection reset before the reply arrived")
        return {"id": job_id, "backend": backend_name}

    def job_get(self, job_id, **_):
        self.reach()
        if job_id not in self.jobs:
            raise RequestsApiError("not found", 404)
        state = {"status": self.jobs[job_id].status, "reason": f"calibration drifted ({TOKEN})"}
        return {"id": job_id, "program": {"id": "sampler"}, "state": state}

    def jobs_get(self, job_tags, **_):
        self.reach()
        found = [self.job_get(key) for key, job in self.jobs.items() if job.tags == job_tags]
        return {"jobs": found, "count": len(found)}

    def job_results(self, job_id):
        self.reach()
        job = self.jobs[job_id]
        if job.status != "Completed" or (job.private and job.read):
            return ""
        job.read = True
        return json.dumps(NoiselessSampler(seed=1).run(job.pubs).result(), cls=RuntimeEncoder)


@pytest.fixture
def platform(monkeypatch):
    """In the test, a real device's name leads to the returned platform, and never to IBM."""
    platform = Platform()

    class Service(QiskitRuntimeService):
        def __init__(self, channel):
            platform.reach()
            self._channel, self._active_api_client, self._api_clients = channel, platform, {}

        def backends(self, name=None, **_):
            configuration = platform.fake.configuration()
            configuration.backend_name = DEVICE
            return [IBMBackend(configuration, self, platform)] if name in (None, DEVICE) else []

        def least_busy(self):
            return self.backends()[0]

    monkeypatch.setenv("QISKIT_IBM_TOKEN", TOKEN)
    monkeypatch.setattr(devices, "QiskitRuntimeService", Service)
    monkeypatch.setattr(devices.Device, "poll_seconds", 0.01)
    monkeypatch.setattr(jobs, "ARRIVAL_SECONDS", 0.05)
    yield platform
    # No thread of the test may outlive the stand-in, and then find the real service.
    monkeypatch.setattr(queue.JobQueue, "_unfinished", lambda self: [])
    platform.answering.set()
    for thread in threading.enumerate():
        if thread.name == "ibm-jobs":
            thread.join(20)


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
