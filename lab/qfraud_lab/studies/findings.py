"""What a study gives back: metrics over seeds, and the CSV, JSON and page made of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from qfraud.core.files import write_atomically
from qfraud.data.writer import write_csv
from qfraud.metrics.histogram import TOP_K
from qfraud.report.document import Section, Table, html_page
from qfraud.report.labels import METRIC_NAMES
from qfraud.report.style import Figure

FORMAT_VERSION = 1
_NAMES = {name: text.format(k=TOP_K) for name, text in METRIC_NAMES.items()} | {
    **{symbol: symbol for symbol in ("p", "τ", "κ")},
    "cohens_d": "Cohen's d",
    "cpu_seconds": "CPU seconds",
}
_LONGEST_SHOWN = 45  # a longer table is a curve's points, which the CSV has
_FORMS = ((100, ",.0f"), (1.001, ".1f"), (0.01, ".3f"), (0.001, ".4f"))  # from each size up

Case = tuple[str | float, ...]


class Estimate(NamedTuple):
    """A mean over seeds, and Student's 95% interval for it. One seed gives no interval."""

    mean: float
    low: float | None
    high: float | None
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        count, mean = len(values), float(np.mean(values))
        if count < 2:
            return cls(mean, None, None, count)
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
        return cls(mean, mean - margin, mean + margin, count)

    @property
    def margin(self) -> float:
        return 0.0 if self.high is None else self.high - self.mean

    def __str__(self) -> str:
        size = max(abs(self.mean), self.margin) or 1
        form = next((form for least, form in _FORMS if size >= least), ".1e")
        return f"{self.mean:{form}}" + (f" ± {self.margin:{form}}" if self.margin else "")


class Measurements:
    """One table. A case is a value for each of the things that are `varied`."""

    def __init__(self, title: str, *varied: str) -> None:
        self.title, self.varied = title, varied
        self._values: dict[Case, dict[str, list[float]]] = {}  # by seed; NaN where undefined

    def add(self, case: Case, metrics: Mapping[str, Any], only: Iterable[str] = ()) -> None:
        """One seed's metrics. None stands for one that is undefined."""
        assert len(case) == len(self.varied)
        values = self._values.setdefault(case, {})
        for name in only or metrics:
            value = metrics[name]
            values.setdefault(name, []).append(math.nan if value is None else float(value))

    def add_gaps(self, name: str, metric: str, reference: Case) -> None:
        """Each case less the reference, seed by seed, so that the seed's luck cancels."""
        base = self._values[reference][metric]
        for case, values in self._values.items():
            if case != reference:
                values[name] = [a - b for a, b in zip(values[metric], base, strict=True)]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for values in self._values.values() for name in values))

    def cases(self) -> list[Case]:
        """In the order in which they were measured."""
        return list(self._values)

    def where(self, **fixed: str | float) -> "Measurements":
        """The table with only the cases that have these values."""
        places = {self.varied.index(name): value for name, value in fixed.items()}
        table = Measurements(self.title, *self.varied)
        for case, values in self._values.items():
            if all(case[place] == value for place, value in places.items()):
                table._values[case] = values
        return table

    def levels(self, varied: str) -> list[Any]:
        return list(dict.fromkeys(case[self.varied.index(varied)] for case in self._values))

    def groups(self, varied: str) -> dict[Any, "Measurements"]:
        return {level: self.where(**{varied: level}) for level in self.levels(varied)}

    def estimates(self, case: Case) -> dict[str, Estimate]:
        defined = {n: [*filter(math.isfinite, seeds)] for n, seeds in self._values[case].items()}
        return {name: Estimate.of(values) for name, values in defined.items() if values}

    def series(self, along: str, metric: str, **fixed: str | float) -> dict[Any, Estimate]:
        place, cases = self.varied.index(along), self.where(**fixed).cases()
        found = ((case[place], self.estimates(case).get(metric)) for case in cases)
        return {level: estimate for level, estimate in found if estimate is not None}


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
                | {name: estimate._asdict() for name, estimate in table.estimates(case).items()}
                for case in table.cases()
            ]
            for table in self.tables
        }
        return {"title": self.title, "method": list(self.method), "tables": tables}

    def write_table(self, path: Path) -> None:
        """A line for each case and metric."""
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
            *(Section(name, [_on_a_page(*rows)]) for name, rows in self.shown().items()),
            Section("Method", self.method),
        ]
        write_atomically(path, html_page(self.title, sections, lead))


def label(name: str) -> str:
    """A metric's name for people."""
    plain = name.replace("_", " ")
    return _NAMES.get(name, plain[:1].upper() + plain[1:])


def _on_a_page(header: list[str], *rows: list[str]) -> Table:
    unbroken = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"
    return Table(header, [[cell.replace(" ± ", unbroken) for cell in row] for row in rows])


def _level(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _as_text(table: Measurements) -> list[list[str]]:
    rows = [[*map(label, (*table.varied, *table.metrics))]]
    for case in table.cases():
        estimates = table.estimates(case)
        rows.append([*map(_level, case), *(str(estimates.get(name, "")) for name in table.metrics)])
    return rows
