"""Which column is the label, the time and the id, and which must not be features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qfraud.data.names import find_column, listed
from qfraud.errors import InputError
from qfraud.settings import ColumnSettings

# Names are compared without their underscores. An earlier pattern wins over a later one.
LABELS = ["(is)?(fraud|fraudulent|laundering)|fraud(bool|flag|label)", "class|label|target"]
_EVENT = "(transaction|trans|txn|tx|event)?"
TIMES = [
    f"{_EVENT}(timestamp|datetime|dt)|unixtime|transdatetranstime|createdat",
    f"{_EVENT}date",
    f"{_EVENT}time|step|timestep",
]
IDS = ["(transaction|trans|txn|tx)(id|no|num|number)", "id|uuid|(row|record)(id|no|num|number)"]
_OTHER_IDS = re.compile(
    r".*_id|unnamed:_\d+|_?index(_level_\d+_)?|row|name_?(orig|dest)|cc_?num"
    r"|(customer|client|user|account|card|node|order|payment)_?(id|no|num|number)"
)
# PaySim's own alarm and its balances (its frauds are cancelled), and AMLSim's time of fraud.
_LEAKS = re.compile("isflaggedfraud|(old|new)balance(org|orig|dest)|fraudstep")


@dataclass(frozen=True)
class Roles:
    label: str
    time: str | None
    id: str | None
    left_out: dict[str, str]  # column: why


def find_roles(columns: Sequence[str], settings: ColumnSettings) -> Roles:
    ignored = [find_column(title, columns, "ignored") for title in settings.ignore]
    kept = [find_column(title, columns, "kept") for title in settings.keep]
    usable = [column for column in columns if column not in ignored]
    label = find_label(usable, settings.label)
    usable.remove(label)
    time = find_role(usable, settings.time, TIMES, "time")
    row_id = find_id(usable, settings.id)

    left_out = dict.fromkeys(ignored, "ignored")
    for column in usable:
        plain = column.replace("_", "")
        if column in kept or column == time:
            continue
        if column == row_id or _OTHER_IDS.fullmatch(column) or _matches(plain, IDS):
            left_out[column] = "an id"
        elif _LEAKS.fullmatch(plain) or _matches(plain, LABELS[:1]):
            left_out[column] = "known to give the label away"
        elif time is not None and _matches(plain, TIMES):
            left_out[column] = "a raw time"
    return Roles(label, time, row_id, left_out)


def find_label(columns: Sequence[str], title: str | None) -> str:
    label = find_role(columns, title, LABELS, "label")
    if label is None:
        raise InputError(f"found no label column among {listed(columns)}; name it with --label")
    return label


def find_id(columns: Sequence[str], title: str | None) -> str | None:
    return find_role(columns, title, IDS, "id")


def _matches(plain: str, patterns: list[str]) -> bool:
    return any(re.fullmatch(pattern, plain) for pattern in patterns)


def find_role(
    columns: Sequence[str], title: str | None, patterns: list[str], role: str
) -> str | None:
    if title is not None:
        return find_column(title, columns, role)
    for pattern in patterns:
        found = [column for column in columns if re.fullmatch(pattern, column.replace("_", ""))]
        if len(found) > 1:
            raise InputError(f"each of {listed(found)} could be the {role}; choose with --{role}")
        if found:
            return found[0]
    return None
