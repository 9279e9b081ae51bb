"""A table of trips through SQLAlchemy into DuckDB. Both programs use the same driver."""

import sys
from pathlib import Path

import duckdb
import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, peer, remove
from benchmarks.trips import trips_file
from clearwell import Pipeline, Table

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_MONEY = "^.*(amount|extra|tax|surcharge|fee)$"
_TOTALS = "SELECT count(*), sum(passenger_count), sum(total_amount), max(epoch(dropoff))"


def bench_postgres(bench: Bench) -> None:
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        _fill(bench, server.url)
        server.sql("VACUUM ANALYZE", "CHECKPOINT")
        _compare(bench, "PostgreSQL by psycopg2", server.url.replace(":", "+psycopg2:", 1))


def bench_mysql(bench: Bench) -> None:
    with databases.run_mysql() as port:
        databases.mysql_database(port, None).sql("CREATE DATABASE shop")
        url = databases.mysql_database(port, "shop").url
        _fill(bench, url)
        _compare(bench, "MariaDB by PyMySQL", url.replace(":", "+pymysql:", 1))


def _fill(bench: Bench, url: str) -> None:
    """Make a table of integers, times, text, a float and nine decimals."""
    trips = pl.scan_csv(trips_file(bench.size(500_000), bad=0), try_parse_dates=True)
    trips = trips.with_columns(pl.col(_MONEY).cast(pl.Decimal(10, 2)))
    working_dir = bench.folder / "filling"
    Pipeline("fill", source=trips, target=Table(url, "trips"), working_dir=working_dir).run()


def _compare(bench: Bench, route: str, url: str) -> None:
    load = ("load", f"sqlalchemy+{url}", "ours.duckdb", "--source-table", "trips")
    ours = bench.time(*CLEARWELL, *load, before=lambda: remove(bench.folder, ["ours.*"]))
    dlt = bench.time(
        *(peer("dlt"), PROGRAMS / "sqlalchemy_dlt.py", url, "theirs.duckdb"),
        before=lambda: remove(bench.folder, ["theirs.*", "dlt"]),
    )
    bench.agree(_totals(bench, "ours", "main"), _totals(bench, "theirs", "copied"))
    rows = f"{bench.size(500_000):,} rows"
    bench.faster(f"{rows} from {route}, against dlt's PyArrow backend", ours, dlt, 1)


def _totals(bench: Bench, name: str, schema: str) -> object:
    with duckdb.connect(bench.folder / f"{name}.duckdb") as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return connection.execute(f"{_TOTALS} FROM {schema}.trips").fetchall()
