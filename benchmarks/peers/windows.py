"""Window features in Polars and in DuckDB. Each takes its own table, and keeps the rows' order."""

from collections.abc import Sequence

import duckdb
import polars as pl

from qfraud.features.history.spec import Aggregate


def with_polars(table: pl.DataFrame, aggregates: Sequence[Aggregate], delay: int) -> pl.DataFrame:
    """Each window is summed once. One that ends a delay ago is the difference of two."""
    sums: dict[str, pl.Expr] = {}

    def total(column: str, by: tuple[str, ...], seconds: float) -> pl.Expr:
        name = f"{column} {by} {seconds}"
        rolling = pl.col(column).rolling_sum_by("time", f"{int(seconds)}i", closed="left")
        sums[name] = rolling.over(by)
        return pl.col(name).fill_null(0)

    def late(column: str, aggregate: Aggregate) -> pl.Expr:
        by, window = aggregate.by, aggregate.window
        return total(column, by, delay + window - 1) - total(column, by, delay - 1)

    def feature(a: Aggregate) -> pl.Expr:
        if a.measure == "frauds":
            return late("fraud", a)
        if a.measure == "fraud_share":
            return late("fraud", a) / late("one", a).clip(1)
        count = total("one", a.by, a.window)
        return (
            count
            if a.measure == "count"
            else pl.col("amount") * count / total("amount", a.by, a.window)
        )

    features = [feature(aggregate).alias(aggregate.name) for aggregate in aggregates]
    return table.lazy().with_columns(**sums).select(features).collect()


def with_duckdb(
    database: duckdb.DuckDBPyConnection, aggregates: Sequence[Aggregate], delay: int
) -> dict[str, object]:
    def feature(a: Aggregate) -> str:
        first, last = (a.window, 1) if "fraud" not in a.measure else (delay + a.window - 1, delay)
        frame = f"RANGE BETWEEN {first:.0f} PRECEDING AND {last} PRECEDING"
        window = f"OVER (PARTITION BY {', '.join(a.by)} ORDER BY time {frame})"
        return {
            "count": f"count(*) {window}",
            "amount_ratio": f"amount / avg(amount) {window}",
            "frauds": f"coalesce(sum(fraud) {window}, 0)::BIGINT",
            "fraud_share": f"coalesce(avg(fraud) {window}, 0)",
        }[a.measure]

    columns = ", ".join(f'{feature(aggregate)} AS "{aggregate.name}"' for aggregate in aggregates)
    return database.sql(f"SELECT {columns} FROM transactions ORDER BY rowid").fetchnumpy()
