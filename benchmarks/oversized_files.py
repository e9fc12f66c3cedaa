"""Files past each of the reader's limits. None takes much memory to write."""

import gzip
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from qfraud.data.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS

_HEADER, _ROWS = b"amount,Class\n", b"1,0\n" * (1 << 20)
CAUSES = {
    "bomb.csv.gz": "times its size",
    "bomb.zip": "times its size",
    "bomb.parquet": "times its size",
    "endless-line.csv": "line 2 is longer than the limit",
    "long-cell.csv": "cell over the limit",
    "wide.csv": "columns; the limit is",
    "wide.parquet": "columns; the limit is",
}


def write_oversized(path: Path) -> Path:
    """`path` is named like one of CAUSES."""
    match path.name:
        case "bomb.csv.gz":  # 10 GiB
            path.write_bytes(gzip.compress(_HEADER) + gzip.compress(_ROWS) * 2560)
        case "bomb.zip":  # 280 MiB
            with (
                zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
                archive.open("bomb.csv", "w") as file,
            ):
                file.writelines([_HEADER, *[b"\n" * len(_ROWS)] * 70])
        case "bomb.parquet":  # 6 GB
            notes = pa.DictionaryArray.from_arrays([0] * 60_000, ["x" * 100_000])
            pyarrow.parquet.write_table(pa.table({"note": notes, "Class": [0, 1] * 30_000}), path)
        case "endless-line.csv":  # 10 GiB, as a hole that takes no room on disk
            with path.open("wb") as file:
                file.write(_HEADER)
                file.truncate(10 << 30)
        case "long-cell.csv":
            path.write_bytes(_HEADER + b"1,0\n" + b"x" * (MAX_CELL_CHARACTERS + 1) + b",1\n")
        case "wide.csv":
            path.write_text(",".join(f"c{place}" for place in range(300_000)) + "\n")
        case "wide.parquet":
            table = pa.table({f"c{place}": [0] for place in range(MAX_COLUMNS + 1)})
            pyarrow.parquet.write_table(table, path)
    return path
