"""The `ibm` backend: every row runs on a device. It scores, and does not train."""

from collections.abc import Callable, Sequence

import numpy as np

from qfraud.backends.choice import CANNOT_TRAIN, MAX_JOB_EXECUTIONS, BackendChoice
from qfraud.backends.ibm.ledger import OPEN
from qfraud.backends.ibm.queue import JobQueue
from qfraud.backends.ibm.request import JobRequest
from qfraud.backends.ibm.status import JobCost
from qfraud.backends.ibm.transpiling import check_fits
from qfraud.backends.program import Backend, Differentiated, Program
from qfraud.circuits import Circuit
from qfraud.core.arrays import Floats, chunks
from qfraud.core.errors import InputError, QFraudError


class IbmBackend(Backend):
    """Sends the rows to `choice.device` as jobs, within the ledger's budget, and waits."""

    ideal = False

    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        self.queue = JobQueue(choice)
        self.device = self.queue.device
        if not (self.device.simulated or choice.ibm_real_rows or choice.ibm_dry_run):
            raise InputError(
                "scoring on a real device sends each row's features to IBM; "
                "allow that with --ibm-real-rows"
            )
        if not self.queue.connect():
            raise QFraudError(f"cannot reach IBM Quantum: {self.queue.trouble or 'no answer'}")
        self._rehearsed: list[JobRequest] | None = None

    def compile(self, circuit: Circuit) -> Program:
        return self.compile_folded(circuit, 1)

    def compile_folded(self, circuit: Circuit, scale: int) -> Program:
        check_fits(circuit, self.device.target)
        return _OnDevice(circuit, scale, self)

    def rehearse(self, work: Callable[[], object]) -> list[JobRequest]:
        """List the jobs that `work` would send. It runs with all values 0, and nothing is sent."""
        self._rehearsed = requests = list[JobRequest]()
        try:
            work()
        finally:
            self._rehearsed = None
        return list({request.key: request for request in requests}.values())

    def costs(self, requests: Sequence[JobRequest]) -> list[JobCost]:
        return [request.build(self.device.target)[1] for request in requests]

    def overspending(self, requests: Sequence[JobRequest]) -> str | None:
        """Why the budget does not cover these jobs, or None. Open and finished jobs are free."""
        paid = {entry.key for entry in self.queue.ledger.read() if entry.state in (*OPEN, "done")}
        return self.queue.jobs.overspending([r.executions for r in requests if r.key not in paid])

    def values(self, requests: Sequence[JobRequest]) -> list[Floats]:
        """Send the jobs, if the budget covers all of them, and wait for their values."""
        if self._rehearsed is not None:
            self._rehearsed += requests
            return [np.zeros((len(r.inputs), len(r.circuit.readouts))) for r in requests]
        if self.choice.ibm_dry_run:
            raise InputError("a dry run gives no values")
        if problem := self.overspending(requests):
            raise InputError(problem)
        for request in requests:
            self.queue.submit(request, retry=True)
        if not self.queue.wait([request.key for request in requests], self.choice.ibm_wait):
            trouble = f" (last error: {self.queue.trouble})" if self.queue.trouble else ""
            raise QFraudError(
                f"{self.device.name} has not finished after {self.choice.ibm_wait:g} s{trouble}; "
                "run the same command again to pick up its jobs, or raise --ibm-wait"
            )
        entries = [self.queue.entry(request.key) for request in requests]
        for entry in entries:
            if entry.values is None:
                kind = InputError if entry.state == "over budget" else QFraudError
                raise kind(f"a job ended as '{entry.state}'. {entry.problem}".strip())
        return [np.array(entry.values)[0, 0] for entry in entries]


class _OnDevice(Program):
    def __init__(self, circuit: Circuit, scale: int, backend: IbmBackend) -> None:
        super().__init__(circuit)
        self._scale, self._backend = scale, backend

    def _run(self, weights: Floats, inputs: Floats) -> Floats:
        choice = self._backend.choice
        shots = choice.shots or choice.ibm_shots
        rows, purpose = MAX_JOB_EXECUTIONS // shots, f"{choice.device} {choice.shot_seed}"
        settings = shots, (self._scale,), choice.decoupling, purpose
        batches = (inputs[chunk] for chunk in chunks(len(inputs), rows))
        requests = [JobRequest(self.circuit, weights[None], batch, *settings) for batch in batches]
        no_rows = np.empty((0, len(self.circuit.readouts)))
        return np.vstack([no_rows, *self._backend.values(requests)])

    def _differentiate(self, weights: Floats, inputs: Floats, wrt_inputs: bool) -> Differentiated:
        raise InputError(CANNOT_TRAIN)
