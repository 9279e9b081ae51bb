"""Runs under a memory cap, each killed if it takes more, and commands whose memory must be flat."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, remove
from benchmarks.jobs.databases import databases
from benchmarks.trips import trips_file

_CAP = 250_000_000
_CAPPED = {"CLEARWELL_MAX_MEMORY": str(_CAP), "KILL_AT_BYTES": str(_CAP)}
_TOTALS = "SELECT count(*), sum(passenger_count) FROM trips"


def bench_sqlite(bench: Bench) -> None:
    def totals() -> object:
        with closing(sqlite3.connect(bench.folder / "ours.db")) as connection:
            return connection.execute(_TOTALS).fetchall()

    _trips(bench, "SQLite", "sqlite:///ours.db", lambda: remove(bench.folder, ["ours.db*"]), totals)


def bench_postgres(bench: Bench) -> None:
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")

        def empty() -> None:
            server.sql("DROP TABLE IF EXISTS trips", "CHECKPOINT")

        _trips(bench, "PostgreSQL", server.url, empty, lambda: server.sql(_TOTALS))


def bench_duckdb(bench: Bench) -> None:
    """DuckDB goes somewhat over the limit that it is given, but must not grow with the table."""
    command = _trips_command(trips_file(bench.size(10_000_000)), "duckdb:///ours.db")
    timing = bench.time(*command, "--max-memory", "500MiB", repeat=1)
    bench.under("10 million trips rows into DuckDB, with a 500 MB cap", timing.peak_mb, 625, "MB")


def bench_pruning(bench: Bench) -> None:
    """The second run removes the first one's tables, and keeps the rows that explain it."""
    command = _trips_command(trips_file(bench.size(3_000_000), with_id=True), "sqlite:///ours.db")
    command += ("--working-dir", "runs")
    bench.time(*command, env=_CAPPED, repeat=1)
    _under_cap(bench, "A later run of 3 million rows, which prunes the first", *command)


def bench_large_cells(bench: Bench) -> None:
    count = bench.size(5_000)
    ids = pl.int_range(count).alias("id")
    words = np.random.default_rng(0).bytes(50_000).hex()  # mere padding would pack to nothing
    notes = pl.format("{} {}", ids, pl.lit(words)).str.head(100_000).alias("note")
    pl.select(ids, notes).write_csv(bench.folder / "notes.csv")
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        routes = {
            "CSV to SQLite": ("notes.csv", "sqlite:///notes.db"),
            "CSV to PostgreSQL": ("notes.csv", server.url),
            "PostgreSQL to Parquet": (server.url, "notes.parquet", "--source-table", "notes"),
            "Parquet to JSON Lines": ("notes.parquet", "notes.jsonl"),
        }
        for route, arguments in routes.items():
            _under_cap(bench, f"Cells of 100 kB, {route}", *CLEARWELL, "load", *arguments)
        bench.agree(server.sql("SELECT sum(length(note)) FROM notes"), [(count * 100_000,)])
    bench.agree(
        pl.scan_ndjson(bench.folder / "notes.jsonl").select(pl.len()).collect().item(), count
    )


def bench_whole_table_steps(bench: Bench) -> None:
    file = trips_file(bench.size(3_000_000), with_id=True)
    for step in ("sort_by", "drop_duplicate_rows", "check_unique", "lookup"):
        _under_cap(bench, f"`{step}` on 3 million rows", *_whole_table_step(file), STEP=step)


def bench_flat(bench: Bench) -> None:
    """A tenth of the rows are rejected, so that the rejects grow with the table."""
    peaks: dict[str, list[float]] = {"lookup": [], "rejects --out": [], "report": []}
    for rows in (bench.size(1_000_000), bench.size(5_000_000)):
        file = trips_file(rows, bad=0.1, with_id=True)
        lookup = bench.time(*_whole_table_step(file), env={"STEP": "lookup"}, repeat=1)
        peaks["lookup"].append(lookup.peak_mb)
        kept = ("--working-dir", f"runs-{rows}")
        bench.time(*_trips_command(file, f"sqlite:///{rows}.db"), *kept, repeat=1)
        for name, out in (("rejects --out", "rejects.csv"), ("report", "report.html")):
            command = (*CLEARWELL, name.split()[0], "--out", f"{rows}-{out}", *kept)
            peaks[name].append(bench.time(*command, repeat=1).peak_mb)
    for name, (small, large) in peaks.items():
        what = f"Peak memory of `{name}` at five times the rows ({small:.0f} MB, {large:.0f} MB)"
        bench.under(what, large / small, 1.25, "x")


def _trips(
    bench: Bench, name: str, url: str, empty: Callable[[], None], totals: Callable[[], object]
) -> None:
    command = _trips_command(trips_file(bench.size(10_000_000)), url)
    uncapped = bench.time(*command, before=empty, repeat=1)
    expected = totals()
    empty()
    capped = _under_cap(bench, f"10 million trips rows into {name}", *command)
    bench.agree(expected, totals())
    bench.within("The same, against no cap", capped, uncapped, 1.3)


def _under_cap(bench: Bench, what: str, *command: object, **env: str) -> Timing:
    timing = bench.time(*command, env=_CAPPED | env, repeat=1)
    bench.under(f"{what}, under a cap", timing.peak_mb * 2**20 / 1e6, _CAP / 1e6, "MB")
    return timing


def _trips_command(file: Path, url: str) -> tuple[object, ...]:
    variables = ("--var", f"file={file}", "--var", f"url={url}")
    return (*CLEARWELL, "run", PROGRAMS / "trips_clearwell.py", *variables)


def _whole_table_step(file: Path) -> tuple[object, ...]:
    return (*CLEARWELL, "run", PROGRAMS / "whole_table_step.py", "--var", f"file={file}")
