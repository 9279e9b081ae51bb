"""How quickly a run explains itself, and the diff against Phaser's."""

import json
import sys

import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, peer
from benchmarks.trips import trips_file
from clearwell import Run


def bench_large_run(bench: Bench) -> None:
    rows = bench.size(10_000_000)
    kept = ("--working-dir", "kept")
    variables = ("--var", f"file={trips_file(rows)}", "--var", "url=duckdb:///ours.db")
    run = bench.time(
        *CLEARWELL, "run", PROGRAMS / "trips_clearwell.py", *variables, *kept, repeat=1
    )
    why = bench.time(*CLEARWELL, "why", rows * 2 // 3, *kept)
    bench.under("`why LINE` on a run of 10 million rows", why.seconds, 1, "s")
    (story,) = Run.open(working_dir=bench.folder / "kept").why(rows * 2 // 3)
    where = f"pickup={story.stages[0].rows[0].cells['pickup']}"
    why = bench.time(*CLEARWELL, "why", "--where", where, *kept)
    bench.under("`why --where` on the same", why.seconds, 1, "s")
    diff = bench.time(*CLEARWELL, "diff", "clean", *kept, repeat=1)
    bench.within("Its phase's diff, against the run", diff, run, 1)
    bench.under("Peak memory of that diff", diff.peak_mb, 1000, "MB")
    bench.time(*CLEARWELL, "report", "--out", "report.html", *kept, repeat=1)
    bench.under("Size of its report", (bench.folder / "report.html").stat().st_size / 1e6, 5, "MB")


def bench_sorted_run(bench: Bench) -> None:
    """The rows leave the phase in another order, which is the worst case for both answers."""
    rows = bench.size(10_000_000)
    kept = ("--working-dir", "kept")
    program = (PROGRAMS / "whole_table_step.py", "--var", f"file={trips_file(rows)}")
    run = bench.time(*CLEARWELL, "run", *program, *kept, env={"STEP": "sort_by"}, repeat=1)
    why = bench.time(*CLEARWELL, "why", rows * 2 // 3, *kept)
    bench.under("`why LINE` on 10 million sorted rows", why.seconds, 1, "s")
    diff = bench.time(*CLEARWELL, "diff", *kept, repeat=1)
    bench.within("Their diff, against the run", diff, run, 1)
    bench.under("Peak memory of that diff", diff.peak_mb, 1000, "MB")


def bench_against_phaser(bench: Bench) -> None:
    """A tenth of the rows change in two cells, and one in a hundred is removed."""
    rows = bench.size(25_000)
    old = trips_file(rows, with_id=True)
    trip = pl.col("trip_id").cast(pl.Int64)
    edited = pl.col("dropoff", "total_amount")
    new = pl.read_csv(old, infer_schema=False).filter(trip % 100 != 1)
    new.with_columns(
        pl.when(trip % 10 == 0).then(edited.str.replace(r"\d$", "${0}5")).otherwise(edited)
    ).write_csv(bench.folder / "new.csv")
    program = (PROGRAMS / "differ.py",)
    theirs = bench.time(peer("phaser"), *program, "phaser", old, "new.csv", repeat=1)
    ours = bench.time(sys.executable, *program, "clearwell", old, "new.csv")
    command = bench.time(*CLEARWELL, "diff", old, "new.csv", "--key", "trip_id")
    names = ("phaser.json", "clearwell.json")
    bench.agree(*(json.loads((bench.folder / name).read_text()) for name in names))
    bench.faster(f"`IndexedTableDiffer` on {rows:,} rows, against Phaser's", ours, theirs, 20)
    bench.faster("`clearwell diff` on the same files, against the same", command, theirs, 20)
