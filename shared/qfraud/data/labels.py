"""The label column as 1 for fraud, 0 for legitimate and -1 for unlabelled."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qfraud.core.errors import InputError
from qfraud.data.cells import category_name
from qfraud.data.names import listed

_SPELLINGS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


class LabelReader:
    """Reads a column batch by batch, and checks that all the batches make two classes."""

    def __init__(self, column: str, positive: str | None, title: str | None = None) -> None:
        self._column, self._title = column, title or column
        self._positive = None if positive is None else _class_name(positive)
        self._first_rows: dict[str, object] = {}

    def read(self, frame: pd.DataFrame) -> NDArray[np.int8]:
        codes, distinct = pd.factorize(frame[self._column])
        names = [_class_name(cell) for cell in distinct.tolist()]
        for code, name in enumerate(names):
            self._first_rows.setdefault(name, frame.index[int(np.argmax(codes == code))])
            if len(self._first_rows) > 2:
                found = ", ".join(f"{n[:40]!r} (row {row})" for n, row in self._first_rows.items())
                raise self._error(f"must have two classes, but has three or more: {found}")
        fraud = "1" if self._positive is None else self._positive
        return np.array([*(name == fraud for name in names), -1], np.int8)[codes]

    def check(self, *, both_classes: bool = True) -> None:
        """Call after the last batch. One bank's shard may lack a class, unless `both_classes`."""
        found = list(self._first_rows)
        if not found:
            raise self._error("is empty")
        if both_classes and len(found) == 1:
            raise self._error(f"has only one class, {found[0]!r}; both classes are needed")
        if self._positive is None and not set(found) <= {"0", "1"}:
            raise self._error(f"holds {listed(found)}; say which is fraud with --positive")
        if self._positive not in (None, *found) and len(found) == 2:
            raise self._error(f"holds {listed(found)}, but not the positive {self._positive!r}")

    def _error(self, problem: str) -> InputError:
        return InputError(f"the label column {self._title!r} {problem}")


def _class_name(cell: object) -> str:
    name = category_name(cell)
    return _SPELLINGS.get(name, name)
