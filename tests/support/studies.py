"""Ways to run a study on small data."""

from pathlib import Path
from tempfile import TemporaryDirectory

from qfraud_lab.settings import SimulationSettings
from qfraud_lab.studies import running
from qfraud_lab.studies.options import StudyOptions, study_settings
from qfraud_lab.studies.study import Study


def study_of(data, settings=None, **options):
    settings = SimulationSettings(**{"clients": 3, "rounds": 3} | (settings or {}))
    return Study([data], settings, StudyOptions(**options))


def run_study(name, data, **given):
    """The tables of its JSON. With None for `data`, on the embedded data."""
    settings, options = study_settings(name, {"seeds": 1} | given, embedded=data is None)
    with TemporaryDirectory() as folder:
        findings, record = running.run_study(
            name, [data] if data else [], settings, options, Path(folder)
        )
        assert (
            Path(record["files"]["page"]).read_text().count("<figure") == len(findings.charts) > 0
        )
    return record["tables"]


def means(table, figure):
    """By case."""
    return {
        tuple(cell for cell in row.values() if not isinstance(cell, dict)): row[figure]["mean"]
        for row in table
        if figure in row
    }
