"""Row steps in plain Python: translated, left in Python, and against Phaser."""

import sys
from itertools import islice
from pathlib import Path

import polars as pl

from benchmarks.harness import PROGRAMS, Bench, Timing, peer, remove
from benchmarks.trips import trips_file
from clearwell import Run

_OFF = {"CLEARWELL_TRANSLATE": "off"}
_MADE = {"minutes": pl.Float64, "tip_share": pl.Float64, "payment": pl.String, "note": pl.String}


def bench_phaser(bench: Bench) -> None:
    """Phaser takes minutes and some 7 GB here, so three rows share one run of it."""
    file = trips_file(bench.size(1_000_000), bad=0)
    translated, first = _ours(bench, "plain", file, "columns")
    in_python, second = _ours(bench, "counted", file, "python")
    fifth = bench.folder / "fifth.csv"
    with file.open("rb") as lines:
        fifth.write_bytes(b"".join(islice(lines, 1 + bench.size(1_000_000) // 5)))
    switched_off, third = _ours(bench, "plain", fifth, "python", _OFF)
    phaser, theirs = _time(bench, peer("phaser"), "phaser", "plain", file, repeat=1)
    bench.agree(True, first.equals(theirs), second.equals(theirs))
    bench.agree(True, third.equals(theirs.head(third.height)), third.height > theirs.height / 5.1)
    bench.faster("1 million rows through three row steps, against Phaser", translated, phaser, 75)
    bench.faster("The same, with steps that cannot be translated", in_python, phaser, 15)
    what = "200,000 of those rows with translation off, against a fifth of Phaser's time"
    bench.faster(what, switched_off, Timing(phaser.seconds / 5), 10)


def bench_derive(bench: Bench) -> None:
    file = trips_file(bench.size(1_000_000), bad=0)
    translated, ours = _ours(bench, "plain", file, "columns")
    derived, theirs = _ours(bench, "derive", file, "columns")
    # Polars rounds a near tie in its own way, so these may differ by one in the last place.
    rounded = {"minutes": 0.11, "tip_share": 0.0011}
    close = [(ours[name] - theirs[name]).abs().max() < most for name, most in rounded.items()]
    bench.agree(True, ours.drop(*rounded).equals(theirs.drop(*rounded)), *close)
    bench.within("Three row steps, against the same written with derive", translated, derived, 1.3)


def bench_in_vain(bench: Bench) -> None:
    file = trips_file(bench.size(1_000_000), bad=0)
    tried, ours = _ours(bench, "accented", file, "python")
    untried, theirs = _ours(bench, "accented", file, "python", _OFF)
    bench.agree(True, ours.equals(theirs))
    bench.within("A step that sends every row to Python, against not trying", tried, untried, 1.15)


def _ours(
    bench: Bench, way: str, file: Path, ran_as: str, env: dict[str, str] | None = None
) -> tuple[Timing, pl.DataFrame]:
    result = _time(bench, sys.executable, "clearwell", way, file, env=env)
    (phase,) = Run.open(working_dir=bench.folder / "out").manifest.of_kind("phase")
    bench.agree(ran_as, *(step.ran_as for step in phase.steps[1:]))
    return result


def _time(bench: Bench, python: str, *arguments: object, **options) -> tuple[Timing, pl.DataFrame]:
    """How long the program takes, and the columns of its output that tell the steps' work."""
    timing = bench.time(
        *(python, PROGRAMS / "row_steps.py", *arguments),
        before=lambda: remove(bench.folder, ["out"]),
        **options,
    )
    (saved,) = (bench.folder / "out").glob("clean_output*.csv")
    output = pl.scan_csv(saved, infer_schema=False)
    kept = {"fare_amount": pl.Float64, "forwarded": pl.String, **_MADE}
    return timing, output.select(
        pl.col(name).str.to_lowercase().cast(kept[name])
        for name in output.collect_schema()
        if name in kept
    ).collect()
