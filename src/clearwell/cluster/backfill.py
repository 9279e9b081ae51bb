"""Runs each part of a backfill on a worker, in a process of its own.

Workers share no SQLite file. Each run has a ledger to itself, and the driver adds it to the real
one. A target that is a file, such as a SQLite database, is loaded by the driver.
"""

from __future__ import annotations

import logging
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from clearwell.cluster import builds
from clearwell.cluster.bundle import CodeBundle, moved
from clearwell.cluster.connection import DaskConnection
from clearwell.cluster.shared_storage import SharedStorage, shared_storage_in
from clearwell.common import settings
from clearwell.common.errors import ClearwellError, ClusterError, DefinitionError, StoreError
from clearwell.connectors.interface.target import Target
from clearwell.connectors.lakes.connector import Lake
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.table import Table
from clearwell.jobs.backfill import missing, plan_backfill
from clearwell.jobs.description import PipelineDescription, describe
from clearwell.jobs.pool import DEFAULT_WORKERS, LocalPool, run_with_retries
from clearwell.jobs.run_request import AttemptOutcome, RunRequest, log_path
from clearwell.model.plan import Plan
from clearwell.pipeline import Pipeline, intercept_run
from clearwell.runs.storage.sealed import Seal
from clearwell.runs.storage.store import LEDGER_VARIABLE, Store

log = logging.getLogger(__name__)

_MOST_SUBMITTED = 256

_FileStats = dict[Path, tuple[int, int] | None]


def backfill(
    cluster: DaskConnection, pipeline: Pipeline, values: Mapping[str, str], **options: Any
) -> list[tuple[RunRequest, AttemptOutcome]]:
    """Make a backfill's missing runs on the workers. See `Cluster.backfill`."""
    if intercept := intercept_run.get():  # a worker is importing the file that made this call
        return intercept(pipeline)  # type: ignore[no-any-return]
    if pipeline.file is None:
        raise DefinitionError(f"Workers load {pipeline!r} from its file, and it was made in none.")
    description = describe(pipeline, pipeline.file)
    requests = missing(description, plan_backfill(description, values, **options))
    outcomes = {
        request.run_id: outcome
        for request, outcome in ClusterPool(cluster, pipeline).run(description, requests)
    }
    return [(request, outcomes[request.run_id]) for request in requests]


@dataclass(frozen=True)
class _BackfillSetup:
    """What the runs of one backfill have in common."""

    pipeline: PipelineDescription
    bundle: CodeBundle
    directory: Path
    storage: SharedStorage
    token: str
    """Also the name of the Dask event that stops the runs."""


class ClusterPool(LocalPool):
    """Makes runs on a cluster. Up to `workers` at once load their files on the driver."""

    def __init__(self, cluster: DaskConnection, pipeline: Pipeline, workers: int = DEFAULT_WORKERS):
        super().__init__(_MOST_SUBMITTED)
        self._cluster, self._definition = cluster, pipeline.definition()
        self._store = Store(pipeline.working_dir)
        self._local_slots = threading.Semaphore(workers)

    def run(
        self, pipeline: PipelineDescription, requests: Sequence[RunRequest]
    ) -> Iterator[tuple[RunRequest, AttemptOutcome]]:
        from distributed import Event

        if not requests:
            return
        if _must_run_on_driver(self._plan(requests[0])):
            log.warning("The runs stay on this machine: each asks a file here where to start.")
        store, cluster = self._store, self._cluster
        store.prepare()
        storage = shared_storage_in(store, store.root / ".shared" / os.urandom(8).hex())
        storage.open()
        try:
            cluster.require_storage(storage, token := storage.add(b""))
            url = settings.bucket_url(pipeline.working_dir)
            cluster.on_each_worker(_require_key, store.seal, store.seal.dumps(token), _has_key())
            on_workers = msgspec.structs.replace(pipeline, working_dir=url or str(store.home))
            project = _BackfillSetup(
                on_workers, CodeBundle.of(Path(pipeline.path)), Path.cwd(), storage, token
            )
            self._project = cluster.share(pickle.dumps(project))
            self._stop = Event(token, cluster.client)
            yield from super().run(pipeline, requests)
        finally:
            storage.clear()

    def run_one(
        self, pipeline: PipelineDescription, request: RunRequest, closed: threading.Event
    ) -> AttemptOutcome:
        plan = self._plan(request)
        if not _must_run_on_driver(plan):
            leave_loads = _loads_files(plan)
            sent = msgspec.structs.replace(request, leave_loads=leave_loads)
            outcome = self._on_a_worker(pipeline, sent, plan, closed)
            if outcome.error or outcome.already_done or not leave_loads:
                return outcome
        with self._local_slots:
            return _INTERRUPTED if closed.is_set() else super().run_one(pipeline, request, closed)

    def _on_a_worker(
        self,
        pipeline: PipelineDescription,
        request: RunRequest,
        plan: Plan | None,
        closed: threading.Event,
    ) -> AttemptOutcome:
        sources = plan.sources if plan else []
        paths = [path for node in sources for path in node.source.local_paths()]
        packed = pickle.dumps((request, _file_stats(paths, Path.cwd())))
        try:
            future = self._cluster.submit(run_on_worker, builds.versions(), self._project, packed)
            while not future.done():
                self._cluster.watch_workers()
                if closed.wait(0.1):
                    with suppress(OSError):
                        self._stop.set()
                    self._cluster.cancel([future])
                    return _INTERRUPTED
            outcome, printed = self._cluster.result(future)
        except ClearwellError as error:
            return AttemptOutcome(str(error), isinstance(error, ClusterError))
        finally:
            self._store.index(pipeline.name, request.run_id)
        path = log_path(settings.home(), pipeline.name, request.run_id)
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(printed)
        return outcome  # type: ignore[no-any-return]

    def _plan(self, request: RunRequest) -> Plan | None:
        try:
            return self._definition.plan(request.variables)
        except DefinitionError:  # the run itself will say what is wrong
            return None


_INTERRUPTED = AttemptOutcome("The backfill was interrupted.")


def _loads_files(plan: Plan | None) -> bool:
    return plan is not None and any(_is_file(node.target) for node in plan.targets)


def _must_run_on_driver(plan: Plan | None) -> bool:
    """Tell whether a run keeps its state in a file that only the driver may open."""
    return bool(plan and _loads_files(plan) and plan.is_tracked)


def _is_file(target: Target) -> bool:
    with suppress(DefinitionError):  # a profile that only the workers can fill in names a server
        if isinstance(target, Table):
            return urls.parse(target.url).path is not None
    return target.is_on_disk if isinstance(target, Lake) else bool(target.local_paths())


def _file_stats(paths: Sequence[Path], directory: Path) -> _FileStats:
    """Give each file's size and time, by which a worker checks that it sees the same file."""
    found: _FileStats = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            stat = (directory / path.expanduser()).stat()
            found[path] = stat.st_size, int(stat.st_mtime)
    return found


def _has_key() -> bool:
    return bool(os.environ.get("CLEARWELL_KEY"))


def _require_key(seal: Seal, sealed: bytes, has_key: bool) -> None:
    with suppress(OSError, StoreError):
        if has_key == _has_key() and seal.loads(sealed):
            return
    raise DefinitionError(
        "A worker signs runs with another key. Give it this machine's CLEARWELL_KEY."
    )


def run_on_worker(
    versions: Mapping[str, str], common: bytes, packed: bytes
) -> tuple[AttemptOutcome, bytes]:
    """Make one run, as a Dask task. Returns its outcome, and what it printed."""
    from distributed import Event

    builds.require(versions)
    project: _BackfillSetup = pickle.loads(common)
    request, file_stats = pickle.loads(packed)
    project.storage.require(project.token)
    found = _file_stats(list(file_stats), project.directory)
    if unseen := [path for path in file_stats if found[path] != file_stats[path]]:
        raise DefinitionError(
            f"A worker does not see {project.directory / unseen[0]} as this machine does. "
            "Put the source in a shared folder, or in a bucket."
        )
    bundle = project.bundle
    with tempfile.TemporaryDirectory() as own:
        root = None if project.directory.is_dir() and bundle.is_here() else Path(own, "project")
        if root:
            bundle.unpack(root)
            original = msgspec.structs.replace(project.pipeline, path=str(bundle.definition))
            origin = original.reference, str(project.directory)
            request = msgspec.structs.replace(request, origin=origin)
        relative = any(file_stats[path] and not path.is_absolute() for path in file_stats)
        directory = project.directory if relative else moved(project.directory, root)
        directory.mkdir(parents=True, exist_ok=True)
        search = [*(str(moved(path, root)) for path in bundle.search), os.getenv("PYTHONPATH")]
        environment = {
            "PYTHONPATH": os.pathsep.join(filter(None, search)),
            LEDGER_VARIABLE: str(Path(own, "ledger.sqlite")),
        }
        outcome = run_with_retries(
            msgspec.structs.replace(project.pipeline, path=str(moved(bundle.definition, root))),
            request,
            Event(project.token),
            printed := Path(own, "log"),
            cwd=directory,
            env=os.environ | environment,
        )
        return outcome, printed.read_bytes()
