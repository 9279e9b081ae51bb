"""Runs a job as one task for each of its inputs. Whatever a worker fails at, the driver does.

The driver then uses the engine's own code, so every failure reads as it does in a local run.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl
from msgspec.structs import replace
from polars.exceptions import PanicException

from clearwell.cluster import builds
from clearwell.cluster.connection import DaskConnection
from clearwell.cluster.shared_storage import SharedStorage, shared_storage_in
from clearwell.common import settings
from clearwell.common.errors import ClearwellError, ClusterError, DataError
from clearwell.common.redaction import redact
from clearwell.connectors import DriverOnly
from clearwell.engine.attempt import Attempt
from clearwell.engine.run_options import RunOptions
from clearwell.model.plan import Plan
from clearwell.runs.storage.event_log import event_paths
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import Manifest, StepRecord, TableRecord
from clearwell.runs.storage.store import Store
from clearwell.user_code.context import Context
from clearwell.user_code.inspection import explain

Input = TypeVar("Input")
Result = TypeVar("Result")

_FILES_AT_ONCE = 8
_COUNTS = (
    *("rows_in", "added", "rows_out", "dropped", "filtered", "errors"),
    *("warnings", "table_errors", "seconds"),
)


class RowStopsRun(DriverOnly):
    """A worker has met a row that fails the run, as it will again on the driver."""


@dataclass(frozen=True)
class Workspace:
    """The workers, and the storage that they share with the driver, for one table or load."""

    cluster: DaskConnection
    attempt: Attempt
    storage: SharedStorage
    existing: set[str]
    """The keys of the files that an earlier attempt has left there."""

    def run(
        self,
        job: Callable[[Input], Result],
        inputs: Sequence[Input],
        libraries: Iterable[str] = (),
        on_result: Callable[[int, Result], object] = lambda position, result: None,
    ) -> Generator[Result, None, None]:
        """Yield what `job` gives for each input, in order. Closing this cancels the rest.

        Args:
            job: What the workers call. It must be picklable, and safe to call twice.
            inputs: The argument of each call.
            libraries: The modules of which a worker must have the driver's version.
            on_result: Is called with an input's position and result as soon as its task ends.

        Raises:
            DriverOnly: In the place of the first result that a worker could not give.
        """

        def arrived(position: int, result: Any) -> None:
            if not isinstance(result, DriverOnly):
                on_result(position, result)

        common = pickle.dumps((job, bool(self.attempt.mask)))
        tasks, versions = list(map(pickle.dumps, inputs)), builds.versions(libraries)
        with closing(self.cluster.in_order(run_task, versions, common, tasks, arrived)) as results:
            for result in results:
                if isinstance(result, DriverOnly):
                    raise result
                yield result


@contextmanager
def workspace(cluster: DaskConnection, attempt: Attempt, name: str) -> Iterator[Workspace]:
    """Open the run's shared folder of this name. It is kept only if a retry could use it."""
    storage = shared_storage_in(attempt.store, attempt.folder.shared / name)
    existing = storage.open()
    try:
        cluster.require_storage(storage, storage.add(b""))
        yield Workspace(cluster, attempt, storage, existing)
    except (ClearwellError, DriverOnly) as error:
        if not isinstance(error, ClusterError | OSError):
            storage.clear()
        raise
    storage.clear()


def run_task(versions: Mapping[str, str], common: bytes, packed: bytes) -> Any:
    """Call a job on a worker. Give its result, or else the reason to leave it to the driver."""
    builds.require(versions)
    settings.follow_memory_cap()
    job, has_sensitive_columns = pickle.loads(common)
    try:
        return job(pickle.loads(packed))
    except DriverOnly as reason:
        return reason
    except DataError:
        return RowStopsRun("a worker met a row that stops the run")
    except (Exception, PanicException, SystemExit) as error:
        cause = type(error).__name__ if has_sensitive_columns else explain(error)
        return DriverOnly(f"a worker could not do it: {cause}")


@contextmanager
def task_attempt(manifest: Manifest, table: TableRecord, context: Context) -> Iterator[Attempt]:
    """Give a worker an attempt in a temporary run folder, in which to make some of `table`."""
    with tempfile.TemporaryDirectory() as home:
        store = Store(home)
        folder = RunFolder(store.path_of("task", "task"), manifest)
        folder.begin(table)
        folder.scratch.mkdir()
        yield Attempt(Plan("", (), (), table.name), RunOptions(), store, folder, context)


def manifest_for_tasks(
    manifest: Manifest, table: TableRecord, sent: Iterable[str] = ()
) -> Manifest:
    """Cut the manifest down to what tells a worker which columns are sensitive.

    Args:
        manifest: The run's.
        table: The table that the tasks make, which is left out.
        sent: The other tables that a worker can read.
    """
    tables = {
        name: replace(record, complete=name in sent, parts=[])
        for name, record in manifest.tables.items()
        if name != table.name
    }
    return replace(manifest, tables=tables, variables={}, defaults={}, loads=[], side_loads=[])


def store_events(storage: SharedStorage, attempt: Attempt, table: TableRecord) -> list[str]:
    """Put a task's events in shared storage, and give their keys."""
    return [storage.add(path.read_bytes()) for path in event_paths(attempt.folder.folder_of(table))]


def stored_events(storage: SharedStorage, keys: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Read the events that `store_events` has stored. Each frame has those of one step."""
    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:  # as the workers are idle meanwhile
        for start in range(0, len(keys), _FILES_AT_ONCE):
            files = threads.map(storage.read, keys[start : start + _FILES_AT_ONCE])
            events = pl.read_parquet(list(files))
            yield from events.partition_by("step_number", maintain_order=True)


def add_counts(total: StepRecord, task: StepRecord) -> None:
    """Add a task's counts to those of its step."""
    for name in _COUNTS:
        setattr(total, name, getattr(total, name) + getattr(task, name))


def on_driver(done: str, reason: DriverOnly) -> str:
    """Word the summary's note on work that was not spread, such as `read on the driver: ...`."""
    return redact(f"{done} on the driver: {reason}")
