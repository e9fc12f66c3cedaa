"""How a text table is laid out: its separator and its header line."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from qfraud.core.errors import InputError
from qfraud.data.limits import MAX_CELL_CHARACTERS, cell_too_long, check_columns
from qfraud.data.published import lacking_header
from qfraud.data.spelling import CURRENCY, SAMPLE_ROWS, shown_mark

_UNIT = re.compile(
    rf"[(\[]?(in )?([$€£¥₹%]|{CURRENCY}|utc|days|seconds|km)[)\]]?", flags=re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    """A text table's separator and header, with each column's title and first cells."""

    separator: str
    header_lines: int  # lines up to and including the header, and a row of units under it
    titles: list[str]
    sample: list[list[str]]


def find_layout(head: str, source: str) -> Layout:
    """Work out the layout from `head`, the first whole lines of the file."""
    samples = {separator: _sample(head, separator) for separator in "\t;|,"}
    separator = max(samples, key=lambda separator: _fit(samples[separator]))
    rows = samples[separator]
    if not rows:
        too_long = len(head.strip()) > MAX_CELL_CHARACTERS
        raise cell_too_long(source) if too_long else InputError(f"{source} is empty")
    width = _usual_width(rows)
    check_columns(width, source)
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    # A title above the header fills few cells, even where a spreadsheet has padded it.
    full = [place for place, count in enumerate(filled) if 2 * count > max(filled)]
    place = full[0]
    if len(rows[place][1]) < width:  # a title with a separator in it, if a row of names follows
        names = (p for p in full[:20] if len(rows[p][1]) == width and _are_names(rows[p][1]))
        place = next(names, place)
    line, titles = rows[place]
    if not "".join(titles[width:]).strip():  # a separator ends the header, but not the rows
        titles = titles[:width]
    if width > 1 and any(map(shown_mark, titles)):
        if (known := lacking_header(len(titles))) is None:
            raise InputError(f"{source} has no header: line {line} holds numbers, not column names")
        titles, line, place = known, line - 1, place - 1

    if place + 2 < len(rows) and _are_units(rows[place + 1][1], rows[place + 2][1]):
        line, place = rows[place + 1][0], place + 1
    body = [cells for _, cells in rows[place + 1 :] if len(cells) == len(titles)]
    columns = [[cells[place] for cells in body] for place in range(len(titles))]
    return Layout(separator, line, titles, columns)


def _sample(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, each with the number of its last line."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    rows = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    sample: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a cell is too long, which reading the rows will report
        sample.extend(islice(rows, SAMPLE_ROWS))
    return sample


def _are_names(cells: list[str]) -> bool:
    return all(re.search(r"[^\W\d]", cell) for cell in cells if cell.strip())


def _are_units(cells: list[str], below: list[str]) -> bool:
    """Each stands above a number, which a column of currencies does not."""
    units = [pair for pair in zip(cells, below, strict=False) if pair[0].strip(" -")]
    fits = (_UNIT.fullmatch(unit.strip()) and re.search(r"\d", cell) for unit, cell in units)
    return bool(units) and all(fits)


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[tuple[int, list[str]]]) -> tuple[bool, int]:
    """Rank a separator by how many rows it splits into the same number of cells."""
    width = _usual_width(rows)
    return width > 1, sum(len(cells) == width for _, cells in rows)
