"""The reader of Parquet files."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from qfraud.core.errors import InputError
from qfraud.data.cells import check_cell_sizes, tidy_frame, tidy_text
from qfraud.data.limits import check_columns, check_packing
from qfraud.data.shard_file import CARD_KEY

_BATCH_CELLS = 1 << 20
_ADVICE = "save it as CSV"


class ParquetFile:
    """A Parquet file, read batch by batch after its unpacked size is checked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        file = pyarrow.parquet.ParquetFile(path)
        self.titles: list[str] = file.schema_arrow.names
        self.is_shard = CARD_KEY in (file.schema_arrow.metadata or {})
        check_columns(len(self.titles), str(path))
        about = file.metadata
        unpacked = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        # Repeated values take no room in the file, so count at least a byte for each cell.
        unpacked = max(unpacked, about.num_rows * about.num_columns)
        check_packing(path.stat().st_size, unpacked, str(path), _ADVICE)

    def batches(
        self, places: Mapping[str, int], verbatim: Collection[str]
    ) -> Iterator[pd.DataFrame]:
        titles = {key: self.titles[place] for key, place in places.items()}
        # Read dictionaries, so that a long text repeated in every row is measured before copying.
        schema = pyarrow.parquet.read_schema(self._path)
        flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
        file = pyarrow.parquet.ParquetFile(self._path, read_dictionary=flat)
        rows = min(max(_BATCH_CELLS // max(len(titles), 1), 1 << 12), 1 << 16)
        for batch in file.iter_batches(rows, columns=list(titles.values())):
            columns = {key: self._plain(batch[title], key) for key, title in titles.items()}
            tidy = {key: _tidy(cells, key in verbatim) for key, cells in columns.items()}
            yield pa.table(tidy).to_pandas(use_threads=False)

    def _plain(self, column: Any, key: str) -> Any:
        if not pa.types.is_dictionary(column.type):
            return column
        where = f"column {key!r} of {self._path}"
        try:
            texts = column.dictionary.cast(pa.string())
        except pa.ArrowInvalid:
            raise InputError(f"{where} holds bytes, not text; leave it out with --ignore") from None
        sizes = check_cell_sizes(texts, where)
        unpacked = pc.sum(sizes.take(column.indices), min_count=0).as_py()
        check_packing(self._path.stat().st_size, unpacked, str(self._path), _ADVICE)
        return texts.take(column.indices)


def _tidy(column: Any, verbatim: bool) -> Any:
    if verbatim:
        return column.cast(pa.string())
    if pa.types.is_string(column.type):
        return tidy_text(column)
    return pa.array(tidy_frame(column.to_pandas().to_frame("cells"))["cells"])
