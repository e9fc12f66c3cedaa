"""Running a study by its name."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from qfraud.data import names
from qfraud_lab.sample import SAMPLE_PATH
from qfraud_lab.settings import SimulationSettings
from qfraud_lab.studies import all_studies, resolve
from qfraud_lab.studies.findings import FORMAT_VERSION, Findings
from qfraud_lab.studies.options import StudyOptions
from qfraud_lab.studies.study import Study
from qfraud_lab.synthetic_graph import NOTICE, write_synthetic_graph

_SAMPLE = (
    "The embedded sample of card transactions, from Worldline and ULB's Machine Learning Group"
)


def study_files(name: str, folder: Path) -> dict[str, Path]:
    return {"table": folder / f"{name}.csv", "page": folder / f"{name}.html"}


def run_study(
    name: str,
    paths: Sequence[Path],
    settings: SimulationSettings,
    options: StudyOptions,
    folder: Path,
) -> tuple[Findings, dict[str, Any]]:
    """Write NAME.csv and NAME.html in `folder`. With no `paths`, the data is the embedded one."""
    function, start = resolve(all_studies()[name].function), time.process_time()
    data = ", ".join(path.name for path in paths)
    # The matrices are small, and on one thread the models' CPU times compare.
    with TemporaryDirectory() as scratch, threadpool_limits(1), _columns_noted_once():
        if not paths and settings.reads_graph:
            transfers, accounts = write_synthetic_graph(Path(scratch))
            settings = settings.changed(accounts=str(accounts))
            paths, data = [transfers], NOTICE
        elif not paths:
            paths, data = [SAMPLE_PATH], _SAMPLE
        study = Study(paths, settings, options)
        findings: Findings = function(study)
    findings = replace(findings, method=[*findings.method, " ".join(study.notes)])
    spread = f"Means over {options.seeds} seeds, with 95% intervals"
    lead = f"{data}. {spread if options.seeds > 1 else 'One seed, so there are no intervals'}."
    files = study_files(name, folder)
    folder.mkdir(parents=True, exist_ok=True)
    findings.write_table(files["table"])
    findings.write_page(files["page"], lead)
    return findings, {
        "format_version": FORMAT_VERSION,
        "study": name,
        "data": lead,
        "settings": settings.model_dump(mode="json", exclude_unset=True, exclude={"accounts"}),
        "options": options.model_dump(exclude_none=True),
        "cpu_seconds": time.process_time() - start,
        "files": {kind: str(path) for kind, path in files.items()},
        **findings.record(),
    }


@contextmanager
def _columns_noted_once() -> Iterator[None]:
    """Every run of a study leaves out the same columns."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    names.log.addFilter(is_new)
    try:
        yield
    finally:
        names.log.removeFilter(is_new)
