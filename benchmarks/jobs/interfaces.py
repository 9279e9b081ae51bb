"""One job through each interface, small and large, against hand-written Polars."""

import shutil
import statistics
import sys
import time

import numpy as np
import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing
from benchmarks.jobs.server import call, end_of, serving, trigger_for

_COMMANDS = {
    "Python": (sys.executable, "orders.py"),
    "The command": (*CLEARWELL, "run", "orders.py"),
    "YAML": (*CLEARWELL, "run", "in_yaml.yaml"),
    "Fluent": (sys.executable, "in_fluent.py"),
    "Blocks": (*CLEARWELL, "run", "blocks"),
}


def bench_small(bench: Bench) -> None:
    _each_way(bench, 1000)


def bench_large(bench: Bench) -> None:
    _each_way(bench, bench.size(1_000_000))


def bench_tenfold(bench: Bench) -> None:
    timings = []
    for rows in (1_000_000, 10_000_000):
        _prepare(bench, bench.size(rows))
        timings.append(bench.time(*_COMMANDS["The command"]))
    small, large = timings
    bench.within("Ten times the rows", large, small, 10)
    bench.under(
        "Their peak memory, against the fewer", large.peak_mb / small.peak_mb, 1.25, "times"
    )


def _each_way(bench: Bench, rows: int) -> None:
    _prepare(bench, rows)
    by_hand = bench.time(sys.executable, "by_hand.py")
    expected = _result(bench)
    for name, command in {**_COMMANDS, "The trigger API": None}.items():
        ours = bench.time(*command) if command else _triggered(bench)
        bench.agree(expected, _result(bench))
        bench.within(f"{name}, {rows:,} rows", ours, by_hand, 1.5)


def _triggered(bench: Bench) -> Timing:
    with serving(bench) as (client, _):
        url, seconds = trigger_for(client, "orders"), []
        for _ in range(bench.repeat):
            start = time.perf_counter()
            bench.agree(end_of(client, call(client, url)), "completed")
            seconds.append(time.perf_counter() - start)
    return Timing(statistics.median(seconds))


def _result(bench: Bench) -> tuple[int, int]:
    path = bench.folder / "out.parquet"
    result = pl.read_parquet(path).select(pl.len(), (pl.col("net") * 100).round().sum()).row(0)
    path.unlink()
    return result


def _prepare(bench: Bench, rows: int) -> None:
    """Orders of which 1% have a word for their quantity."""
    shutil.copytree(PROGRAMS / "interfaces", bench.folder, dirs_exist_ok=True)
    n = pl.col("n")
    pl.DataFrame({"n": np.random.default_rng(3).integers(0, 10**6, rows)}).select(
        id=pl.int_range(rows),
        customer=pl.format("Kunde Nº {}", n % 5003),
        placed=pl.from_epoch(19_000 + n % 1009, "d"),
        quantity=pl.when(n % 100 == 0).then(pl.lit("some")).otherwise((n % 17).cast(pl.String)),
        price=n % 9973 / 4,
    ).write_csv(bench.folder / "orders.csv")
