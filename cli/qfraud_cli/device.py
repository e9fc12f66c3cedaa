"""What `score` and `evaluate` share when the backend may be a device."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qfraud.backends import BackendChoice
from qfraud.core.errors import InputError
from qfraud.report.backends import JOB_COLUMNS, cost_cells, device_name
from qfraud_cli import arguments, console

if TYPE_CHECKING:
    from qfraud.backends.program import Backend
    from qfraud.inference.detector import Detector

_OF_TRAINING = {"ibm_round", "ibm_rows", "ibm_spsa", "ibm_spsa_wait", "subgraphs"}


def add_scoring_backend(parser: argparse.ArgumentParser) -> None:
    only = BackendChoice.model_fields.keys() - _OF_TRAINING
    arguments.add_settings(parser, "backend", BackendChoice, only=only)


def backend_facts(backend: "Backend") -> dict[str, Any]:
    """For --json."""
    device = getattr(backend.base, "device", None)
    where = {} if device is None else {"device": device.name, "simulated": device.simulated}
    return {"backend": str(backend.choice), **where}


def warn_of_other_noise(detector: "Detector") -> None:
    """Noise shifts all scores, while the threshold stays where training put it."""
    choice = detector.backend.choice
    if choice.device or choice.noise != detector.model.card.settings.get("noise"):
        console.log.warning("The threshold was chosen under other noise, so alerts may be off")


def send_jobs(backend: "Backend", work: Callable[[], object], as_json: bool) -> bool:
    """Run all the jobs that `work` needs, or none of them. False after a dry run."""
    if backend.choice.backend != "ibm":
        return True

    from qfraud.backends.ibm.backend import IbmBackend

    ibm = backend.base
    assert isinstance(ibm, IbmBackend)
    requests = ibm.rehearse(work)
    problem = ibm.overspending(requests)
    name = device_name(ibm.device.name, ibm.device.simulated)
    if not backend.choice.ibm_dry_run:
        if problem:
            raise InputError(problem)
        shots = sum(request.executions for request in requests)
        console.log.info(f"{shots:,} shots in {len(requests)} job(s) on {name}")
        ibm.values(requests)
        return True

    costs = [cost.model_dump() for cost in ibm.costs(requests)]
    if as_json:
        result = {"dry_run": True, "jobs": costs, "within_budget": problem is None}
        console.print_json(result | backend_facts(backend))
        return False
    print(f"Dry run for {name}: nothing was sent\n")
    rows = [[str(number), *cost_cells(cost)] for number, cost in enumerate(costs, 1)]
    console.print_table([["Job", *JOB_COLUMNS[6:9]], *rows])
    print(f"\nOver budget: {problem}" if problem else "\nThe budget covers this.")
    return False
