"""The IBM role: a client trains on a simulator, and runs samples of its circuit on a device."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

from qfraud.backends.ibm.ledger import OPEN, JobEntry
from qfraud.backends.ibm.queue import JobQueue
from qfraud.backends.ibm.request import JobRequest
from qfraud.backends.ibm.status import DeviceJob
from qfraud.backends.ibm.transpiling import check_fits
from qfraud.backends.program import Backend
from qfraud.core.arrays import Floats
from qfraud.core.errors import InputError
from qfraud.core.seeds import stream
from qfraud.data.rows import Rows
from qfraud.federation.messages import ClientStatus, RunConfig, Update
from qfraud.model_api.spec import model_spec
from qfraud.statistics.queries import Query, Scores
from qfraud_client.audit import note_sending
from qfraud_client.device_work import DeviceWork, gaps, spsa_step
from qfraud_client.seeded import SeededParticipant

log = logging.getLogger(__name__)


class IbmParticipant(SeededParticipant):
    """Rounds hand jobs to a queue and go on. Results are taken up whenever they have come."""

    def __init__(
        self, name: str, rows: Rows, test: Rows, backend: Backend, state_folder: Path | None
    ) -> None:
        super().__init__(name, rows, test, backend)
        self._choice, self._folder = backend.choice, state_folder
        self._queue = JobQueue(self._choice, state_folder)
        if not self._queue.connect():
            log.warning("%s trains without its device until IBM Quantum answers", name)
        self._run_config: RunConfig | None = None
        self._keys: dict[tuple[int, str], str] = {}  # of this run's jobs, by round and purpose
        self._run_is_over = False

    def require_budget(self) -> None:
        choice = self._choice
        check = choice.ibm_rows * choice.ibm_shots * len(choice.noise_scales)
        still_open = any(entry.state in OPEN for entry in self._queue.ledger.read())
        problem = self._queue.jobs.overspending([check])
        if problem and not (still_open or choice.ibm_dry_run):
            raise InputError(problem)

    def train(self, run_config: RunConfig, round_number: int, weights: Floats) -> Update:
        self._join(run_config)
        work = self.work(run_config)
        # What the ledger has for later rounds is of an earlier run.
        self._keys = {job: key for job, key in self._keys.items() if job[0] < round_number}
        last = work.plan.hyperparameters.rounds
        self._run_is_over = round_number > last  # the next status is asked for after the refit
        if round_number in (self._choice.ibm_round or (1, (last + 1) // 2, last)):
            self._send(run_config, round_number, work.checked(weights))
        update = super().train(run_config, round_number, weights)

        if own_step := self._keys.get((round_number, "spsa")):
            self._queue.wait([own_step], self._choice.ibm_spsa_wait)
        trained = update.weights.copy()
        for job in self._entries():
            applied = job.notes.get("applied_in_round", round_number)
            if job.notes["purpose"] == "spsa" and job.state == "done" and applied == round_number:
                work.network.blocks.split(trained)["circuit"] += spsa_step(job)
                self._queue.annotate(job.key, applied_in_round=round_number)
        return replace(update, weights=trained)

    def total(self, run_config: RunConfig, query: Query, array: Floats | None = None) -> Floats:
        if isinstance(query, Scores):
            self._join(run_config)
            self._run_is_over |= query.part == "test"
        return super().total(run_config, query, array)

    def status(self) -> ClientStatus:
        if self._run_is_over and not self._queue.wait(self._keys.values(), 0):
            seconds, device = self._choice.ibm_wait, self._queue.device.name
            log.info("%s waits up to %g s for its jobs on %s", self.name, seconds, device)
            self._queue.wait(self._keys.values(), seconds)
        self._run_is_over = False
        jobs = tuple(map(self._report, self._entries()))
        return super().status().model_copy(update={"device_jobs": jobs})

    def _join(self, run_config: RunConfig) -> None:
        """At the start of a run, or after a restart within one, take up its jobs in the ledger."""
        if run_config == self._run_config or self._is_a_variant(run_config):
            return
        if run_config.settings.epsilon and self._choice.ibm_real_rows:
            raise InputError("ibm_real_rows does not go with epsilon: those rows get no noise")
        self._device_work = DeviceWork(self.work(run_config).plan, self._choice)
        if (target := self._queue.device.target) is not None:
            check_fits(self._device_work.circuit, target)
        facts = f"{self.name!r}, {self._choice.device!r}, {self._choice.shot_seed}"
        self._run = hashlib.sha256(f"({facts}, {run_config.fingerprint()})".encode()).hexdigest()
        self._run_config, self._keys = run_config, {}
        for entry in {entry.key: entry for entry in self._queue.ledger.read()}.values():
            if entry.notes.get("run") == self._run:
                self._keys[entry.notes["round"], entry.notes["purpose"]] = entry.key
                self._queue.follow(entry)

    def _is_a_variant(self, run_config: RunConfig) -> bool:
        """After its last round, a run may try other plans with the same weights."""
        if self._run_config is None or self._run_config.plan is None:
            return False
        settings, plan = self._run_config.settings, self._run_config.plan
        variants = model_spec(plan.model).variants(plan, settings)
        return run_config.settings == settings and run_config.plan in variants

    def _send(self, run_config: RunConfig, round_number: int, weights: Floats) -> None:
        """The weights are the server's, so that a probe carries nothing of this bank alone."""
        rng = stream(run_config.settings.seed, "device", self.name, round_number)
        rows = self.work(run_config).inputs("train")
        requests: list[JobRequest | None] = [self._device_work.check(weights, rows, rng)]
        if self._choice.ibm_spsa:
            labels = self.splits(run_config.settings)["train"].labels
            requests.append(self._device_work.spsa(weights, rows, labels, rng))
        for request in filter(None, requests):
            notes = request.notes | {"run": self._run, "round": round_number}
            request = replace(request, purpose=f"{self._run} {round_number}", notes=notes)
            self._keys[round_number, request.notes["purpose"]] = request.key
            if self._folder and not self._choice.ibm_dry_run:
                size, real = request.weights.nbytes + request.inputs.nbytes, notes["real_rows"]
                facts = {"to": self._queue.device.name, "from_rows": real, "round": round_number}
                self._folder.mkdir(parents=True, exist_ok=True)
                note_sending(self._folder, "device_job", size, **facts)
            self._queue.submit(request)

    def _entries(self) -> list[JobEntry]:
        return [self._queue.entry(key) for _, key in sorted(self._keys.items())]

    def _report(self, job: JobEntry) -> DeviceJob:
        """Without the text of any error, which is for the bank's own log."""
        notes = job.notes
        noted = "round", "purpose", "real_rows", "applied_in_round"
        facts = {name: notes.get(name) for name in noted}
        measured = gaps(job) if job.state == "done" and notes["purpose"] == "check" else {}
        where = {"device": job.device, "simulated": self._queue.device.simulated}
        return DeviceJob.model_validate(
            facts | measured | where | {"state": job.state, "cost": job.cost}
        )
