"""Which column is the label, the time and the id, and which must not be features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qfraud.core.errors import InputError
from qfraud.data.names import find_column, listed
from qfraud.data.published import LEAKS, published
from qfraud.data.settings import ColumnSettings

# Names are compared without their underscores. An earlier pattern wins over a later one.
LABELS = ["(is)?(fraud|fraudulent|laundering)|fraud(bool|flag|label)", "class|label|target"]
_EVENT = "(transaction|trans|txn|tx|event)?"
TIMES = [
    f"{_EVENT}(timestamp|datetime|dt)|unixtime|transdatetranstime|createdat",
    f"{_EVENT}date",
    f"{_EVENT}time|step|timestep",
]
IDS = ["(transaction|trans|txn|tx)(id|no|num|number)", "id|uuid|(row|record)(id|no|num|number)"]
ACCOUNTS = ["(account|acct|node)(id|no|number|name)?", *IDS, "name"]
_PARTY = "(account|acct|node)?(id|no|number|name)?"
ENDS = {
    "source": [f"(source|src|sender|from|payer|orig|origin|originator){_PARTY}"],
    "target": [f"(target|dst|dest|destination|receiver|to|payee|bene(ficiary)?){_PARTY}"],
}
_OTHER_IDS = re.compile(
    r".*_id|unnamed:_\d+|_?index(_level_\d+_)?|row|name_?(orig|dest)|cc_?num"
    r"|(customer|client|user|account|card|node|order|payment)_?(id|no|num|number)"
)
_LEAKS = {column.replace("_", "") for column in LEAKS} | {"oldbalanceorig"}  # a common mending


@dataclass(frozen=True)
class Roles:
    label: str | None
    time: str | None
    id: str | None
    left_out: dict[str, str]  # column: why


def find_roles(
    columns: Sequence[str], settings: ColumnSettings, label_needed: bool = True
) -> Roles:
    ignored = [find_column(title, columns, "ignored") for title in settings.ignore]
    kept = [find_column(title, columns, "kept") for title in settings.keep]
    usable = [column for column in columns if column not in ignored]
    label = find_role(usable, settings.label, LABELS, "label")
    if label is None and label_needed:
        raise no_label(usable)
    usable = [column for column in usable if column != label]
    time = find_role(usable, settings.time, TIMES, "time")
    row_id = find_id(usable, settings.id)

    left_out = dict.fromkeys(ignored, "ignored")
    names = {row_id, *published_ids(columns)}
    for column in usable:
        if column in kept or column == time:
            continue
        if reason := "an id" if column in names else why_no_feature(column, time is not None):
            left_out[column] = reason
    return Roles(label, time, row_id, left_out)


def why_no_feature(column: str, has_time: bool) -> str | None:
    """Going by its name. With `has_time`, another column is the table's time."""
    plain = column.replace("_", "")
    if is_id(column):
        return "an id"
    if plain in _LEAKS or _matches(plain, LABELS[:1]):
        return "known to give the label away"
    return "a raw time" if has_time and _matches(plain, TIMES) else None


def is_id(column: str) -> bool:
    return bool(_OTHER_IDS.fullmatch(column)) or _matches(column.replace("_", ""), IDS)


def published_ids(columns: Sequence[str]) -> list[str]:
    roles = published(columns).roles
    return [roles[role] for role in roles if role.startswith(("id", "source", "target"))]


def no_label(columns: Sequence[str]) -> InputError:
    return InputError(f"found no label column among {listed(columns)}; name it with --label")


def find_label(columns: Sequence[str], title: str | None) -> str:
    if (label := find_role(columns, title, LABELS, "label")) is None:
        raise no_label(columns)
    return label


def find_id(columns: Sequence[str], title: str | None) -> str | None:
    return find_role(columns, title, IDS, "id")


def lists_transfers(columns: Sequence[str]) -> bool:
    return all(candidates(columns, patterns, role) for role, patterns in ENDS.items())


def _matches(plain: str, patterns: list[str]) -> bool:
    return any(re.fullmatch(pattern, plain) for pattern in patterns)


def candidates(columns: Sequence[str], patterns: list[str], role: str) -> list[str]:
    """The columns whose names suit `role` best."""
    if (known := published(columns).roles.get(role)) is not None and known in columns:
        return [known]
    for pattern in patterns:
        if found := [c for c in columns if re.fullmatch(pattern, c.replace("_", ""))]:
            return found
    return []


def find_role(
    columns: Sequence[str], title: str | None, patterns: list[str], role: str
) -> str | None:
    if title is not None:
        return find_column(title, columns, role)
    if len(found := candidates(columns, patterns, role)) > 1:
        raise InputError(f"each of {listed(found)} could be the {role}; choose with --{role}")
    return found[0] if found else None
