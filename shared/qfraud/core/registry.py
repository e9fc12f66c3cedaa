"""Look-ups in the tables of models and backends, whose entries are imported only when used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from qfraud.core.errors import InputError


def look_up(table: Mapping[str, str], name: str, what: str) -> Any:
    """The object that `table` names as "module:attribute"."""
    if name not in table:
        raise InputError(f"unknown {what} {name!r}; choose from {', '.join(table)}")
    return resolve_name(table[name])
