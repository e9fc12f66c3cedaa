"""Column names, as they are compared."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache

from qfraud.core.errors import InputError
from qfraud.data.limits import MAX_COLUMNS, check_columns

log = logging.getLogger(__name__)

DERIVED = "graph:"  # begins a derived column's name; the colon keeps it apart from a file's own
HISTORY = "history:"  # the same for a column that is derived from earlier transactions
JOINED_TIME = ":time"  # made of several columns
TRANSFER_AMOUNT = f"{DERIVED}amount"


@lru_cache(maxsize=2 * MAX_COLUMNS)
def column_key(title: str) -> str:
    """Letter case, and the choice of space, hyphen or underscore, make no difference."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", title).strip().casefold())


def column_keys(titles: Iterable[object], source: str) -> list[str]:
    keys = _keys(titles, source)
    if len(set(keys)) < len(keys):
        twice = next(key for key, count in Counter(keys).items() if count > 1)
        raise InputError(f"{source} has two columns named {twice!r}; rename one")
    return keys


def numbered_keys(titles: Iterable[object], source: str) -> list[str]:
    """A name that stands again ends in .1, .2 and so on, as in pandas."""
    keys, seen = _keys(titles, source), Counter[str]()
    for place, key in enumerate(keys):
        keys[place] = f"{key}.{seen[key]}" if seen[key] else key
        seen[key] += 1
    return column_keys(keys, source)


def _keys(titles: Iterable[object], source: str) -> list[str]:
    keys = [column_key(str(title)) or f"unnamed:_{place}" for place, title in enumerate(titles)]
    check_columns(len(keys), source)
    return keys


def find_column(title: str, keys: Iterable[str], role: str) -> str:
    key, keys = column_key(title), list(keys)
    if key not in keys:
        close = get_close_matches(key, keys, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {listed(keys)}"
        raise InputError(f"there is no {role} column {title!r}; {hint}")
    return key


def listed(names: Iterable[str], most: int = 12, spell: Callable[[str], str] = repr) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + rest


def log_left_out(reasons: Mapping[str, str], titles: Mapping[str, str] | None = None) -> None:
    columns = defaultdict(list)
    for column, reason in reasons.items():
        columns[reason].append((titles or {}).get(column, column))
    for reason, names in columns.items():
        log.info(
            "Not a feature (%s): %s",
            reason,
            listed(names),
            extra={"left_out": dict.fromkeys(names, reason)},
        )


def require_columns(
    needed: Iterable[str], columns: Collection[str], source: str, titles: Mapping[str, str]
) -> None:
    if missing := [titles.get(column, column) for column in needed if column not in columns]:
        raise InputError(f"{source} lacks the model's feature columns {listed(missing)}")
