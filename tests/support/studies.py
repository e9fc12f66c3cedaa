"""Ways to run a study on small data."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qfraud_lab.settings import SimulationSettings
from qfraud_lab.studies import running
from qfraud_lab.studies.options import StudyOptions, study_settings
from qfraud_lab.studies.study import Study
from tests.support.tables import transactions


def _kept(data):
    """The separable table's two telling columns are meant to give the label away."""
    return {"keep": ("V1", "V2")} if data and data.name == "separable.csv" else {}


def study_of(data, settings=None, **options):
    settings = SimulationSettings(**{"clients": 3, "rounds": 3} | _kept(data) | (settings or {}))
    return Study([data], settings, StudyOptions(**options))


def run_study(name, data, **given):
    """The tables of its JSON. With None for `data`, on the embedded data."""
    given = {"seeds": 1} | _kept(data) | given
    settings, options = study_settings(name, given, embedded=data is None)
    with TemporaryDirectory() as folder:
        findings, record = running.run_study(
            name, [data] if data else [], settings, options, Path(folder)
        )
        assert (
            Path(record["files"]["page"]).read_text().count("<figure") == len(findings.charts) > 0
        )
    return record["tables"]


def means(table, metric):
    """The metric's mean in each case."""
    return {
        tuple(cell for cell in row.values() if not isinstance(cell, dict)): row[metric]["mean"]
        for row in table
        if metric in row
    }


def write_separable_table(folder):
    """Legitimate rows hardly vary in V1 and V2, which fraud shifts."""
    table, rng = transactions(), np.random.default_rng(1)
    table = table[["Class"]].assign(
        **{f"V{n}": rng.normal(3 * table.Class, 0.3) for n in (1, 2)},
        **{f"V{n}": rng.normal(0.8 * table.Class, 2) for n in range(3, 9)},
    )
    table.to_csv(path := folder / "separable.csv", index=False)
    return path
