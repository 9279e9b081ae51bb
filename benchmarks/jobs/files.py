"""Each kind of file against its library's plain read and write, and `load` against dlt."""

import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, cached, peer, remove
from benchmarks.trips import trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_FILES = 1000
_TOTALS = "SELECT count(*), sum(passenger_count), max(pickup)::TIMESTAMP::DATE FROM trips"


def bench_gzip(bench: Bench) -> None:
    _against_plain(bench, "gzip CSV", _made(_gzip, bench.size(1_000_000), "csv.gz"))


def bench_quoted(bench: Bench) -> None:
    _against_plain(bench, "Heavily quoted CSV", _made(_quoted, bench.size(1_000_000), "csv"))


def bench_sparse(bench: Bench) -> None:
    _against_plain(bench, "Sparse CSV of 67 columns", _made(_sparse, bench.size(400_000), "csv"))


def bench_jsonl(bench: Bench) -> None:
    _against_plain(bench, "JSON Lines", _made(_jsonl, bench.size(500_000), "jsonl"))


def bench_xlsx(bench: Bench) -> None:
    _against_plain(bench, "xlsx", _made(_xlsx, bench.size(50_000), "xlsx"))


def bench_many(bench: Bench) -> None:
    folder = _made(_many, bench.size(200) * _FILES, "d")
    _against_plain(bench, "1,000 small files", folder / "*.csv")


def bench_load_csv(bench: Bench) -> None:
    _against_dlt(bench, "csv", trips_file(bench.size(1_000_000), bad=0))


def bench_load_postgres(bench: Bench) -> None:
    with databases.run_postgres() as port:
        url = databases.postgres_url(port, "postgres")
        file = trips_file(bench.size(1_000_000), bad=0)
        subprocess.run(
            [*CLEARWELL, "load", file, url, "--table=trips"],
            cwd=bench.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        _against_dlt(bench, "postgres", url, "--source-table=trips")


def bench_memory(bench: Bench) -> None:
    rows = bench.size(500_000)
    kinds = {
        "CSV": (_plain, "csv"),
        "gzip": (_gzip, "csv.gz"),
        "JSON Lines": (_jsonl, "jsonl"),
        "Parquet": (_parquet, "parquet"),
    }
    for what, (make, suffix) in kinds.items():
        small, large = (
            _convert(bench, _made(make, count, suffix)).peak_mb for count in (rows, rows * 10)
        )
        label = f"{what}: peak memory at ten times the rows ({large:,.0f} MB against {small:,.0f})"
        bench.under(label, large / small, 1.25, "times")


def _convert(bench: Bench, path: Path) -> Timing:
    return bench.time(*CLEARWELL, "load", path, "ours.parquet", "--all-text", repeat=1)


def _against_plain(bench: Bench, what: str, path: Path) -> None:
    ours = _convert(bench, path)
    plain = bench.time(sys.executable, PROGRAMS / "files_plain.py", path, "plain.parquet", repeat=1)
    mine, theirs = (pl.read_parquet(bench.folder / f"{n}.parquet") for n in ("ours", "plain"))
    bench.agree(True, mine.cast(theirs.schema).equals(theirs))
    bench.as_usual(f"{what}, against its library's plain read and write", ours, plain)


def _against_dlt(bench: Bench, kind: str, source: object, *flags: str) -> None:
    ours = bench.time(
        *(*CLEARWELL, "load", source, "ours.duckdb", "--table=trips", *flags),
        before=lambda: remove(bench.folder, ["ours.duckdb*"]),
    )
    dlt = bench.time(
        *(peer("dlt"), PROGRAMS / "load_dlt.py", kind, source, "theirs.duckdb"),
        before=lambda: remove(bench.folder, ["theirs*", "dlt"]),
    )
    totals = []
    for name in ("ours", "theirs"):
        with duckdb.connect(bench.folder / f"{name}.duckdb") as connection:
            totals.append(connection.execute(_TOTALS).fetchone())
    bench.agree(*totals)
    bench.faster(f"`load` of 1 million rows, {kind} to DuckDB, against dlt", ours, dlt, 2)


def _made(make: Callable[[int, Path], object], rows: int, suffix: str) -> Path:
    """A seeded input, which is made on first use."""
    return cached(f"files{make.__name__}-{rows}.{suffix}", partial(make, rows))


def _trips(rows: int) -> pl.LazyFrame:
    return pl.scan_csv(trips_file(rows, bad=0)).drop("ehail_fee")


def _plain(rows: int, path: Path) -> None:
    path.symlink_to(trips_file(rows, bad=0))


def _gzip(rows: int, path: Path) -> None:
    with trips_file(rows, bad=0).open("rb") as plain, gzip.open(path, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)


def _jsonl(rows: int, path: Path) -> None:
    _trips(rows).sink_ndjson(path)


def _parquet(rows: int, path: Path) -> None:
    _trips(rows).sink_parquet(path)


def _xlsx(rows: int, path: Path) -> None:
    _trips(rows).collect().write_excel(path)


def _quoted(rows: int, path: Path) -> None:
    """Every cell is quoted, and the notes hold commas, quotes and line breaks."""
    notes = pl.Series(["left at door, wet", 'a 5" dent', "line one\nline two", "none"])
    picked = notes.gather(np.random.default_rng(1).integers(0, len(notes), rows))
    frame = _trips(rows).collect()[:, :11].with_columns(note=picked)
    frame.write_csv(path, quote_style="always")


def _sparse(rows: int, path: Path) -> None:
    """Four full columns, and 63 of which most cells are empty."""
    random = np.random.default_rng(2)
    measures = {
        f"measure_{at}": pl.Series(np.round(random.random(rows) * 1000, 3)).set(
            pl.Series(random.random(rows) < 0.7), None
        )
        for at in range(63)
    }
    _trips(rows).collect()[:, :4].with_columns(**measures).write_csv(path)


def _many(rows: int, path: Path) -> None:
    path.mkdir(exist_ok=True)
    for at, part in enumerate(_trips(rows).collect().iter_slices(rows // _FILES)):
        part.write_csv(path / f"{at:04}.csv")
