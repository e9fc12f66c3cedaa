"""Spellings that one cell can leave open: the decimal mark, and the order of day and month."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from qfraud.core.errors import InputError
from qfraud.data.schema import DecimalMark, Schema

Choice = TypeVar("Choice", bound=str)

SAMPLE_ROWS = 300
CURRENCY = (
    "aed|aud|brl|cad|chf|cny|czk|dkk|eur|gbp|hkd|huf|idr|ils|inr|jpy|kes|krw|mxn|ngn|nok|nzd|pln"
    "|ron|rub|sar|sek|sgd|thb|try|usd|zar"
)
_AROUND = rf"\W*(({CURRENCY})\W*)?"
# "1,234" and "1.234" are evidence for neither mark.
_EITHER = re.compile(rf"{_AROUND}[1-9]\d{{0,2}}(?P<mark>[.,])\d{{3}}{_AROUND}", re.IGNORECASE)
_OTHER: dict[DecimalMark, str] = {".": ",", ",": "."}
_EVIDENCE = {
    mark: re.compile(
        rf"{_AROUND}(\d+\{mark}(\d{{1,2}}|\d{{4,}})|(0|\d{{4,}})\{mark}\d{{3}}"
        rf"|\d{{1,3}}(\{group}\d{{3}})+\{mark}\d+|\d{{1,3}}(\{group}\d{{3}}){{2,}})"
        rf"(e[+-]?\d+)?{_AROUND}",
        re.IGNORECASE,
    )
    for mark, group in _OTHER.items()
}


def settled(
    votes: Mapping[str, Counter[Choice]], stored: Mapping[str, Choice | None]
) -> dict[str, Choice | None]:
    """Each column's spelling: what its own cells show, or else what training found.

    If the other columns show that the whole table is spelled another way now, that comes first.
    """
    as_stored, otherwise = 0, Counter[Choice]()
    for name, tally in votes.items():
        for choice, count in tally.items():
            if choice == stored[name]:
                as_stored += count
            else:
                otherwise[choice] += count
    changed = _winner(otherwise) if otherwise.total() > as_stored else None
    return {name: _winner(tally) or changed or stored[name] for name, tally in votes.items()}


def _winner(votes: Counter[Choice]) -> Choice | None:
    return votes.most_common(1)[0][0] if votes.total() else None


def shown_mark(cell: str) -> DecimalMark | None:
    return next((m for m, shows in _EVIDENCE.items() if m in cell and shows.fullmatch(cell)), None)


def leaves_mark_open(cell: str) -> bool:
    return _EITHER.fullmatch(cell) is not None


class DecimalMarks:
    """What the first text cells of each of a table's columns show.

    In a `doubtful` table, such as one with semicolons, 1,234 need not be a thousand and more.
    """

    def __init__(
        self, sample: Mapping[str, Sequence[str]], source: str, *, doubtful: bool = False
    ) -> None:
        self._sample, self._source, self._doubtful = sample, source, doubtful
        self._votes = {
            name: Counter(filter(None, map(shown_mark, cells))) for name, cells in sample.items()
        }

    def of(self, wanted: Iterable[str], schema: Schema) -> dict[str, DecimalMark]:
        columns = schema.columns_named(self._votes)
        marks = settled(self._votes, {name: c.decimal_mark for name, c in columns.items()})
        for name in wanted:
            if self._doubtful and marks.get(name) is None:
                self._refuse_open_comma(name)
        return {name: marks.get(name) or "." for name in wanted}

    def to_store(self) -> dict[str, DecimalMark]:
        """The marks that are worth storing: all but the points of columns that have no commas."""
        marks = settled(self._votes, dict.fromkeys(self._votes))
        return {
            name: mark
            for name, mark in marks.items()
            if mark == "," or (mark and any("," in cell for cell in self._sample[name]))
        }

    def _refuse_open_comma(self, name: str) -> None:
        for cell in self._sample.get(name, ()):
            if "," in cell and leaves_mark_open(cell):
                raise InputError(
                    f"{self._source}: the comma of {cell!r} in column {name!r} could mark decimals "
                    "or thousands; save the file with decimal points and no thousands separator"
                )
