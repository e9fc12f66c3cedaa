"""One table of many types, as different tools would save it."""

import csv
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

MERCHANTS = [-7276120921399160430 + last for last in range(4)]  # one float64 for all four


def payments(rows=900):
    """Every column but the id tells a little about fraud."""
    rng = np.random.default_rng(0)
    fraud = rng.random(rows) < 0.25

    def leaning(values, dtype=None):
        places = np.where(fraud & (rng.random(rows) < 0.4), 0, rng.integers(0, len(values), rows))
        return pd.Series(values, dtype=dtype).take(places).array

    days = pd.to_timedelta(rng.integers(0, 900, rows) + 300 * fraud, unit="D")
    return pd.DataFrame(
        {
            "id": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows)],
            "Amount": np.where(
                rng.random(rows) < 0.05, np.nan, rng.lognormal(6 + fraud, 1).round(2)
            ),
            "Points": rng.integers(1000, 9000, rows) + 2000 * fraud,
            "Rate": (1 + rng.random(rows) + fraud / 2).round(3),
            "Abroad": leaning([True, False, None], "boolean"),
            "Shop": leaning(["Café", "atm", "web", None], "str"),
            "Code": leaning(["1e2", "100", "007", "7", "A1"], "str"),
            "Merchant": leaning(MERCHANTS, "Int64"),
            "Opened": pd.Timestamp("2021-01-01") + days,
            "is_fraud": fraud * 1,
        }
    )


def _text(*, separator=",", missing="", flags=("True", "False"), dates="%Y-%m-%d", number=repr):
    def spelled(cell):
        if pd.isna(cell):
            return missing
        if isinstance(cell, bool):
            return flags[not cell]
        if isinstance(cell, pd.Timestamp):
            return cell.strftime(dates)
        return cell if isinstance(cell, str) or abs(cell) > 1e15 else number(cell)

    def save(table, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            lines = ([*map(spelled, row.values())] for row in table.to_dict("records"))
            csv.writer(file, delimiter=separator).writerows([table.columns, *lines])

    return save


def _spark(table, path):
    """Parts with no ending, in which ids are UUIDs and dates INT96."""
    path.mkdir()
    (path / "_SUCCESS").touch()
    ids = pa.array([uuid.UUID(text).bytes for text in table.id], pa.binary(16))
    whole = pa.table(table).set_column(0, "id", pa.ExtensionArray.from_storage(pa.uuid(), ids))
    for number, part in enumerate((whole[:1], whole[:0], whole[1:])):
        pyarrow.parquet.write_table(part, path / f"00000{number}_0", flavor="spark")


SAVERS = {
    "pandas": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "spark": _spark,
    "postgres": _text(separator="\t", missing=r"\N", flags="tf", dates="%Y-%m-%d %H:%M:%S+00"),
    "r": _text(missing="NA", flags=("TRUE", "FALSE")),
    "german": _text(
        separator=";",
        flags=("WAHR", "FALSCH"),
        dates="%d.%m.%Y",
        number=lambda cell: f"{cell:,}".translate(str.maketrans(",.", ".,")),
    ),
    "american": _text(missing="NULL", flags="YN", dates="%m/%d/%y", number="{:,}".format),
}
