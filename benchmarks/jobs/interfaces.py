"""One job through each interface, small and large, against hand-written Polars."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, cached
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


def bench_memory(bench: Bench) -> None:
    timings = []
    for rows in (1_000_000, 10_000_000):
        _prepare(bench, bench.size(rows))
        timings.append(bench.time(*_COMMANDS["The command"], repeat=1))
    small, large = timings
    bench.under(
        "CPU time at ten times the rows", large.cpu_seconds / small.cpu_seconds, 10, "times"
    )
    bench.under("Peak memory at ten times the rows", large.peak_mb / small.peak_mb, 1.25, "times")


def _each_way(bench: Bench, rows: int) -> None:
    _prepare(bench, rows)
    by_hand = bench.time(sys.executable, "by_hand.py")
    expected = _result(bench)
    for name, command in {**_COMMANDS, "The trigger API": None}.items():
        ours = bench.time(*command, repeat=1) if command else _triggered(bench)
        bench.agree(expected, _result(bench))
        bench.as_usual(f"{name}, {rows:,} rows, against a script", ours, by_hand, wall=not command)


def _triggered(bench: Bench) -> Timing:
    with serving(bench) as (client, _):
        url, seconds = trigger_for(client, "orders"), []
        for _ in range(min(bench.repeat, 2)):
            start = time.perf_counter()
            bench.agree(end_of(client, call(client, url)), "completed")
            seconds.append(time.perf_counter() - start)
    return Timing(min(seconds))


def _result(bench: Bench) -> tuple[int, int]:
    path = bench.folder / "out.parquet"
    result = pl.read_parquet(path).select(pl.len(), (pl.col("net") * 100).round().sum()).row(0)
    path.unlink()
    return result


def _prepare(bench: Bench, rows: int) -> None:
    shutil.copytree(PROGRAMS / "interfaces", bench.folder, dirs_exist_ok=True)
    orders = cached(f"orders-{rows}.csv", partial(_write_orders, rows))
    shutil.copyfile(orders, bench.folder / "orders.csv")


def _write_orders(rows: int, path: Path) -> None:
    """Orders of which 1% have a word for their quantity."""
    n = pl.col("n")
    pl.DataFrame({"n": np.random.default_rng(3).integers(0, 10**6, rows)}).select(
        id=pl.int_range(rows),
        customer=pl.format("Kunde Nº {}", n % 5003),
        placed=pl.from_epoch(19_000 + n % 1009, "d"),
        quantity=pl.when(n % 100 == 0).then(pl.lit("some")).otherwise((n % 17).cast(pl.String)),
        price=n % 9973 / 4,
    ).write_csv(path)
