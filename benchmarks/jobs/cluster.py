"""One run on a Dask cluster: the driver's share of the CPU time, and two workers against one.

Each worker has one core and a network namespace of its own, which needs root. The driver, the
scheduler and the servers run on this machine too, so on two cores they compete with two workers,
and not with one.
"""

import os
import secrets
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
import pytest

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, JobFailed, Timing, remove
from benchmarks.trips import trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.cluster import Dask
from support.databases import Db
from support.machines import Network, private_network
from support.remote import Bucket, new_bucket, run_minio

_FILES = 24
_TARGETS = {"parquet": "partitioned Parquet", "delta": "Delta", "postgres": "PostgreSQL"}
_IMPORTS = """
import clearwell.cluster.loading, clearwell.cluster.placement, clearwell.cluster.reading
import clearwell.connectors.files.file, clearwell.connectors.lakes.delta_table, clearwell.translator
"""


def bench_folder(bench: Bench) -> None:
    """Typed columns, an expression and a translated step, with everything in a shared folder."""
    rows = bench.size(4_000_000)
    with _site(bench, rows, in_minio=False) as site:
        site.compare(f"{rows:,} rows through a shared folder")


def bench_minio(bench: Bench) -> None:
    """The same with no shared folder. MinIO has the source, the run store and the Delta table."""
    rows = bench.size(1_000_000)
    with _site(bench, rows, in_minio=True) as site:
        site.compare(f"{rows:,} rows through MinIO")


def bench_python(bench: Bench) -> None:
    """The shared folder's job with a fuzzy match too, which runs in Python and is marked."""
    rows = bench.size(400_000)
    with _site(bench, rows, in_minio=False) as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIPS_FUZZY", "1")
        site.compare(f"{rows:,} rows through a fuzzy match", ["delta"])


@dataclass(frozen=True)
class _Measured:
    driver: Timing
    workers_cpu: float
    scheduler_cpu: float
    servers_cpu: float
    loaded: tuple


@dataclass
class _Site:
    """The servers, and a cluster that is warm, as a standing one is."""

    bench: Bench
    network: Network
    bucket: Bucket | None
    database: Db
    servers: list[int]
    dask: Dask

    def compare(self, job: str, kinds: Collection[str] = tuple(_TARGETS)) -> None:
        """Load each target with one worker and then with two, and report."""
        self._add_worker()
        alone = {kind: self._run(kind) for kind in kinds}
        self._add_worker()
        for kind in kinds:
            _report(self.bench, f"{job} into {_TARGETS[kind]}", self._run(kind), alone[kind])

    def _add_worker(self) -> None:
        count = len(self.dask.workers) + 1
        core = sorted(os.sched_getaffinity(0))[count - 1]
        machine = self.network.machine(hidden=self.bench.folder if self.bucket else None)
        self.dask.add(_IMPORTS, launcher=[*machine, "taskset", "-c", str(core)])
        self.dask.scale(count)

    def _place(self, name: str) -> str:
        return self.bucket.url(name) if self.bucket else str(self.bench.folder / name)

    def _run(self, kind: str) -> _Measured:
        bench, dask, new = self.bench, self.dask, secrets.token_hex(4)
        place = {
            "parquet": str(bench.folder / "out"),
            "delta": self._place(f"lake-{new}"),
            "postgres": self.database.url,
        }[kind]
        variables = {
            "TRIPS_SOURCE": self._place("in/*.csv"),
            "TRIPS_TARGET": f"{kind} {place}",
            "CLEARWELL_HOME": self._place(f"runs-{new}"),
        }
        remove(bench.folder, ["out", "lake-*", "runs-*"])
        self.database.sql("DROP TABLE IF EXISTS trips", "CHECKPOINT")
        groups = [worker.pid for worker in dask.workers], [dask.scheduler.pid], self.servers
        before = list(map(_cpu_seconds, groups))
        command = (*CLEARWELL, "run", PROGRAMS / "trips_cluster.py", "--cluster", dask.address)
        timing = bench.time(*command, repeat=1, env=variables)
        spent = [_cpu_seconds(pids) - start for pids, start in zip(groups, before, strict=True)]
        (manifest,) = bench.folder.glob("**/runs/trips/*/manifest.json")
        if "on the driver" in manifest.read_text():
            raise JobFailed(f"Some of the work was not spread:\n{manifest.read_text()[-3000:]}")
        return _Measured(timing, *spent, self._loaded(kind, place))

    def _loaded(self, kind: str, place: str) -> tuple:
        if kind == "postgres":
            return self.database.sql("SELECT count(*), sum(pickup_zone) FROM trips")[0]
        if kind == "delta":
            options = {"allow_http": "true"} if self.bucket else None
            table = pl.scan_delta(place, storage_options=options)
        else:
            table = pl.scan_parquet(place)
        return table.select(pl.len(), pl.sum("pickup_zone")).collect().row(0)


def _report(bench: Bench, job: str, two: _Measured, one: _Measured) -> None:
    bench.agree(one.loaded, two.loaded)
    driver = two.driver.cpu_seconds
    share = 100 * driver / (driver + two.workers_cpu + two.scheduler_cpu)
    bench.under(f"{job}: the driver's share of the CPU time", share, 15, "%")
    bench.faster(f"{job}: two workers against one", two.driver, one.driver, 1.7)
    print(
        f"| {job}: CPU seconds with two workers | driver {driver:.1f}, scheduler "
        f"{two.scheduler_cpu:.1f}, workers {two.workers_cpu:.1f} (alone {one.workers_cpu:.1f}), "
        f"servers {two.servers_cpu:.1f} | | |",
        flush=True,
    )


@contextmanager
def _site(bench: Bench, rows: int, *, in_minio: bool) -> Iterator[_Site]:
    try:
        with ExitStack() as stack:
            network = stack.enter_context(private_network())
            outside = Path(stack.enter_context(TemporaryDirectory()))
            database, bucket = stack.enter_context(network.postgres()), None
            if in_minio:
                patch = stack.enter_context(pytest.MonkeyPatch.context())
                bucket = new_bucket(stack.enter_context(run_minio(network.host)), patch, outside)
                patch.setenv("CLEARWELL_KEY", secrets.token_hex(16))
            (bench.folder / "in").mkdir()
            for name, content in _source_files(rows):
                bucket.put(name, content) if bucket else (bench.folder / name).write_bytes(content)
            servers = [process.pid for process in psutil.Process().children()]
            dask = Dask(outside, network.host)
            stack.callback(dask.stop)
            yield _Site(bench, network, bucket, database, servers, dask)
    except pytest.skip.Exception as reason:
        raise JobFailed(str(reason)) from None


def _source_files(rows: int) -> Iterator[tuple[str, bytes]]:
    head, *lines = trips_file(rows).read_bytes().splitlines(keepends=True)
    for number in range(_FILES):
        share = lines[number * rows // _FILES : (number + 1) * rows // _FILES]
        yield f"in/{number:02}.csv", b"".join([head, *share])


def _cpu_seconds(pids: list[int]) -> float:
    """Sum the CPU time of some processes, with that of their children that have ended."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)
