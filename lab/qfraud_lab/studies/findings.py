"""What a study gives back, and the CSV, JSON and page that are made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from qfraud.core.files import write_atomically
from qfraud.data.writer import write_csv
from qfraud.metrics.histogram import TOP_K
from qfraud.report.document import Section, Table, html_page
from qfraud.report.labels import METRIC_NAMES
from qfraud.report.style import Figure
from qfraud_lab.studies.measurements import Measurements

FORMAT_VERSION = 1
_NAMES = {name: text.format(k=TOP_K) for name, text in METRIC_NAMES.items()} | {
    **{symbol: symbol for symbol in ("p", "τ", "κ")},
    "cohens_d": "Cohen's d",
    "cpu_seconds": "CPU seconds",
}
_LONGEST_SHOWN = 45  # a longer table is a curve's points, which the CSV has


@dataclass(frozen=True)
class Findings:
    title: str
    method: Sequence[str]  # paragraphs
    tables: Sequence[Measurements]
    charts: Sequence[Figure]

    def shown(self) -> dict[str, list[list[str]]]:
        """The tables that are short enough to read, as a header and rows of text."""
        short = (table for table in self.tables if len(table.cases()) <= _LONGEST_SHOWN)
        return {table.title: _as_text(table) for table in short}

    def record(self) -> dict[str, Any]:
        tables = {
            table.title: [
                dict(zip(table.varied, case, strict=True))
                | {name: own._asdict() for name, own in table.estimates(case).items()}
                for case in table.cases()
            ]
            for table in self.tables
        }
        return {"title": self.title, "method": list(self.method), "tables": tables}

    def write_table(self, path: Path) -> None:
        """A line for each case and figure."""
        lines = [
            {"table": table.title}
            | dict(zip(table.varied, map(_level, case), strict=True))
            | {"figure": name, **estimate._asdict(), "format_version": FORMAT_VERSION}
            for table in self.tables
            for case in table.cases()
            for name, estimate in table.estimates(case).items()
        ]
        varied = dict.fromkeys(name for table in self.tables for name in table.varied)
        columns = ["table", *varied, "figure", "mean", "low", "high", "seeds", "format_version"]
        write_csv(path, pd.DataFrame(lines, columns=columns))

    def write_page(self, path: Path, lead: str) -> None:
        sections = [
            Section("", self.charts),
            *(Section(name, [_on_a_page(*own)]) for name, own in self.shown().items()),
            Section("Method", self.method),
        ]
        write_atomically(path, html_page(self.title, sections, lead))


def label(name: str) -> str:
    """A figure's name for people."""
    plain = name.replace("_", " ")
    return _NAMES.get(name, plain[:1].upper() + plain[1:])


def _on_a_page(header: list[str], *rows: list[str]) -> Table:
    unbroken = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"
    return Table(header, [[cell.replace(" ± ", unbroken) for cell in row] for row in rows])


def _level(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _as_text(table: Measurements) -> list[list[str]]:
    rows = [[*map(label, (*table.varied, *table.figures))]]
    for case in table.cases():
        estimates = table.estimates(case)
        rows.append([*map(_level, case), *(str(estimates.get(own, "")) for own in table.figures)])
    return rows
