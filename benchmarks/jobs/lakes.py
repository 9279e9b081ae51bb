"""The trips job into Delta Lake and Iceberg tables in a local folder, against dlt."""

import os
import shutil
from pathlib import Path

import polars as pl

from benchmarks.harness import PROGRAMS, Bench, Timing, peer
from benchmarks.trips import changed_trips_file, trips_file
from clearwell.common.digests import digest

_ROOT = Path(__file__).parents[2]
_DLT = ("dlt[deltalake,pyiceberg,parquet]==1.31.0", "polars", "sqlalchemy")
# dlt upserts into Iceberg 1,000 rows at a time, with a commit for each, so this job is smaller.
_ROWS_OF_ICEBERG_UPSERT = 20_000


def bench_delta_replace(bench: Bench) -> None:
    _replace(bench, "delta")


def bench_iceberg_replace(bench: Bench) -> None:
    _replace(bench, "iceberg")


def bench_delta_upsert(bench: Bench) -> None:
    _upsert(bench, "delta", bench.size(1_000_000))


def bench_iceberg_upsert(bench: Bench) -> None:
    _upsert(bench, "iceberg", bench.size(_ROWS_OF_ICEBERG_UPSERT))


def bench_delta_memory(bench: Bench) -> None:
    _memory(bench, "delta")


def bench_iceberg_memory(bench: Bench) -> None:
    _memory(bench, "iceberg")


def _replace(bench: Bench, kind: str) -> None:
    file = trips_file(bench.size(1_000_000))
    ours, dlt = _second_loads(bench, kind, "replace", file, file)
    bench.faster(f"Replacing 1 million rows in {kind.title()}, against dlt", ours, dlt, 2)


def _upsert(bench: Bench, kind: str, rows: int) -> None:
    old, new = trips_file(rows, with_id=True), changed_trips_file(rows)
    ours, dlt = _second_loads(bench, kind, "upsert", old, new)
    what = f"Upserting {rows:,} rows into {kind.title()} with 1% changed, against dlt"
    bench.faster(what, ours, dlt, 2)


def _memory(bench: Bench, kind: str) -> None:
    for mode in ("append", "replace"):
        small, large = (
            bench.time(*_ours(trips_file(bench.size(rows)), kind, mode), repeat=1).peak_mb
            for rows in (1_000_000, 10_000_000)
        )
        what = f"Memory to {mode} 10 times the rows in {kind.title()} ({large:.0f} MB)"
        bench.under(what, large / small, 1.5, "times")


def _second_loads(bench: Bench, kind: str, mode: str, old: Path, new: Path) -> list[Timing]:
    """Each program fills its own table from one file. Its load of the other is timed."""
    timings = []
    for name, program in (("ours", _ours), ("dlt", _dlt)):
        lake, filled = bench.folder / name, bench.folder / "filled"
        bench.time(*program(old, kind, mode), repeat=1)
        lake.rename(filled)

        def restore(lake: Path = lake, filled: Path = filled) -> None:
            shutil.rmtree(lake, ignore_errors=True)
            shutil.copytree(filled, lake)

        timings.append(bench.time(*program(new, kind, mode), before=restore))
        shutil.rmtree(filled)
    tables = ("ours/trips" if kind == "delta" else "ours/default/trips", "dlt/main/trips")
    bench.agree(*(_totals(bench.folder / table, kind) for table in tables))
    return timings


def _totals(table: Path, kind: str) -> tuple[int, ...]:
    """Sum up a table with Polars' own reader."""
    if kind == "delta":
        rows = pl.scan_delta(str(table))
    else:
        os.environ["POLARS_ICEBERG_PLANNER"] = "pyiceberg"
        rows = pl.scan_iceberg(str(max(table.glob("metadata/*.metadata.json"))))
    cents = (pl.col("tip_amount", "before_tip") * 100).round().cast(pl.Int64)
    return rows.select(pl.len(), pl.sum("passenger_count"), cents.sum()).collect().row(0)


def _ours(file: Path, kind: str, mode: str) -> tuple[object, ...]:
    variables = ("--var", f"file={file}", "--var", "lake=ours")
    # As dlt does, it runs with only what it needs: PyArrow imports pandas wherever that is at hand.
    python = peer(f"clearwell-lakes-{digest(str(_ROOT))[:8]}", "-e", f"{_ROOT}[delta,iceberg]")
    program = f"{PROGRAMS / 'lakes_clearwell.py'}:{kind}_{mode}"
    return (python, "-m", "clearwell", "run", program, *variables)


def _dlt(file: Path, kind: str, mode: str) -> tuple[object, ...]:
    return (peer("dlt-lakes", *_DLT), PROGRAMS / "lakes_dlt.py", file, kind, "dlt", mode)
