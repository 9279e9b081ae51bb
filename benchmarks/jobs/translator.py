"""Row steps in plain Python: translated, left in Python, and against Phaser."""

import sys
from itertools import islice, product
from pathlib import Path

import polars as pl

from benchmarks.harness import PROGRAMS, Bench, Timing, peer, remove
from benchmarks.trips import trips_file
from clearwell import Run

_OFF = {"CLEARWELL_TRANSLATE": "off"}
_MADE = {"minutes": pl.Float64, "tip_share": pl.Float64, "payment": pl.String, "note": pl.String}


def bench_phaser(bench: Bench) -> None:
    """Steps that take `**kwargs`. Phaser gets a fifth of the rows, to finish within a minute."""
    file, fifth = trips_file(bench.size(1_000_000), bad=0), _first_fifth(bench)
    phaser, theirs = _time(bench, peer("phaser"), "phaser", "styled", fifth, repeat=1)
    fivefold = Timing(phaser.seconds * 5)

    def checked(way: str, rows: Path, ran_as: str, env: dict[str, str] | None = None) -> Timing:
        timing, ours = _ours(bench, way, rows, ran_as, env)
        bench.agree(True, theirs.equals(ours.head(theirs.height)))
        bench.agree(5 if rows == file else 1, round(ours.height / theirs.height))
        return timing

    what = "1 million rows in Phaser's style, against five times Phaser's time for 200,000"
    bench.faster(what, checked("styled", file, "columns"), fivefold, 100)
    what = "The same, with steps that cannot be translated"
    bench.faster(what, checked("counted", file, "python"), fivefold, 15)
    what = "200,000 of those rows, against Phaser"
    bench.faster(what, checked("styled", fifth, "columns"), phaser, 40)
    what = "The same, with translation off"
    bench.faster(what, checked("styled", fifth, "python", _OFF), phaser, 10)


def bench_pure_calls(bench: Bench) -> None:
    tried, untried = _on_and_off(bench, "repeating", bench.size(1_000_000), None)
    bench.faster("Pure calls on values that repeat, against translation off", tried, untried, 1.3)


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
    ways = {
        "failing": ("A step that sends every row to Python", "python"),
        "never repeating": ("Pure calls on values that never repeat", None),
    }
    for (way, (what, ran_as)), rows in product(ways.items(), (20_000, 300_000)):
        timings = _on_and_off(bench, way, bench.size(rows), ran_as)
        bench.within(f"{what}, on {rows:,} rows, against not trying", *timings, 1.15)


def _on_and_off(bench: Bench, way: str, rows: int, ran_as: str | None) -> tuple[Timing, Timing]:
    file = trips_file(rows, bad=0)
    tried, ours = _ours(bench, way, file, ran_as)
    untried, theirs = _ours(bench, way, file, "python", _OFF)
    bench.agree(True, ours.equals(theirs))
    return tried, untried


def _first_fifth(bench: Bench) -> Path:
    rows = bench.size(1_000_000)
    fifth = bench.folder / "fifth.csv"
    with trips_file(rows, bad=0).open("rb") as lines:
        fifth.write_bytes(b"".join(islice(lines, 1 + rows // 5)))
    return fifth


def _ours(
    bench: Bench, way: str, file: Path, ran_as: str | None, env: dict[str, str] | None = None
) -> tuple[Timing, pl.DataFrame]:
    result = _time(bench, sys.executable, "clearwell", way, file, env=env)
    (phase,) = Run.open(working_dir=bench.folder / "out").manifest.of_kind("phase")
    if ran_as is not None:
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
