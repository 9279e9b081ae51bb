"""A run by a cursor that finds nothing new in a large, indexed table."""

import sqlite3
import sys
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.harness import CLEARWELL, Bench, cached

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_TABLE = "CREATE TABLE events (id BIGINT PRIMARY KEY, updated_at {time}, amount INT)"
_INDEX = "CREATE INDEX by_time ON events (updated_at)"
_LATEST_ROWS = 10_000
_PIPELINE = """
from clearwell import Pipeline, Table

source = Table({url!r}, "events", cursor={cursor!r})
target = Table("sqlite:///{name}.db", "events", mode="append")
pipeline = Pipeline("events", source=source, target=target)
"""


def bench_nothing_new_in_postgres(bench: Bench) -> None:
    rows = bench.size(10_000_000)
    fill = f"""INSERT INTO events SELECT n, timestamp '2024-01-01' + n * interval '1 s', n % 100
        FROM generate_series(1, {rows}) AS n"""
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        server.sql(_TABLE.format(time="TIMESTAMP"), fill, _INDEX, "VACUUM ANALYZE")
        _time_later_runs(bench, "PostgreSQL", server.url, rows, loaded_whole_by="updated_at")


def bench_nothing_new_in_mariadb(bench: Bench) -> None:
    rows = bench.size(10_000_000)
    fill = f"""INSERT INTO events SELECT seq, '2024-01-01' + INTERVAL seq SECOND, seq % 100
        FROM seq_1_to_{rows}"""
    with databases.run_mysql() as port:
        databases.mysql_database(port, None).sql("CREATE DATABASE shop")
        server = databases.mysql_database(port, "shop")
        server.sql(_TABLE.format(time="DATETIME"), fill, _INDEX, "ANALYZE TABLE events")
        _time_later_runs(bench, "MariaDB", server.url, rows)


def bench_nothing_new_in_sqlite(bench: Bench) -> None:
    rows = bench.size(10_000_000)
    fill = f"""WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers
        WHERE n < {rows})
        INSERT INTO events SELECT n, datetime('2024-01-01', n || ' seconds'), n % 100
        FROM numbers"""

    def write(path: Path) -> None:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(";".join([_TABLE.format(time="TIMESTAMP"), fill, _INDEX]))

    _time_later_runs(bench, "SQLite", f"sqlite:///{cached(f'events-{rows}.db', write)}", rows)


def _time_later_runs(
    bench: Bench, database: str, url: str, rows: int, loaded_whole_by: str | None = None
) -> None:
    """Load the table's latest rows by each cursor, and then time the runs that follow.

    One cursor may load them all, to show that the target's size does not count either.
    """
    for column in ("updated_at", "id"):
        first = 1 if column == loaded_whole_by else max(1, rows - _LATEST_ROWS + 1)
        initial = first if column == "id" else str(datetime(2024, 1, 1) + timedelta(seconds=first))
        cursor = {"column": column, "initial": initial}
        program = bench.folder / f"by_{column}.py"
        program.write_text(_PIPELINE.format(url=url, cursor=cursor, name=column))
        bench.time(*CLEARWELL, "run", program, repeat=1)
        later = bench.time(*CLEARWELL, "run", program)
        with closing(sqlite3.connect(bench.folder / f"{column}.db")) as target:
            (count,) = target.execute("SELECT count(*) FROM events").fetchone()
        bench.agree(count, rows - first + 1)
        what = f"Nothing new by {column} in {rows:,} rows of {database}"
        bench.under(what, later.seconds, 1, "s")
