"""Every column type and built-in step, and awkward shapes, against hand-written Polars.

These have no target, and guard against regressions.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import PROGRAMS, Bench, cached
from benchmarks.programs.shapes import CASES
from clearwell.tables.json import as_plain_text

_PROGRAM = (sys.executable, PROGRAMS / "shapes.py")


def input_file(name: str, rows: int) -> Path:
    """A case's seeded input, which is made on first use."""

    def write(path: Path) -> None:
        numbers = pl.DataFrame({"n": np.random.default_rng(1).integers(0, 10**6, rows)})
        numbers.select(**CASES[name].data(pl.col("n"))).write_csv(path)

    return cached(f"shapes-{name}-{rows}.csv", write)


def _against_hand(name: str, bench: Bench) -> None:
    case = CASES[name]
    file = input_file(name, bench.size(case.rows))
    ours, hand = (bench.time(*_PROGRAM, way, name, file, repeat=1) for way in ("ours", "hand"))
    mine, theirs = (pl.read_parquet(bench.folder / f"{way}.parquet") for way in ("ours", "hand"))
    bench.agree(True, as_plain_text(mine).equals(theirs))
    bench.as_usual(f"{case.label}, against its twin", ours, hand)


globals().update({f"bench_{name}": partial(_against_hand, name) for name in CASES})
