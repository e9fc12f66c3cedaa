"""The folder that a run leaves behind."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qfraud.errors import InputError
from qfraud.files import write_atomically
from qfraud.model_file import MODEL_FILE_NAME
from qfraud.report.page import report_page
from qfraud.training.coordinator import Outcome

SUMMARY_FORMAT_VERSION = 1


def summarise(outcome: Outcome, test_rows: str) -> dict[str, Any]:
    """The test figures and the facts of the run. `test_rows` says in words which they were."""
    card = outcome.model.card
    return outcome.test.figures(card.threshold) | {
        "test_rows": test_rows,
        "model": card.plan.model,
        "preset": card.plan.preset,
        "clients": len(outcome.clients),
        "rounds": len(outcome.history),
        "best_round": card.best_round,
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
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise InputError(f"{folder} already exists; choose another --out, or add --overwrite")


def write_run_folder(folder: Path, outcome: Outcome, summary: dict[str, Any]) -> None:
    """Only these three files are written; anything else in the folder stays."""
    history = [asdict(report) for report in outcome.history]
    record = {"format_version": SUMMARY_FORMAT_VERSION, **summary, "history": history}
    files = {
        MODEL_FILE_NAME: outcome.model.to_bytes(),
        "summary.json": json.dumps(record, indent=1).encode(),
        "report.html": report_page(outcome, summary).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
