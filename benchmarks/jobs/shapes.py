"""Every column type and built-in step, and awkward shapes, against hand-written Polars."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import CACHE, PROGRAMS, Bench
from benchmarks.programs.shapes import CASES
from clearwell.tables.json import as_plain_text

_PROGRAM = (sys.executable, PROGRAMS / "shapes.py")


def input_file(name: str, rows: int) -> Path:
    """A case's seeded input, which is made on first use."""
    path = CACHE / "data" / f"shapes-{name}-{rows}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        numbers = pl.DataFrame({"n": np.random.default_rng(1).integers(0, 10**6, rows)})
        unfinished = path.with_suffix(".tmp")
        numbers.select(**CASES[name].data(pl.col("n"))).write_csv(unfinished)
        unfinished.replace(path)
    return path


def _against_hand(name: str, bench: Bench) -> None:
    case = CASES[name]
    file = input_file(name, bench.size(case.rows))
    ours, bare, hand = (bench.time(*_PROGRAM, way, name, file) for way in ("ours", "bare", "hand"))
    mine, theirs = (pl.read_parquet(bench.folder / f"{way}.parquet") for way in ("ours", "hand"))
    bench.agree(True, as_plain_text(mine).equals(theirs))
    bench.within(
        f"{case.label} ({ours.seconds / bare.seconds:.2f}x the bare twin)", ours, hand, 1.5
    )


globals().update({f"bench_{name}": partial(_against_hand, name) for name in CASES})
