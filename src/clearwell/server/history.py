"""Runs as people see them: the queue's and the command line's, in one list."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import msgspec

from clearwell.common import settings
from clearwell.common.advice import Advice
from clearwell.engine.run_identity import stored_request
from clearwell.jobs.run_request import Progress, RunRequest, log_path
from clearwell.runs.storage.completed import BACKFILL_PREFIX
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.ledger import LedgerEntry
from clearwell.runs.storage.manifest import LoadRecord
from clearwell.runs.storage.store import Store
from clearwell.server.catalog import Catalog, store_at
from clearwell.server.dispatcher import mailbox_of
from clearwell.server.errors import ConflictError, NotFoundError
from clearwell.server.logs import tail
from clearwell.server.queue import ACTIVE, Job, Queue

STATUSES = ("queued", "running", "succeeded", "failed", "cancelled", "interrupted")

_MOST_CHECKED = 200

RunKey = tuple[str, str]
"""A pipeline's name and a run id."""


@dataclass(frozen=True)
class RunRecord:
    """One run. It has a job if it came through the queue, and an entry once it has begun."""

    pipeline: str
    run_id: str
    store: Store
    job: Job | None
    entry: LedgerEntry | None

    @property
    def status(self) -> str:
        """One of `STATUSES`."""
        return _status(self.job.status if self.job else None, self.entry)

    @property
    def active(self) -> bool:
        """Whether it has yet to end."""
        return self.status in ACTIVE

    @property
    def cause(self) -> str:
        """What started it."""
        if self.job:
            return self.job.cause
        return "backfill" if self.run_id.startswith(BACKFILL_PREFIX) else "command"

    @property
    def created_at(self) -> datetime:
        """When it was asked for."""
        moments = [datetime.fromtimestamp(self.job.created_at, UTC)] if self.job else []
        return min(
            moments + ([datetime.fromisoformat(self.entry.started_at)] if self.entry else [])
        )

    @property
    def variables(self) -> dict[str, Any]:
        """Its variables, without credentials."""
        recorded = json.loads(self.entry.variables) if self.entry else {}
        return recorded or (self.job.shown_variables if self.job else {})

    @cached_property
    def folder(self) -> RunFolder | None:
        """Its files, once it has begun."""
        return self.store.get(self.pipeline, self.run_id)

    @property
    def error(self) -> str | None:
        """Why its last attempt failed, without the advice."""
        return self._failure[0]

    @property
    def advice(self) -> tuple[Advice, ...]:
        """The ways past its failure, or past its having been superseded."""
        return self._failure[1]

    @cached_property
    def _failure(self) -> tuple[str | None, tuple[Advice, ...]]:
        if self.status == "succeeded":
            return None, tuple(
                advice for load in self.loads("superseded") for advice in load.advice
            )
        if self.status in ("running", "cancelled"):
            return None, ()
        if self.job:
            return self.job.error, self.job.advice
        failure = self.folder.manifest.failure if self.folder else None
        return (failure.message, failure.advice) if failure else (None, ())

    def loads(self, status: str) -> list[LoadRecord]:
        """List its loads that have this status. One that is `started` is in doubt."""
        manifest = self.folder.manifest if self.folder else None
        loads = manifest.loads if manifest and not manifest.dry_run else []
        return [load for load in loads if load.status == status]

    def request(self, queue: Queue) -> RunRequest:
        """Find what it was asked to do, with its secrets, to ask the same of another run."""
        # The job that retries a command's run knows only its id.
        if self.job and (self.job.order.variables or self.folder is None):
            return queue.request_of(self.job)
        if self.folder is None:
            raise NotFoundError(f"The files of run {self.run_id} have been deleted.")
        stored = msgspec.to_builtins(stored_request(self.store, self.folder), enc_hook=str)
        return RunRequest(
            run_id=self.run_id,
            variables=stored.pop("variables"),
            untrusted=tuple(self.folder.manifest.untrusted),
            partial=stored.pop("partial", None),
            options={name: value for name, value in stored.items() if value},
        )

    def log(self) -> str:
        """Read the end of what it printed, unless that went to a terminal."""
        return tail(log_path(settings.home(), self.pipeline, self.run_id))


def _status(in_queue: str | None, entry: LedgerEntry | None) -> str:
    """A run that the queue gave up on may since have been resumed by a command."""
    stored = entry.status if entry else "queued"
    if in_queue is None or (in_queue not in ACTIVE and stored in ("succeeded", "running")):
        return stored
    return in_queue


class History:
    """Finds and lists runs, in whichever working folder their pipeline keeps them."""

    def __init__(self, queue: Queue, catalog: Catalog) -> None:
        self._queue, self._catalog = queue, catalog

    def find(self, run: str, pipeline: str | None = None) -> RunRecord:
        """Find the run with this run id, or with this number in the queue."""
        jobs = self._queue.select("run_id = ? AND pipeline = coalesce(?, pipeline)", run, pipeline)
        keys = {(job.pipeline, run) for job in jobs}
        for store in self._stores(pipeline):
            entries = store.entries(run_id=run, pipeline=pipeline)
            keys |= {(entry.pipeline, run) for entry in entries}
        if not keys and run.isdecimal():
            jobs = self._queue.select("id = ? AND pipeline = coalesce(?, pipeline)", run, pipeline)
            keys = {(job.pipeline, job.run_id) for job in jobs}
        if len(keys) > 1:
            raise ConflictError(f"Several pipelines have a run {run!r}. Add ?pipeline=NAME.")
        if not keys:
            raise NotFoundError(f"There is no run {run!r}.")
        return self.record(*keys.pop())

    def latest(
        self, limit: int, offset: int = 0, pipeline: str | None = None, statuses: Sequence[str] = ()
    ) -> list[RunRecord]:
        """List runs, newest first: all, or those in one of `statuses`."""
        # A run's status depends on both its job and its entry, so a filter must see all of each.
        jobs, entries = self._gather(pipeline, -1 if statuses else offset + limit)
        times = {key: created_at for key, (_, created_at) in jobs.items()}
        for key, entry in entries.items():
            times[key] = datetime.fromisoformat(entry.started_at).timestamp()
        keys = sorted(times, key=times.__getitem__, reverse=True)
        if statuses:
            status_of = _statuses(jobs, entries)
            keys = [key for key in keys if status_of[key] in statuses]
        return [self.record(*key, entries.get(key)) for key in keys[offset : offset + limit]]

    def statuses(self, pipeline: str) -> dict[str, str]:
        """Give the status of each of a pipeline's runs, by its run id."""
        found = _statuses(*self._gather(pipeline, -1))
        return {run_id: status for (_, run_id), status in found.items()}

    def records(self, pipeline: str, run_ids: Sequence[str]) -> list[RunRecord]:
        """List those of these runs that are on record."""
        _, entries = self._gather(pipeline, -1)
        found = (self.record(pipeline, run, entries.get((pipeline, run))) for run in run_ids)
        return [record for record in found if record.job or record.entry]

    def progress(self, record: RunRecord) -> Progress:
        """Tell how far a run of the queue has got."""
        if record.job is None or record.job.status != "running":
            return Progress()
        return mailbox_of(self._queue, record.job).get(Progress) or Progress()

    def record(self, pipeline: str, run_id: str, entry: LedgerEntry | None = None) -> RunRecord:
        """Put together what the queue and the store know of a run."""
        # The job first: once it says that the run is over, the entry says how it went.
        job, (store,) = self._queue.get(pipeline, run_id), self._stores(pipeline)
        if entry is None and store.path_of(pipeline, run_id).exists():
            entry = next(iter(store.entries(1, pipeline=pipeline, run_id=run_id)), None)
        return RunRecord(pipeline, run_id, store, job, entry)

    def _gather(
        self, pipeline: str | None, limit: int
    ) -> tuple[dict[RunKey, tuple[str, float]], dict[RunKey, LedgerEntry]]:
        """The stores have every run that succeeded, and the queue has those that never began."""
        jobs, entries = dict[RunKey, tuple[str, float]](), dict[RunKey, LedgerEntry]()
        for name in self._queue.names_of(pipeline) if pipeline else [None]:
            jobs |= self._queue.unsuccessful(name, limit)
            for store in self._stores(name):
                listed = _entries(store, name, limit)
                entries |= {(entry.pipeline, entry.run_id): entry for entry in listed}
        return jobs, entries

    def _stores(self, pipeline: str | None) -> list[Store]:
        if pipeline is not None:
            known = self._catalog.pipelines.get(self._queue.present_name(pipeline))
            return [store_at(known.working_dir if known else None)]
        folders = {None, *(known.working_dir for known in self._catalog.pipelines.values())}
        return [store_at(folder) for folder in folders]


def _entries(store: Store, pipeline: str | None, limit: int) -> list[LedgerEntry]:
    """The store settles dead runs, but looks for each one's folder, which is slow for many."""
    if 0 <= limit <= _MOST_CHECKED:
        return store.entries(limit, pipeline=pipeline)
    return store.entries(1, pipeline=pipeline) and store.ledger.entries(limit, pipeline=pipeline)


def _statuses(
    jobs: dict[RunKey, tuple[str, float]], entries: dict[RunKey, LedgerEntry]
) -> dict[RunKey, str]:
    found = {key: entry.status for key, entry in entries.items()}
    return found | {key: _status(status, entries.get(key)) for key, (status, _) in jobs.items()}
