"""The label column: which it is, and its cells as 1 for fraud, 0 for legitimate and -1 for none."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.errors import InputError
from qfraud.data.cells import FLAGS, category_name
from qfraud.data.names import find_column, listed
from qfraud.data.roles import LABELS, candidates
from qfraud.data.schema import Schema
from qfraud.data.settings import ColumnSettings
from qfraud.data.sources import Source
from qfraud.data.typed import MISSING

_CLASSES_OF_A_FAULTY_LABEL = 5
_WORDS = dict.fromkeys(["fraud", "fraudulent", "illicit"], 1) | dict.fromkeys(
    ["legit", "legitimate", "genuine", "licit", "normal", "not fraud", "no fraud", "non-fraud"], 0
)


def find_label(data: Source, columns: Sequence[str], settings: ColumnSettings) -> str | None:
    """The best-named of `columns` whose values can be a label."""
    if settings.label is not None:
        return find_column(settings.label, columns, "label")
    by_name = [candidates(columns, [pattern], "label") for pattern in LABELS]
    if not (named := {name for some in by_name for name in some}):
        return None
    classes = _first_classes(data, named, settings)
    fraud = settings.positive and _class_name(settings.positive)

    def says_which_is_fraud(name: str) -> bool:
        # A third class in a column that is called fraud is a fault to report, not to pass over.
        is_faulty = "fraud" in name and len(classes[name]) <= _CLASSES_OF_A_FAULTY_LABEL
        is_pair = len(classes[name]) <= 2
        return is_faulty or classes[name] <= {"0", "1"} or (is_pair and fraud in classes[name])

    for fits in (says_which_is_fraud, lambda name: len(classes[name]) == 2):
        for some in by_name:
            if len(found := list(filter(fits, some))) > 1:
                raise InputError(f"each of {listed(found)} could be the label; choose with --label")
            if found:
                return found[0]
    return None


def no_label(data: Source, settings: ColumnSettings) -> InputError:
    classes, titles = _first_classes(data, data.columns, settings), data.titles
    if pairs := [titles[name] for name in data.columns if len(classes[name]) == 2]:
        hint = f"These have two values: {listed(pairs, 40)}"
    else:
        hint = f"None of {listed(titles.values())} has two values"
    for name in [c for c in candidates(data.columns, LABELS, "label") if len(classes[c]) > 2][:1]:
        hint += (
            f". {titles[name]!r} has three or more: {listed(sorted(classes[name]), 4)}. If one of "
            "three means that a row has no label, give it with --unlabelled"
        )
    return InputError(f"found no label column in {data.name}; name it with --label. {hint}")


def _first_classes(
    data: Source, columns: Collection[str], settings: ColumnSettings
) -> dict[str, set[str]]:
    """A few of each column's classes, from the first batch."""
    frame, none = next(data.batches(columns)), _no_label_names(settings.unlabelled)
    some = 2 * _CLASSES_OF_A_FAULTY_LABEL + len(none)
    return {c: {*map(_class_name, frame[c].dropna().unique()[:some])} - none for c in columns}


class LabelReader:
    """Reads a column batch by batch, and checks that all the batches make two classes."""

    def __init__(self, column: str, meaning: ColumnSettings | Schema, title: str = "") -> None:
        self._column, self._title = column, title or column
        self._positive = None if meaning.positive is None else _class_name(meaning.positive)
        self._none = _no_label_names(meaning.unlabelled) - {self._positive}
        self._classes: dict[str, tuple[str, object]] = {}  # how and where each first stands
        self.unknown: set[str] = set()

    def read(self, frame: pd.DataFrame) -> NDArray[np.int8]:
        codes, distinct = pd.factorize(frame[self._column])
        names = [_class_name(cell) for cell in distinct.tolist()]
        for code, name in enumerate(names):
            if name not in self._none and name not in self._classes:
                row = frame.index[int(np.argmax(codes == code))]
                self._classes[name] = category_name(distinct[code])[:40], row
            if len(self._classes) > 2:
                found = ", ".join(f"{n!r} (row {row})" for n, row in self._classes.values())
                raise self._error(
                    f"must have two classes, but has three or more: {found}. If one of them means "
                    "that a row has no label, give it with --unlabelled"
                )
        fraud = "1" if self._positive is None else self._positive
        labels = (-1 if name in self._none else name == fraud for name in names)
        return np.array([*labels, -1], np.int8)[codes]

    def read_known(self, frame: pd.DataFrame) -> NDArray[np.int8]:
        """For rows that are scored, whose labels may be placeholders. Those go to `unknown`."""
        codes, distinct = pd.factorize(frame[self._column])
        labels = []
        for name in map(_class_name, distinct.tolist()):
            if self._positive is not None:
                labels.append(-1 if name in self._none else int(name == self._positive))
            else:
                labels.append({"0": 0, "1": 1}.get(name, -1))
                self.unknown |= {name[:40]} - {"0", "1", *self._none}
        return np.array([*labels, -1], np.int8)[codes]

    def check(self, *, both_classes: bool = True) -> None:
        """Call after the last batch. One bank's shard may lack a class, unless `both_classes`."""
        found = [spelled for spelled, _ in self._classes.values()]
        if not found:
            raise self._error("is empty")
        if both_classes and len(found) == 1:
            raise self._error(f"has only one class, {found[0]!r}; both classes are needed")
        if self._positive is None and not self._classes.keys() <= {"0", "1"}:
            raise self._error(f"holds {listed(found)}; say which is fraud with --positive")
        if self._positive not in (None, *self._classes) and len(found) == 2:
            raise self._error(f"holds {listed(found)}, but not the positive {self._positive!r}")

    def _error(self, problem: str) -> InputError:
        return InputError(f"the label column {self._title!r} {problem}")


def means_fraud(cell: object) -> bool | None:
    """None for a label that does not say by itself."""
    return {"0": False, "1": True}.get(_class_name(cell))


def _no_label_names(unlabelled: Collection[str]) -> set[str]:
    return {*map(_class_name, unlabelled), *MISSING}


def _class_name(cell: object) -> str:
    name = category_name(cell)
    return str(FLAGS.get(name, _WORDS.get(name, name)))
