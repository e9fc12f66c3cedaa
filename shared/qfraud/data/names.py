"""Column names, as they are compared."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from qfraud.errors import InputError

log = logging.getLogger(__name__)

MAX_COLUMNS = 4096


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(title: str) -> str:
    """Letter case, and the choice of space, hyphen or underscore, make no difference."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", title).strip().casefold())


def column_keys(titles: Iterable[object], source: str) -> list[str]:
    keys = [column_key(str(title)) or f"unnamed:_{place}" for place, title in enumerate(titles)]
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(keys):,} columns; the limit is {MAX_COLUMNS:,}")
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise InputError(f"{source} has two columns named {twice!r}; rename one")
    return keys


def find_column(title: str, keys: Iterable[str], role: str) -> str:
    key, keys = column_key(title), list(keys)
    if key not in keys:
        close = get_close_matches(key, keys, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {listed(keys)}"
        raise InputError(f"there is no {role} column {title!r}; {hint}")
    return key


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def log_left_out(reasons: dict[str, str]) -> None:
    columns = defaultdict(list)
    for column, reason in reasons.items():
        columns[reason].append(column)
    for reason, names in columns.items():
        log.info("Not a feature (%s): %s", reason, listed(names))
