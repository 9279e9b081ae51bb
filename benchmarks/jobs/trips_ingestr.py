"""The trips job into each database, against ingestr's copy of the same rows.

ingestr cannot set a row aside, so its file has no bad rows. It also adds no column.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing

import duckdb

from benchmarks import copiers
from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, remove
from benchmarks.jobs.databases import databases
from benchmarks.trips import trips_file

_COUNT = "SELECT count(*) FROM trips"


def bench_duckdb(bench: Bench) -> None:
    _into_file(bench, "DuckDB", "duckdb", duckdb.connect)


def bench_sqlite(bench: Bench) -> None:
    _into_file(bench, "SQLite", "sqlite", sqlite3.connect)


def bench_postgres(bench: Bench) -> None:
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")

        def empty() -> None:
            server.sql("DROP TABLE IF EXISTS trips", "CHECKPOINT")

        _compare(bench, "PostgreSQL", server.url, "public", empty, server.sql)


def bench_mariadb(bench: Bench) -> None:
    with databases.run_mysql() as port:
        databases.mysql_database(port, None).sql("CREATE DATABASE shop")
        server = databases.mysql_database(port, "shop")

        def empty() -> None:
            server.sql("DROP TABLE IF EXISTS trips")

        _compare(bench, "MariaDB", server.url, "shop", empty, server.sql)


def _into_file(bench: Bench, name: str, scheme: str, connect: Callable) -> None:
    path = bench.folder / "copy.db"

    def query(statement: str) -> list[tuple]:
        with closing(connect(path)) as connection:
            return connection.execute(statement).fetchall()

    url = f"{scheme}:///{path}"
    _compare(bench, name, url, "main", lambda: remove(bench.folder, ["copy.db*"]), query)


def _compare(
    bench: Bench, name: str, url: str, schema: str, empty: Callable[[], None], query: Callable
) -> None:
    rows = bench.size(1_000_000)
    file = trips_file(rows)
    variables = ("--var", f"file={file}", "--var", f"url={url}")
    ours = bench.time(*CLEARWELL, "run", PROGRAMS / "trips_clearwell.py", *variables, before=empty)
    bench.agree(query(_COUNT)[0][0], rows - file.read_bytes().count(b",two,"))

    program, env = copiers.ingestr()
    env |= {"SOURCE_URI": f"csv://{trips_file(rows, bad=0)}", "DESTINATION_URI": url}
    tables = ("--source-table", "trips", "--dest-table", f"{schema}.trips")
    theirs = bench.time(program, "ingest", "--yes", *tables, before=empty, env=env)
    bench.agree(query(_COUNT)[0][0], rows)
    bench.faster(f"1 million rows into a new {name} table, against ingestr", ours, theirs, 2)
