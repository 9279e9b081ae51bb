"""Mode `history` against dlt's scd2 strategy, on a million rows of which 1% have changed."""

import sys
from pathlib import Path

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, JobFailed, Timing, peer
from benchmarks.trips import changed_trips_file, trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_TOTALS = """SELECT count(*), count(valid_to), sum(round(tip_amount * 100)),
    sum(round(tip_amount * 100)) FILTER (WHERE valid_to IS NULL) FROM {}.trips"""


def bench_history_postgres(bench: Bench) -> None:
    # dlt's NOT IN needs room for its hash table, or PostgreSQL compares every pair of rows.
    with databases.run_postgres("work_mem=256MB") as port:
        server = databases.postgres_database(port, "postgres")
        ours, dlt = _second_loads(bench, server, "VACUUM ANALYZE", "CHECKPOINT")
    bench.faster("A history in PostgreSQL with 1% changed, against dlt's scd2", ours, dlt, 2)


def bench_history_duckdb(bench: Bench) -> None:
    import duckdb

    path = bench.folder / "history.duckdb"
    server = databases.Db("duck", f"duckdb:///{path}", lambda: duckdb.connect(path))
    ours, dlt = _second_loads(bench, server, "CHECKPOINT")
    bench.faster("A history in DuckDB with 1% changed, against dlt's scd2", ours, dlt, 2)


def _second_loads(bench: Bench, server: databases.Db, *settling: str) -> tuple[Timing, Timing]:
    """Each program fills its own table from one file. Its load of a changed file is timed."""
    rows = bench.size(1_000_000)
    old, new = trips_file(rows, with_id=True), changed_trips_file(rows)
    programs = {"ours": _ours, "dlt": _dlt}
    for program in programs.values():  # both first, so that neither pays for the server's new logs
        bench.time(*program(old, server.url), repeat=1)
    timings = []
    for schema, program in programs.items():
        table = f"{schema}.trips"
        undo = (
            f"DELETE FROM {table} WHERE valid_from > (SELECT min(valid_from) FROM {table})",
            f"UPDATE {table} SET valid_to = NULL WHERE valid_to IS NOT NULL",
            *settling,
        )
        timings.append(
            bench.time(*program(new, server.url), before=lambda undo=undo: server.sql(*undo))
        )
    totals = [server.sql(_TOTALS.format(schema)) for schema in programs]
    bench.agree(*totals)
    if not totals[0][0][1]:
        raise JobFailed("No version was closed, so the wrong thing was timed.")
    return timings[0], timings[1]


def _ours(file: Path, url: str) -> tuple[object, ...]:
    variables = ("--var", f"file={file}", "--var", f"url={url}")
    return (*CLEARWELL, "run", f"{PROGRAMS / 'history_clearwell.py'}:history", *variables)


def _dlt(file: Path, url: str) -> tuple[object, ...]:
    return (peer("dlt"), PROGRAMS / "history_dlt.py", file, url)
