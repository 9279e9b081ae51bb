"""One run on a Dask cluster: two one-core workers against one, and the part that stays serial."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing
from benchmarks.trips import trips_file
from clearwell import Run

_FILES = 8
# A worker is held to one core before Polars counts the cores.
_WORKER = """
import asyncio, os, sys
os.sched_setaffinity(0, {int(sys.argv[2])})
import distributed
async def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1}
    async with distributed.Worker(sys.argv[1], **options) as worker:
        await worker.finished()
asyncio.run(main())
"""


def bench_workers(bench: Bench) -> None:
    """A job that is bound by Python steps which do not translate."""
    _split(bench, bench.size(500_000))
    with _cluster(bench, 1) as client:
        one, first, serial = _on(bench, client, "heavy")
    with _cluster(bench, 2) as client:
        two, second, _ = _on(bench, client, "heavy")
    bench.agree(True, first.equals(second))
    bench.faster("500,000 rows through Python steps: two workers against one", two, one, 1.7)
    _tell("The serial part of that job, on one worker", f"{serial:.2f} s of {one.seconds:.2f} s")


def bench_local(bench: Bench) -> None:
    """The same job with no cluster."""
    _split(bench, bench.size(500_000))
    _against_local(bench, "heavy")


def bench_light(bench: Bench) -> None:
    """Where one machine is the better choice."""
    _split(bench, bench.size(500_000))
    _against_local(bench, "none", "light")


def _against_local(bench: Bench, *weights: str) -> None:
    local = {steps: _run(bench, steps) for steps in weights}
    with _cluster(bench, 2) as client:
        for steps, (here, expected) in local.items():
            spread, found, serial = _on(bench, client, steps)
            bench.agree(True, found.equals(expected))
            _tell(
                f"500,000 rows, Python steps {steps}: two workers against a local run",
                f"{here.seconds / spread.seconds:.2f}x the speed ({spread.seconds:.2f} s, of which "
                f"{serial:.2f} s serial, against {here.seconds:.2f} s)",
            )


def _split(bench: Bench, rows: int) -> None:
    head, *lines = trips_file(rows).read_bytes().splitlines(keepends=True)
    (bench.folder / "trips").mkdir()
    for number in range(_FILES):
        share = lines[number * rows // _FILES : (number + 1) * rows // _FILES]
        (bench.folder / "trips" / f"{number}.csv").write_bytes(b"".join([head, *share]))


@contextmanager
def _cluster(bench: Bench, count: int) -> Iterator:
    """A client of a cluster that is warm, as a standing one is."""
    from distributed import LocalCluster

    cores = sorted(os.sched_getaffinity(0))[:count]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster, cluster.get_client() as client:
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", _WORKER, cluster.scheduler_address, str(core)],
                cwd=bench.folder,
                stderr=subprocess.DEVNULL,
            )
            for core in cores
        ]
        try:
            client.wait_for_workers(count, timeout=120)
            client.run(exec, "import clearwell.cluster.task, clearwell.translator")
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def _on(bench: Bench, client, steps: str) -> tuple[Timing, pl.DataFrame, float]:
    """As `_run`, with the time in which no worker had a task."""
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        timing, table = _run(bench, steps, "--cluster", client.scheduler.address)
    (phase,) = Run.open(working_dir=bench.folder / ".clearwell").manifest.of_kind("phase")
    bench.agree(len(phase.steps), sum("ran on the workers" in note for note in phase.notes))
    bench.agree("python", *(step.ran_as for step in phase.steps[1:]))
    busy = reached = 0.0
    spans = [span for task in stream.data for span in task["startstops"]]
    for start, stop in sorted((span["start"], span["stop"]) for span in spans):
        busy += max(stop - max(start, reached), 0)
        reached = max(reached, stop)
    return timing, table, timing.seconds - busy


def _run(bench: Bench, steps: str, *options: str) -> tuple[Timing, pl.DataFrame]:
    command = (*CLEARWELL, "run", PROGRAMS / "trips_cluster.py", *options)
    timing = bench.time(*command, repeat=1, env={"CLEARWELL_STEPS": steps})
    return timing, pl.read_parquet(bench.folder / "out.parquet")


def _tell(what: str, figures: str) -> None:
    print(f"| {what} | {figures} | | |", flush=True)
