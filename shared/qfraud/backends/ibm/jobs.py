"""Sending and polling jobs. Each change is recorded before any step that could cost money."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from uuid import uuid4

import numpy as np

from qfraud.backends.choice import BackendChoice
from qfraud.backends.ibm.devices import Device
from qfraud.backends.ibm.ledger import JobEntry, JobLedger, spent
from qfraud.backends.ibm.request import JobRequest, read_values
from qfraud.backends.ibm.status import JobState

# How long a job whose reply was lost has to show up under its tag, before it counts as not sent.
ARRIVAL_SECONDS = 60.0
_RESULT_SECONDS = 60.0
_STATES: dict[str, JobState] = {"RUNNING": "running", "ERROR": "failed", "CANCELLED": "cancelled"}


@dataclass(frozen=True)
class Jobs:
    """One device's jobs. `send` and `advance` need the ledger's lock, and raise network errors."""

    device: Device
    ledger: JobLedger
    choice: BackendChoice

    def overspending(self, executions: Collection[int]) -> str | None:
        """Why the budget does not cover jobs of these sizes, or None if it does."""
        jobs, shots = spent(self.ledger.read())
        max_jobs, max_shots = self.choice.ibm_max_jobs, self.choice.ibm_max_shots
        jobs, shots = max(max_jobs - jobs, 0), max(max_shots - shots, 0)
        if len(executions) <= jobs and sum(executions) <= shots:
            return None
        return (
            f"the budget has {jobs} of {max_jobs} jobs and {shots:,} of {max_shots:,} shots left, "
            f"and this needs {sum(executions):,} shots in {len(executions)} job(s); send fewer "
            "rows or shots, or raise --ibm-max-jobs and --ibm-max-shots"
        )

    def send(self, request: JobRequest, tag: str = "") -> JobEntry:
        """Send and record a job. One that is refused gets no tag, and is not recorded."""
        entry = JobEntry(
            key=request.key, device=self.device.name, state="dry run", notes=request.notes
        )
        if not self.choice.ibm_dry_run and (problem := self.overspending([request.executions])):
            return entry.changed(state="over budget", problem=problem)
        pubs, cost = request.build(self.device.target)
        entry = entry.changed(cost=cost)
        if self.choice.ibm_dry_run:
            return entry
        if not self.device.has_quota():
            return entry.changed(state="out of quota", problem="the IBM plan has no time left")
        entry = entry.changed(
            state="sending",
            tag=tag or f"qfraud-{uuid4().hex}",
            sent_at=time.time(),
            outcome_values=request.circuit.outcome_values().tolist(),
        )
        self.ledger.record(entry)
        job_id = self.device.send(pubs, entry.tag, request.key)
        return self.ledger.record(entry.changed(state="queued", job_id=job_id))

    def advance(self, entry: JobEntry) -> JobEntry:
        later = self._look_for(entry) if entry.job_id is None else self._poll(entry, entry.job_id)
        return entry if later == entry else self.ledger.record(later)

    def _look_for(self, entry: JobEntry) -> JobEntry:
        if job_id := self.device.find(entry.tag):
            return entry.changed(state="queued", job_id=job_id)
        if self.device.simulated or time.time() - entry.sent_at >= ARRIVAL_SECONDS:
            return entry.changed(state="unsent", problem="the job did not reach the service")
        return entry

    def _poll(self, entry: JobEntry, job_id: str) -> JobEntry:
        job = self.device.job(job_id)
        if job is None and self.device.simulated:
            return entry.changed(state="unsent", job_id=None, problem="its process ended")
        if job is None:
            return entry.changed(state="lost", problem="the service does not know the job")
        status = job.status()
        status = getattr(status, "name", status)  # a local job gives an enum, a remote one text
        if status != "DONE":
            problem = self.device.explain(job.error_message()) if status == "ERROR" else ""
            return entry.changed(state=_STATES.get(status, "queued"), problem=problem)
        # The service deletes a private job's result once it is read.
        result = job.result() if self.device.simulated else job.result(timeout=_RESULT_SECONDS)
        if result is None:
            return entry.changed(state="lost", problem="its result was already read")
        values = read_values(result, np.array(entry.outcome_values))
        return entry.changed(state="done", values=values.tolist(), outcome_values=[])
