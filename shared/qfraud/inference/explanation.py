"""What the explanations of all models share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from qfraud.core.arrays import Floats
from qfraud.core.files import PRIVATE_MODE, write_atomically
from qfraud.data.rows import Rows
from qfraud.data.typed import for_people
from qfraud.model_api.plan import Plan
from qfraud.report import style
from qfraud.report.document import Section, Table, html_page
from qfraud.report.labels import rounded

_BARS = 12
_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Explanation(ABC):
    """Why one row got its score. `Detector.explain` gives one, and a model may add fields.

    A positive effect speaks for fraud. Each table with an `effect` has its largest first.

    Attributes:
        row: The row's id.
        score, threshold, alert: The model's verdict on it.
        columns: A DataFrame of each `column`, its `value` in this row, and its `effect`. With
            history features, a `note` says each in words.
    """

    row: str
    score: float
    threshold: float
    alert: bool
    columns: pd.DataFrame

    @property
    @abstractmethod
    def method(self) -> str:
        """What an effect is, in a sentence or two."""

    @abstractmethod
    def sections(self) -> list[Section]: ...

    def tables(self) -> dict[str, Table]:
        """The strongest effects, by title."""
        return {"Columns": effect_table(_as_shown(self.columns))}

    @property
    def verdict(self) -> str:
        verdict = "an alert" if self.alert else "no alert"
        score, threshold = rounded(self.score), rounded(self.threshold)
        return f"It scores {score} against a threshold of {threshold}: {verdict}."

    def to_dict(self) -> dict[str, Any]:
        """What `qfraud explain --json` prints. A table becomes a list of its rows."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def save(self, path: str | Path) -> None:
        """As a page of pictures, in one file. It holds this row's data, so it has mode 0600."""
        title = f"Why {self.row} {'is an' if self.alert else 'is no'} alert"
        write_atomically(Path(path), html_page(title, self.sections(), self.verdict), PRIVATE_MODE)


class Explainer(Protocol):
    """Made from a `Model`. It uses the exact backend: shots would drown the effects."""

    def explain(self, rows: Rows, place: int, row_id: str) -> Explanation:
        """For the row at `place`. Of a graph, `rows` holds every scored entity."""

    def reasons(self, rows: Rows, count: int) -> list[list[str]]:
        """For each row, up to `count` causes that speak for fraud, the strongest first."""


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return json.loads(value.to_json(orient="records", double_precision=15))
    return value.tolist() if isinstance(value, np.ndarray) else value


class ExplainedColumns:
    """A plan's columns. Several features may be made of one."""

    def __init__(self, plan: Plan) -> None:
        titles = plan.feature_titles()
        self.keys, self.titles = list(titles), list(titles.values())
        self.owners = np.array([self.keys.index(feature.column) for feature in plan.features])
        # Against its centre, a column that is nearly always missing would be every row's reason.
        usual = [(1.0 if f.kind == "level" else np.nan) if f.sparse else 0.0 for f in plan.features]
        self.reference = np.array(usual)
        self._columns = list(plan.data_schema.columns_named(self.keys).values())
        self._wordings = plan.wordings()

    def table(self, cells: pd.Series, effects: Floats) -> pd.DataFrame:
        values = [v.item() if isinstance(v, np.floating) else v for v in cells[self.keys]]
        values = list(map(for_people, values, self._columns))
        table = pd.DataFrame({"column": self.titles, "value": values, "effect": effects})
        if self._wordings:
            table.insert(2, "note", [*map(self._note, range(len(values)), cells[self.keys])])
        return ranked(table)

    def _note(self, place: int, cell: Any) -> str:
        if wording := self._wordings.get(self.keys[place]):
            return wording.sentence(float(cell))
        return f"{self.titles[place]} = {cell_text(for_people(cell, self._columns[place]))}"

    def reasons(
        self,
        frame: pd.DataFrame,
        effects: Floats,
        count: int,
        name_other: Callable[[int, int], str] = lambda row, cause: "",
    ) -> list[list[str]]:
        """For each row, up to `count` of the causes that speak for fraud, the strongest first.

        `effects` has the columns, then any other causes. Empty cells come last: a model may not
        know that a column is nearly always empty, and then gives it an effect on nearly all rows.
        """
        cells, columns = frame[self.keys].to_numpy(), len(self.keys)
        empty = np.pad(pd.isna(cells), ((0, 0), (0, effects.shape[1] - columns)))
        order = np.lexsort([-effects, empty, effects <= 0])

        def reason(row: int, cause: int) -> str:
            if cause < columns:
                return self._note(cause, cells[row, cause])
            return name_other(row, cause - columns)

        def strongest_of(row: int) -> list[str]:
            found: dict[str, float] = {}
            for cause in order[row]:
                if len(found) == count or effects[row, cause] <= 0:
                    break
                found.setdefault(reason(row, cause), effects[row, cause])
            return [f"{name} ({effect:+.3g})" for name, effect in found.items()]

        return [strongest_of(row) for row in range(len(order))]


def _as_shown(columns: pd.DataFrame) -> pd.DataFrame:
    """By note, if there are notes. Several columns may have the same one."""
    if "note" not in columns:
        return columns
    return ranked(columns.groupby("note", sort=False).effect.sum().reset_index())


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)


def strongest(table: pd.DataFrame) -> pd.DataFrame:
    """In either direction, and in the table's order."""
    return table[table.effect.abs().rank(method="first", ascending=False) <= _BARS]


def cell_text(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:z.4g}" if abs(float(value)) < 100 else f"{value:.2f}".removesuffix(".00")
    text = str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def effect_table(table: pd.DataFrame, shown: Sequence[str] | None = None) -> Table:
    names = list(shown or table.columns[:-1])
    rows = [
        [
            *(row[name] if name == "note" else cell_text(row[name]) for name in names),
            f"{row['effect']:+z.3g}",
        ]
        for row in strongest(table).to_dict("records")
    ]
    return Table([name.capitalize() for name in (*names, "effect")], rows)


def effect_bars(columns: pd.DataFrame, title: str, unit: str) -> style.Figure:
    shown = strongest(columns := _as_shown(columns))
    if "note" in shown:
        labels = shown.note.tolist()
    else:
        labels = [f"{name} = {cell_text(value)}" for name, value, _ in shown.to_numpy()]
    effects = shown.effect.tolist()
    if (others := len(columns) - len(shown)) > 0:
        labels.append(f"{others} others together")
        effects.append(columns.effect.sum() - shown.effect.sum())
    colours = [style.ORANGE if effect > 0 else style.BLUE for effect in effects]
    bars = style.bars(effects, list(map(style.literal, labels)), colour=colours)
    return style.figure(
        title,
        f"Effect on the {unit}",
        "",
        [bars | {"orientation": "h"}],
        yaxis={"autorange": "reversed", "type": "category", "dtick": 1},
        height=80 + 28 * len(labels),
    )
