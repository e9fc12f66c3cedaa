"""The reader of CSV and other delimited text."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import chain, islice, pairwise
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qfraud.core.errors import InputError
from qfraud.core.threads import threaded_map
from qfraud.data.layout import find_layout
from qfraud.data.limits import MAX_LINE_BYTES, cell_too_long
from qfraud.data.storage import Stored
from qfraud.data.tidy import Convert, check_cell_sizes

log = logging.getLogger(__name__)

BLOCK_BYTES = MAX_LINE_BYTES
_TOTALS = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class TextFile:
    """A text table, which Arrow parses one block of whole rows at a time."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        first, *_ = *islice(self._blocks(), 2), b""  # the second block reveals an endless line
        head = io.StringIO(first.decode("utf-8-sig"), newline="")
        self._layout = find_layout("".join(islice(head, 2000)), str(stored))
        self.titles, self.separator = self._layout.titles, self._layout.separator
        self._warn = cache(log.warning)  # once, though the file may be read again
        self._names = [str(place) for place in range(len(self.titles))]

    def sample(self) -> list[list[str]]:
        return self._layout.sample

    def batches(self, places: Mapping[str, int], convert: Convert) -> Iterator[pd.DataFrame]:
        def converted(numbered: tuple[int, tuple[bytes, bytes]]) -> pd.DataFrame:
            number, (block, later) = numbered
            last = not later
            block = self._without_totals(number, block) if last else block
            table = self._parse(number, block, last, list(places.values()))
            columns = {key: table[str(place)] for key, place in places.items()}
            for key, cells in columns.items():
                check_cell_sizes(cells, f"column {key!r} of {self._stored}")
            return convert(columns, len(table))

        return threaded_map(converted, enumerate(pairwise(chain(self._blocks(), [b""]))))

    def _blocks(self) -> Iterator[bytes]:
        """Yield blocks of whole rows. A last line without a line break is a block of its own."""
        rest, number = b"", 0
        for more in self._stored.chunks(BLOCK_BYTES):
            block = rest + more
            if end := _last_row_end(block):
                yield block[:end]
                number += 1
            rest = block[end:]
            if len(rest) > BLOCK_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise InputError(f"{self._where(number, 1)} is longer than the limit of {limit}")
        if rest:
            yield rest

    def _without_totals(self, number: int, block: bytes) -> bytes:
        """Drop a spreadsheet's last row if it begins with "Total" and has empty cells."""
        separator = self._layout.separator
        start = block.rstrip(f" \r\n{separator}".encode()).rfind(_line_break(block)) + 1
        line = next(iter(block[start:].splitlines()), b"").decode(errors="replace")
        first, *others = line.replace('"', "").split(separator)
        if not (_TOTALS.fullmatch(first) and "" in others and (number or start)):
            return block
        where = self._where(number, len(block[:start].splitlines()) + 1)
        self._warn("%s holds totals, and is left out", where)
        return block[:start]

    def _where(self, number: int, line: int) -> str:
        """The file name and line number, for a line of the block `number`."""
        line += sum(len(block.splitlines()) for block in islice(self._blocks(), number))
        return f"{self._stored}, line {line}"

    def _parse(self, number: int, block: bytes, last: bool, places: list[int]) -> Any:
        """Parse a block into text columns named by their positions, without empty rows."""
        header_lines = 0 if number else self._layout.header_lines
        if not block.endswith((b"\n", b"\r")):
            return self._parse_line_by_line(number, block, last)
        try:
            table = self._parse_with_arrow(block, header_lines, [str(place) for place in places])
            # Arrow lets a quotation mark that is left open swallow the lines after it.
            if b'"' in block and block.count(_line_break(block)) != header_lines + len(table):
                return self._parse_line_by_line(number, block, last)
            if _filled_rows(table) is not None:
                table = self._parse_with_arrow(block, header_lines, self._names)
                if (filled := _filled_rows(table)) is not None:
                    table = table.filter(filled)
        except pa.ArrowInvalid:
            return self._parse_line_by_line(number, block, last)
        return table

    def _parse_with_arrow(self, block: bytes, header_lines: int, names: list[str]) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=self._names,
                skip_rows=header_lines,
                use_threads=False,
                block_size=len(block) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(self._names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _parse_line_by_line(self, number: int, block: bytes, last: bool) -> Any:
        """The slow parser for an odd block. It names the faulty line, or goes on if harmless."""
        lines, width = io.StringIO(block.decode("utf-8-sig"), newline=""), len(self._names)
        line = 0 if number else len(list(islice(lines, self._layout.header_lines)))
        reader = csv.reader(lines, delimiter=self._layout.separator, strict=True)
        skipped, rows, may_be_cut = line, [], last
        try:
            for cells in reader:
                if "".join(cells).strip():
                    if len(cells) < width or "".join(cells[width:]).strip():
                        may_be_cut &= len(cells) < width
                        raise csv.Error(f"has {len(cells)} cells; the header has {width}")
                    rows.append([cell or None for cell in cells[:width]])
                line = skipped + reader.line_num
        except csv.Error as error:
            where = self._where(number, line + 1)
            is_one_line = skipped + reader.line_num == line + 1
            if "field limit" in str(error) and is_one_line:
                raise cell_too_long(where) from None
            if not (may_be_cut and is_one_line and not lines.read().strip()):
                counted = str(error).startswith("has")
                problem = error if counted else "has a quotation mark that is stray or left open"
                raise InputError(f"{where} {problem}") from None
            self._warn("%s is cut off, and is left out", where)
        columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
        return pa.table(columns, names=self._names)


def _filled_rows(table: Any) -> Any:
    """Which rows have more than spaces in these columns, or None if all have."""
    filled = []
    for column in table.columns:
        filled.append(pc.invert(pc.fill_null(pc.ascii_is_space(column), True)))
        if pc.all(filled[-1], min_count=0).as_py():
            return None
    return reduce(pc.or_, filled)


def _line_break(block: bytes) -> bytes:
    return b"\n" if b"\n" in block else b"\r"


def _last_row_end(block: bytes) -> int:
    """The end of the last line that does not stop inside a quoted cell."""
    line_break = _line_break(block)
    last = end = block.rfind(line_break) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(100):
        if quotes % 2 == 0:
            return end or last
        earlier = block.rfind(line_break, 0, end - 1) + 1
        quotes -= block.count(b'"', earlier, end)
        end = earlier
    return last  # the odd quotation mark is part of a cell's text
