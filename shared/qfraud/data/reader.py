"""The one reader of table files: CSV and its kin, gzip or zip of them, and Parquet."""

import csv
import gzip
import io
import logging
import zipfile
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qfraud.data.cells import tidy_frame, tidy_text
from qfraud.data.layout import find_layout
from qfraud.data.names import column_keys
from qfraud.errors import InputError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 22  # also the longest line
_THREADS = min(pa.cpu_count(), 4)


class TableFile:
    """A table on disk. Its batches have tidy columns, named by their keys."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._errors_named():
            if path.suffix.lower() in (".parquet", ".pq"):
                self._layout = None
                titles = self._parquet().schema_arrow.names
            else:
                head = b"".join(next(self._blocks(), b"").splitlines(keepends=True)[:2000])
                self._layout = find_layout(head.decode("utf-8-sig"), str(path))
                titles = self._layout.titles
        self.columns = column_keys(titles, str(path))
        self.titles: dict[str, str] = dict(zip(self.columns, map(str.strip, titles), strict=True))

    def batches(
        self, wanted: Collection[str], verbatim: Collection[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """The `wanted` columns, indexed by row number from 1. `verbatim` ones stay as written."""
        read = self._text_batches if self._layout else self._parquet_batches
        row = 1
        with self._errors_named():
            for frame in read([key for key in self.columns if key in wanted], verbatim):
                frame.index = pd.RangeIndex(row, row + len(frame))
                row += len(frame)
                if len(frame):
                    yield frame
        if row == 1:
            raise InputError(f"{self.path} has a header but no rows")

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from None
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.path}: {reason}") from None

    def _parquet(self) -> Any:
        from pyarrow.parquet import ParquetFile

        return ParquetFile(self.path)

    def _parquet_batches(
        self, wanted: list[str], verbatim: Collection[str]
    ) -> Iterator[pd.DataFrame]:
        file = self._parquet()
        titles = dict(zip(self.columns, file.schema_arrow.names, strict=True))
        for batch in file.iter_batches(columns=[titles[key] for key in wanted]):
            frame = tidy_frame(batch.to_pandas(ignore_metadata=True))
            for key in set(verbatim) & set(wanted):
                frame[key] = pc.cast(batch[titles[key]], pa.string()).to_pandas()
            yield frame

    @contextmanager
    def _open(self) -> Iterator[IO[bytes] | gzip.GzipFile]:
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            with gzip.open(self.path) if suffix == ".gz" else self.path.open("rb") as file:
                yield file
            return
        with zipfile.ZipFile(self.path) as archive:
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX" not in n]
            if len(names) != 1:
                raise InputError(f"{self.path} holds {len(names)} files, not one; unpack it")
            with archive.open(names[0]) as file:
                yield file

    def _blocks(self) -> Iterator[bytes]:
        """Runs of whole rows, and then the last line by itself if no line break ends it."""
        rest = b""
        with self._open() as file:
            while more := file.read(BLOCK_BYTES):
                block = rest + more
                end = _last_row_end(block)
                if end:
                    yield block[:end]
                rest = block[end:]
                if len(rest) > BLOCK_BYTES:
                    raise InputError(f"{self.path} has a line of over {BLOCK_BYTES >> 20} MiB")
        if rest:
            yield rest

    def _text_batches(self, wanted: list[str], verbatim: Collection[str]) -> Iterator[pd.DataFrame]:
        assert self._layout
        pending: deque[Future[pd.DataFrame]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            for number, block in enumerate(self._blocks()):
                pending.append(pool.submit(self._parse, number, block, wanted, verbatim))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _parse(
        self, number: int, block: bytes, wanted: list[str], verbatim: Collection[str]
    ) -> pd.DataFrame:
        assert self._layout
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=self.columns,
                    skip_rows=0 if number else self._layout.header_lines,
                    use_threads=False,
                    block_size=len(block) + 1,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.columns, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            table = self._parse_line_by_line(number, block)
        if all(column.null_count for column in table.columns):
            table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
        marks = dict(zip(self.columns, self._layout.decimal_marks, strict=True))
        tidy = {k: table[k] if k in verbatim else tidy_text(table[k], marks[k]) for k in wanted}
        frame: pd.DataFrame = pa.table(tidy).to_pandas(use_threads=False)
        return frame

    def _parse_line_by_line(self, number: int, block: bytes) -> Any:
        """Arrow has refused this block: find the line at fault, and go on if it is harmless."""
        assert self._layout
        lines = io.StringIO(block.decode(), newline="")
        reader, rows = csv.reader(lines, delimiter=self._layout.separator), []

        def where() -> str:
            earlier = zip(range(number), self._blocks(), strict=False)
            line = reader.line_num + sum(len(block.splitlines()) for _, block in earlier)
            return f"{self.path}, line {line}"

        width = len(self.columns)
        try:
            for cells in reader:
                in_header = number == 0 and reader.line_num <= self._layout.header_lines
                if in_header or not "".join(cells).strip():
                    continue
                if len(cells) >= width and not "".join(cells[width:]).strip():
                    rows.append([cell or None for cell in cells[:width]])
                elif len(cells) < width and not block.endswith((b"\n", b"\r")):
                    log.warning("%s is cut off, and is left out", where())
                else:
                    raise InputError(f"{where()} has {len(cells)} cells; the header has {width}")
        except csv.Error as error:
            raise InputError(f"{where()}: {error}; is a quotation mark left open?") from None
        columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
        return pa.table(columns, names=self.columns)


def _last_row_end(block: bytes) -> int:
    """The end of the last line that does not stop inside a quoted cell."""
    line_break = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(line_break) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(100):
        if quotes % 2 == 0:
            return end or last
        earlier = block.rfind(line_break, 0, end - 1) + 1
        quotes -= block.count(b'"', earlier, end)
        end = earlier
    return last  # the odd quotation mark is part of a cell's text
