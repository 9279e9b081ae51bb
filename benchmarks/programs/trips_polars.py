"""The trips job by hand: in memory, straight to the bulk loader, with no checkpoints or reasons.

trips_polars.py FILE duckdb|sqlite PATH
"""

import sys

import polars as pl
from trips_columns import FLOATS, INTEGERS, TIMES


def clean(text: pl.LazyFrame) -> pl.LazyFrame:
    """Typed rows, without those that have a cell that does not cast."""
    casts = {name: pl.col(name).cast(pl.Int64, strict=False) for name in INTEGERS}
    casts |= {name: pl.col(name).cast(pl.Float64, strict=False) for name in FLOATS}
    casts |= {
        name: pl.col(name).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False) for name in TIMES
    }
    bad = pl.any_horizontal(
        cast.is_null() & pl.col(name).is_not_null() for name, cast in casts.items()
    )
    typed = text.with_columns(**casts, bad=bad).filter(~pl.col("bad")).drop("bad")
    return typed.with_columns(before_tip=pl.col("total_amount") - pl.col("tip_amount"))


def main(file: str, database: str, path: str) -> None:
    trips = clean(pl.scan_csv(file, infer_schema=False)).collect()
    if database == "duckdb":
        import duckdb

        with duckdb.connect(path) as connection:
            connection.register("cleaned", trips.to_arrow())
            connection.execute("CREATE OR REPLACE TABLE trips AS SELECT * FROM cleaned")
    else:
        from adbc_driver_sqlite import dbapi

        with dbapi.connect(path) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("trips", trips.to_arrow(), mode="replace")
            connection.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
