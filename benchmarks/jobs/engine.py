"""The trips job into DuckDB and SQLite: speed, memory, and the cost of bad rows."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import duckdb

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, peer, remove
from benchmarks.trips import trips_file
from clearwell import Run

_TOTALS = "SELECT count(*), sum(passenger_count), sum(round(before_tip * 100)) FROM trips"


def bench_duckdb(bench: Bench) -> None:
    ours, dlt, by_hand = _three_ways(bench, bench.size(1_000_000), "duckdb")
    bench.faster("1 million rows into DuckDB, against dlt fed Arrow", ours, dlt, 2)
    bench.within("The same, against hand-written Polars", ours, by_hand, 1.25)


def bench_sqlite(bench: Bench) -> None:
    ours, dlt, by_hand = _three_ways(bench, bench.size(1_000_000), "sqlite")
    bench.faster("1 million rows into SQLite, against dlt fed Arrow", ours, dlt, 5)
    bench.within("The same, against hand-written Polars", ours, by_hand, 1.25)


def bench_small(bench: Bench) -> None:
    ours, dlt, _ = _three_ways(bench, 1000, "duckdb")
    bench.faster("1,000 rows into DuckDB, against dlt", ours, dlt, 2.5)


def bench_memory(bench: Bench) -> None:
    ten, thirty = (
        _ours(bench, trips_file(bench.size(rows)), "sqlite", repeat=1).peak_mb
        for rows in (10_000_000, 30_000_000)
    )
    bench.under("Peak memory, 10 million rows into SQLite", ten, 750, "MB")
    bench.under("Peak memory at 30 million rows", thirty, round(ten), "MB")


def bench_whole_table_steps(bench: Bench) -> None:
    """The file has 1 GB, and as a frame of text it would take 3 GB."""
    file = trips_file(bench.size(10_000_000))
    for step in ("sort_by", "drop_duplicate_rows", "check_unique"):
        command = (*CLEARWELL, "run", PROGRAMS / "whole_table_step.py", "--var", f"file={file}")
        peak = bench.time(*command, env={"STEP": step}, repeat=1).peak_mb
        bench.under(f"Peak memory of `{step}` on 10 million rows", peak, 750, "MB")


def bench_bad_rows(bench: Bench) -> None:
    rows = bench.size(1_000_000)
    clean = _ours(bench, trips_file(rows, bad=0), "duckdb")
    # A run that rejects every row fails, as it should.
    fails = (
        sys.executable,
        "-c",
        "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]) != 1)",
    )
    bad = _ours(bench, trips_file(rows, bad=1), "duckdb", wrapper=fails)
    bench.agree(Run.open(working_dir=bench.folder / ".clearwell").events().height, rows)
    bench.within("Every row bad, with every event kept, against a clean file", bad, clean, 2)


def _ours(bench: Bench, file: Path, database: str, repeat: int | None = None, wrapper=()) -> Timing:
    variables = ("--var", f"file={file}", "--var", f"url={database}:///ours.db")
    return bench.time(
        *(*wrapper, *CLEARWELL, "run", PROGRAMS / "trips_clearwell.py", *variables),
        before=lambda: remove(bench.folder, ["ours.db*"]),
        repeat=repeat,
    )


def _three_ways(bench: Bench, rows: int, database: str) -> tuple[Timing, Timing, Timing]:
    file = trips_file(rows)
    ours = _ours(bench, file, database)
    dlt = bench.time(
        *(peer("dlt"), PROGRAMS / "trips_dlt.py", file, database, "theirs.db"),
        before=lambda: remove(bench.folder, ["theirs*", "dlt"]),
        repeat=1 if database == "sqlite" else None,
    )
    by_hand = bench.time(
        *(sys.executable, PROGRAMS / "trips_polars.py", file, database, "hand.db"),
        before=lambda: remove(bench.folder, ["hand.db*"]),
    )
    connect = duckdb.connect if database == "duckdb" else sqlite3.connect
    totals = []
    for name in ("ours.db", "theirs.db", "hand.db"):
        with closing(connect(bench.folder / name)) as connection:
            totals.append(connection.execute(_TOTALS).fetchone())
    bench.agree(*totals)
    return ours, dlt, by_hand
