"""The folder that a run leaves behind."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qfraud.core.errors import InputError
from qfraud.core.files import write_atomically
from qfraud.federation.messages import ClientStatus
from qfraud.federation.progress import Outcome
from qfraud.metrics.chance import verdict
from qfraud.model_api.model_file import MODEL_FILE_NAME, read_model
from qfraud.privacy.settings import PrivacySettings
from qfraud.privacy.statement import privacy_in_force
from qfraud.report.page import report_page
from qfraud.report.results import SUMMARY_FORMAT_VERSION, Results

SUMMARY_FILE_NAME, REPORT_FILE_NAME = "summary.json", "report.html"
# These are written while a run goes on.
LIVE_FILE_NAME, LOG_FILE_NAME, PLAN_FILE_NAME = "live.json", "log.jsonl", "plan.json"
RECORD_FILE_NAMES = {LIVE_FILE_NAME, LOG_FILE_NAME, PLAN_FILE_NAME}


def epsilon_spent(clients: Sequence[ClientStatus]) -> float | None:
    spent = (client.epsilon_spent for client in clients if client.epsilon_spent is not None)
    return max(spent, default=None)


def summarise(
    outcome: Outcome,
    test_rows: str,
    warnings: Sequence[str],
    clients: int | None = None,
    *,
    exact: bool = False,
) -> dict[str, Any]:
    """The test metrics and the facts of the run. `test_rows` says in words which they were.

    `clients` is the number that the run was set up for, if some may have dropped out. The
    counts are `exact` only if whoever owns all the rows has worked them out.
    """
    card, spent = outcome.model.card, epsilon_spent(outcome.clients)
    settings = PrivacySettings.parse({n: card.settings[n] for n in PrivacySettings.model_fields})
    is_refitted = outcome.model.before_refit is not None
    resampled = not (exact or settings.epsilon)
    return outcome.test.metrics(card.threshold) | {
        **verdict(outcome.better_than_chance),
        "test_rows": f"a secret resample of {test_rows}" if resampled else test_rows,
        "resampled": resampled,
        "model": card.plan.model,
        "preset": card.plan.preset,
        "clients": len(outcome.clients),
        "rounds": len(outcome.history),
        "best_round": card.best_round,
        "refit_rounds": card.plan.hyperparameters.refit_rounds if is_refitted else 0,
        "tested_before_refit": outcome.tested_before_refit,
        "privacy": privacy_in_force(
            settings, card.settings.get("shared", ()), clients or len(outcome.clients), spent
        ),
        "epsilon_spent": spent,
        "giveaway_columns": list(outcome.leaks),
        "warnings": list(warnings),
        "backends": {client.name: client.backend for client in outcome.clients},
        "device_jobs": [
            {"client": client.name, **job.model_dump()}
            for client in outcome.clients
            for job in client.device_jobs
        ],
    }


def check_run_folder(folder: Path, overwrite: bool) -> None:
    """Refuse before the work what would fail, or lose something, after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot make the run folder {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot make the run folder {folder}: {nearest} is not writable")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if LIVE_FILE_NAME in names:  # a simulation that broke off has left nothing to lose
        names -= RECORD_FILE_NAMES
    if names and not overwrite:
        raise InputError(f"{folder} already exists; choose another --out, or add --overwrite")


def write_run_folder(folder: Path, outcome: Outcome, summary: dict[str, Any]) -> None:
    """Only these three files are written; anything else in the folder stays."""
    results = Results.of(outcome, summary)
    folder.mkdir(parents=True, exist_ok=True)
    # The model goes first: no fault in drawing the report may cost it.
    outcome.model.save(folder / MODEL_FILE_NAME)
    write_atomically(folder / SUMMARY_FILE_NAME, json.dumps(results.record(), indent=1).encode())
    write_atomically(folder / REPORT_FILE_NAME, report_page(results))


def read_results(folder: Path) -> Results:
    path = folder / SUMMARY_FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} holds no finished run: it has no {SUMMARY_FILE_NAME}")
    card = read_model(folder / MODEL_FILE_NAME).card
    try:
        record = json.loads(path.read_bytes())
        version, results = record["format_version"], None
        if version == SUMMARY_FORMAT_VERSION:
            results = Results.from_record(card, record)
    except (ValueError, KeyError, TypeError, IndexError):
        raise InputError(f"{path} is damaged, or is not a run's summary") from None
    if results is None:
        raise InputError(
            f"{path} has format {version}, and this qfraud reads format {SUMMARY_FORMAT_VERSION}"
        )
    if any(record[key] != getattr(card, key) for key in ("threshold", "best_round")):
        raise InputError(f"{path} is not of the same run as the model beside it")
    return results
