"""One run on a Dask cluster: the driver's share of the CPU time, and two workers against one.

Each worker has one core and a network namespace of its own, and cannot see the driver's folder.
MinIO holds the source, the run store and the Delta table. It needs root, and `dev servers`' MinIO.
"""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
import pytest

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, JobFailed, Timing
from benchmarks.trips import trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.cluster import Dask
from support.machines import private_network
from support.remote import new_bucket, run_minio

_FILES = 48
_IMPORTS = """
import clearwell.cluster.loading, clearwell.cluster.placement, clearwell.cluster.reading
import clearwell.connectors.files.file, clearwell.connectors.lakes.delta_table, clearwell.translator
"""


def bench_targets(bench: Bench) -> None:
    """Typed columns, an expression and a translated step, into each target that workers write."""
    rows = bench.size(4_000_000)
    with _site(bench, rows) as site:
        targets = {
            "partitioned Parquet": "parquet out",
            "Delta": f"delta {site.bucket.url('lake')}",
            "PostgreSQL": f"postgres {site.database.url}",
        }
        one = {name: site.run(target) for name, target in targets.items()}
        site.add_worker()
        for name, target in targets.items():
            _report(bench, f"{rows:,} rows into {name}", site.run(target), one[name])


def bench_python(bench: Bench) -> None:
    """The same with a fuzzy match, which stays in Python, into Delta."""
    rows = bench.size(400_000)
    with _site(bench, rows) as site:
        target = f"delta {site.bucket.url('lake')}"
        one = site.run(target, TRIPS_FUZZY="1")
        site.add_worker()
        two = site.run(target, TRIPS_FUZZY="1")
        _report(bench, f"{rows:,} rows through a fuzzy match into Delta", two, one)


@dataclass(frozen=True)
class _Measured:
    driver: Timing
    workers_cpu: float
    scheduler_cpu: float
    servers_cpu: float
    loaded: tuple


def _report(bench: Bench, job: str, two: _Measured, one: _Measured) -> None:
    bench.agree(one.loaded, two.loaded)
    driver = two.driver.cpu_seconds
    share = 100 * driver / (driver + two.workers_cpu + two.scheduler_cpu)
    bench.under(f"{job}: the driver's share of the CPU time", share, 15, "%")
    bench.faster(f"{job}: two workers against one", two.driver, one.driver, 1.7)
    print(
        f"| {job}: CPU seconds with two workers | driver {driver:.1f}, scheduler "
        f"{two.scheduler_cpu:.1f}, workers {two.workers_cpu:.1f} (alone {one.workers_cpu:.1f}), "
        f"MinIO and PostgreSQL {two.servers_cpu:.1f} | | |",
        flush=True,
    )


class _Site:
    """The servers, and a cluster that is warm, as a standing one is."""

    def __init__(self, bench, network, bucket, database, dask, servers) -> None:
        self._bench, self._network, self._dask, self._servers = bench, network, dask, servers
        self.bucket, self.database = bucket, database

    def add_worker(self) -> None:
        count = len(self._dask.workers) + 1
        core = sorted(os.sched_getaffinity(0))[count - 1]
        machine = self._network.machine(hidden=self._bench.folder)
        self._dask.add(_IMPORTS, launcher=[*machine, "taskset", "-c", str(core)])
        self._dask.scale(count)

    def run(self, target: str, **variables: str) -> _Measured:
        dask = self._dask
        groups = [worker.pid for worker in dask.workers], [dask.scheduler.pid], self._servers
        variables |= {
            "TRIPS_SOURCE": self.bucket.url("in/*.csv"),
            "TRIPS_TARGET": target,
            "CLEARWELL_HOME": self.bucket.url(f"runs-{secrets.token_hex(4)}"),
        }
        self.database.sql("DROP TABLE IF EXISTS trips")
        before = list(map(_cpu_seconds, groups))
        command = (*CLEARWELL, "run", PROGRAMS / "trips_cluster.py", "--cluster", dask.address)
        timing = self._bench.time(*command, repeat=1, env=variables)
        spent = [_cpu_seconds(pids) - start for pids, start in zip(groups, before, strict=True)]
        (manifest,) = self._bench.folder.glob(".clearwell/*/runs/trips/*/manifest.json")
        if "on the driver" in manifest.read_text():
            raise JobFailed(f"Some of the work was not spread:\n{manifest.read_text()[-3000:]}")
        return _Measured(timing, *spent, self._loaded(target))

    def _loaded(self, target: str) -> tuple:
        kind, _, place = target.partition(" ")
        if kind == "postgres":
            return self.database.sql("SELECT count(*), sum(pickup_zone) FROM trips")[0]
        if kind == "delta":
            table = pl.scan_delta(place, storage_options={"allow_http": "true"})
        else:
            table = pl.scan_parquet(self._bench.folder / place)
        return table.select(pl.len(), pl.sum("pickup_zone")).collect().row(0)


@contextmanager
def _site(bench: Bench, rows: int) -> Iterator[_Site]:
    try:
        with (
            private_network() as network,
            run_minio(network.host) as url,
            network.postgres() as database,
            TemporaryDirectory() as outside,
            pytest.MonkeyPatch.context() as patch,
        ):
            servers = [process.pid for process in psutil.Process().children()]
            bucket = new_bucket(url, patch, Path(outside))
            patch.setenv("CLEARWELL_KEY", secrets.token_hex(16))
            head, *lines = trips_file(rows).read_bytes().splitlines(keepends=True)
            for number in range(_FILES):
                share = lines[number * rows // _FILES : (number + 1) * rows // _FILES]
                bucket.put(f"in/{number:02}.csv", b"".join([head, *share]))
            del lines
            dask = Dask(Path(outside), network.host)
            try:
                site = _Site(bench, network, bucket, database, dask, servers)
                site.add_worker()
                yield site
            finally:
                dask.stop()
    except pytest.skip.Exception as reason:
        raise JobFailed(str(reason)) from None


def _cpu_seconds(pids: list[int]) -> float:
    """Sum the CPU time of some processes, with that of their children that have ended."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)
