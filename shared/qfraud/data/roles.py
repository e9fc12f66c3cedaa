"""Which column is the label, the time and the id, and which must not be features."""

import re
from collections.abc import Iterable, Sequence

from qfraud.core.errors import InputError
from qfraud.data.names import column_key, find_column, listed
from qfraud.data.published import LEAKS, published

# Names are compared without underscores and question marks. An earlier pattern wins.
_EVENT = "(transaction|trans|tran|txn|tx|event)?"
LABELS = [
    "(is)?(fraud|fraudulent|laundering)|fraud(bool|flag|label)",
    "class|label|target",
    f"{_EVENT}(is|potential|confirmed)?fraud(ulent)?(reported|foundp?|ind|indicator|flag|label)?"
    "|issar|(is)?suspicious",
    "flag",
]
TIMES = [
    f"{_EVENT}(timestamp|datetime|dt)|unixtime|transdatetranstime|createdat",
    f"{_EVENT}date",
    f"{_EVENT}time|step|timestep",
]
IDS = [
    "(transaction|trans|tran|txn|tx)(id|no|num|number)",
    "id|uuid|(row|record)(id|no|num|number)",
]
AMOUNTS = [f"({_EVENT}|base)(amount|amt)", "value|weight"]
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


def left_out_by_name(
    columns: Sequence[str], table: Sequence[str], kept: Iterable[str], has_time: bool
) -> dict[str, str]:
    """Each of a `table`'s `columns` that is no feature unless it is `kept`, with the reason."""
    layout, kept = published(table), {*map(column_key, kept)}
    ids = [c for role, c in layout.roles.items() if role.startswith(("id", "source", "target"))]
    known = dict.fromkeys(ids, "an id") | dict.fromkeys(
        layout.personal.split(), "it names a person"
    )
    reasons = {c: known.get(c) or _why_no_feature(c, has_time) for c in columns if c not in kept}
    return {column: why for column, why in reasons.items() if why}


def _why_no_feature(column: str, has_time: bool) -> str | None:
    """Going by its name. With `has_time`, another column is the table's time."""
    plain = _plain(column)
    if is_id(column):
        return "an id"
    if plain in _LEAKS or _matches(plain, LABELS[:1]):
        return "known to give the label away"
    return "a raw time" if has_time and _matches(plain, TIMES) else None


def is_id(column: str) -> bool:
    return bool(_OTHER_IDS.fullmatch(column)) or _matches(_plain(column), IDS)


def find_id(columns: Sequence[str], title: str | None) -> str | None:
    return find_role(columns, title, IDS, "id")


def lists_transfers(columns: Sequence[str]) -> bool:
    return all(candidates(columns, patterns, role) for role, patterns in ENDS.items())


def _plain(column: str) -> str:
    return column.replace("_", "").replace("?", "")


def _matches(plain: str, patterns: list[str]) -> bool:
    return any(re.fullmatch(pattern, plain) for pattern in patterns)


def candidates(columns: Sequence[str], patterns: list[str], role: str) -> list[str]:
    """The columns whose names suit `role` best."""
    if (known := published(columns).roles.get(role)) is not None and known in columns:
        return [known]
    for pattern in patterns:
        if found := [c for c in columns if re.fullmatch(pattern, _plain(c))]:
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
