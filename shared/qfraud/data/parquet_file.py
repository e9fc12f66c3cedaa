"""The reader of Parquet files."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from qfraud.core.errors import InputError
from qfraud.data.limits import check_columns, check_packing
from qfraud.data.shard_file import CARD_KEY
from qfraud.data.spelling import SAMPLE_ROWS
from qfraud.data.tidy import Convert, check_cell_sizes, is_text

_BATCH_CELLS = 1 << 20
_ADVICE = "save it as CSV"


class ParquetFile:
    """A Parquet file, read batch by batch after its unpacked size is checked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        file = pyarrow.parquet.ParquetFile(path)
        self._schema = file.schema_arrow
        self.titles: list[str] = self._schema.names
        self.is_shard = CARD_KEY in (self._schema.metadata or {})
        check_columns(len(self.titles), str(path))
        about = file.metadata
        unpacked = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        # Repeated values take no room in the file, so count at least a byte for each cell.
        unpacked = max(unpacked, about.num_rows * about.num_columns)
        check_packing(path.stat().st_size, unpacked, str(path), _ADVICE)

    def sample(self) -> list[list[str]]:
        texts = {f.name: place for place, f in enumerate(self._schema) if is_text(f.type)}
        columns, _ = next(self._batches(texts, SAMPLE_ROWS), ({}, 0))
        return [columns[t].drop_null().to_pylist() if t in columns else [] for t in self.titles]

    def categorical(self) -> list[str]:
        """The columns that pandas wrote from its type for categories."""
        columns = (self._schema.pandas_metadata or {}).get("columns", ())
        return [
            column["field_name"] for column in columns if column["pandas_type"] == "categorical"
        ]

    def batches(self, places: Mapping[str, int], convert: Convert) -> Iterator[pd.DataFrame]:
        rows = min(max(_BATCH_CELLS // max(len(places), 1), 1 << 12), 1 << 16)
        return starmap(convert, self._batches(places, rows))

    def _batches(
        self, places: Mapping[str, int], rows: int
    ) -> Iterator[tuple[dict[str, Any], int]]:
        titles = {key: self.titles[place] for key, place in places.items()}
        # Read dictionaries, so that a long text repeated in every row is measured before copying.
        flat = [field.name for field in self._schema if not pa.types.is_nested(field.type)]
        # Spark's INT96 dates would wrap round after 2262 in the default unit.
        file = pyarrow.parquet.ParquetFile(
            self._path, read_dictionary=flat, coerce_int96_timestamp_unit="us"
        )
        for batch in file.iter_batches(rows, columns=list(titles.values())):
            yield {key: self._plain(batch[title], key) for key, title in titles.items()}, len(batch)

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
