"""A real Dask scheduler and worker processes on loopback, and a way to compare two runs."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import msgspec
import pytest

from clearwell import RunFailed
from clearwell.cluster import Cluster
from clearwell.runs.null_counts import null_counts

_PLACE = re.compile(r"(read|ran|written) on the (?:workers|driver: (.*))")

# Neither outlives the tests, however they end.
_TETHER = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
"""
_SCHEDULER = """
import asyncio, distributed
async def main():
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    async with distributed.Scheduler(host=sys.argv[1], port=0, **options) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(main())
"""
_WORKER = """
import asyncio, sys, distributed
exec(sys.argv[2])
async def main():
    options = {"nthreads": 1, "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    async with distributed.Worker(sys.argv[1], **options) as worker:
        await worker.finished()
asyncio.run(main())
"""


class Dask:
    """A scheduler, and workers that share neither the test's folder nor its modules."""

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.workers = folder, []
        self.scheduler = self._start(_SCHEDULER, host, stdout=subprocess.PIPE, text=True)
        self.address = self.scheduler.stdout.readline().strip()
        self._client = None

    def _start(self, code, *arguments, env=None, launcher=(), **options):
        with (self.folder / "dask.log").open("ab") as log:
            return subprocess.Popen(
                [*launcher, sys.executable, "-c", _TETHER + code, *arguments],
                stdin=subprocess.PIPE,
                cwd=self.folder,
                env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(self.folder), **(env or {})},
                stderr=log,
                **options,
            )

    @property
    def client(self):
        import distributed

        self._client = self._client or distributed.Client(
            self.address, timeout=60, set_as_default=False
        )
        return self._client

    def scale(self, count, setup="", env=None):
        """Have `count` workers. A new one first runs the code `setup`."""
        self.workers = [each for each in self.workers if each.poll() is None]
        for each in self.workers[count:]:
            each.kill()
            each.wait()
        del self.workers[count:]
        while len(self.workers) < count:
            self.add(setup, env)
        wanted = {each.pid for each in self.workers}
        until(lambda: set(self.client.run(os.getpid, on_error="ignore").values()) == wanted)

    def add(self, setup="", env=None, launcher=()):
        """Start a worker, through the `launcher` command if there is one. `scale` waits for it."""
        self.workers.append(self._start(_WORKER, self.address, setup, env=env, launcher=launcher))

    @contextmanager
    def only(self, count, setup="", env=None):
        """Workers of another kind, in place of the usual ones."""
        self.scale(0)
        try:
            self.scale(count, setup, env)
            yield
        finally:
            self.scale(0)

    def cluster(self):
        return Cluster(self.client)

    def stop(self):
        if self._client:
            self._client.close()
        for each in (*self.workers, self.scheduler):
            each.kill()
            each.communicate()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    started = Dask(tmp_path_factory.mktemp("dask"))
    yield started
    started.stop()


@pytest.fixture
def dask(scheduler):
    scheduler.scale(2)
    return scheduler


def attempt(pipeline, **options):
    """The run, whether or not it fails."""
    try:
        return pipeline.run(**options)
    except RunFailed as failure:
        return failure.run


def contents(run):
    """All that a run recorded, apart from where, how and how fast its steps ran."""
    manifest = run.manifest
    found = {"failure": manifest.failure, "sensitive": manifest.sensitive}
    for record in (record for record in manifest.of_kind() if record.steps or record.complete):
        how = {"seconds": 0, "ran_as": "", "ran_because": ""}
        steps = [msgspec.structs.replace(step, **how) for step in record.steps]
        found[record.name] = steps, record.renames, run.folder.events(record.name).collect().rows()
        notes = [note for note in record.notes if not _PLACE.search(note)]
        found[f"about {record.name}"] = record.columns, record.skipped, record.advice, notes
        if record.complete and record.parts:
            rows = run.folder.checkpoint(record.name).lazy().collect()
            found[f"rows of {record.name}"] = rows.schema, repr(rows.rows())
            if record.kind != "keys":
                found[f"nulls of {record.name}"] = null_counts(run.folder, record)
    return found


def places(run):
    """Where each step ran: `workers`, or why not."""
    found = {}
    for note in (note for record in run.manifest.of_kind("phase") for note in record.notes):
        step, said, rest = note.partition(" ran on the ")
        if said:
            found[step] = "workers" if rest.startswith("workers") else rest.partition(": ")[2]
    return found


def read_by(run):
    """Where the first source was read: `workers`, or why not."""
    return _place(run.manifest.of_kind("source")[0].notes)


def written_by(run):
    """Where the first target's rows were written: `workers`, or why not."""
    return _place(run.manifest.loads[0].result.notes)


def _place(notes):
    (found,) = filter(None, map(_PLACE.search, notes))
    return found[2] or "workers"


def both(cluster, make, **options):
    """Run what `make` builds here and on `cluster`, check that they agree, and give the second."""
    local = attempt(make(), **options)
    spread = attempt(make(), cluster=cluster, **options)
    ours, theirs = contents(spread), contents(local)
    for record in local.manifest.of_kind("phase"):  # into which a failing phase has streamed rows
        if not (record.complete or record.name in spread.manifest.tables):
            theirs.pop(record.name, None)
            theirs.pop(f"about {record.name}", None)
    for name in ours | theirs:
        assert ours.get(name) == theirs.get(name), f"{ours.get(name)}\n{theirs.get(name)}"
    return spread
