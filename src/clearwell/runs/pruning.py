"""Bounds the disk that a pipeline's runs take.

An old run first loses its tables, and keeps what explains it. Much later, its folder is deleted.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import polars as pl
from polars.exceptions import PolarsError

from clearwell.common import settings
from clearwell.common.errors import DefinitionError, StoreError
from clearwell.runs.null_counts import null_counts
from clearwell.runs.storage import completed
from clearwell.runs.storage.attachments import ATTACHMENT
from clearwell.runs.storage.checkpoint import NULLS, Checkpoint
from clearwell.runs.storage.folder import (
    INCREMENTAL,
    PYTHON_STATE,
    RAW_ROWS,
    RunFolder,
    lock_of,
    read_manifest,
)
from clearwell.runs.storage.manifest import Manifest, TableRecord
from clearwell.runs.storage.retention import Retention
from clearwell.runs.storage.store import Store
from clearwell.tables.identity import IDENTITY_SCHEMA, LINE, SOURCE
from clearwell.tables.whole import Spool

log = logging.getLogger(__name__)

KEEP_UNFINISHED = 2
"""How many failed or interrupted runs keep their tables, besides those that have partly landed."""

KEEP_TABLE_BYTES = 256 << 20
"""At the default `keep_runs`, runs before the latest keep their tables only within this total."""

HISTORY_RUNS = 1_000
"""How many runs of a pipeline keep their folders, besides those of the last `HISTORY_DAYS`."""

HISTORY_DAYS = 7

HISTORY_BYTES = 1 << 30
"""Pruned runs keep their folders only within this total, but the latest `HISTORY_MINIMUM` do."""

HISTORY_MINIMUM = 10

_SECONDS_TO_AWAIT_LOAD = 3_600
_AS_UNFINISHED = ("awaiting load", "partly landed")
_DELETED_AT_ONCE = 50
_DAMAGED = (FileNotFoundError, PolarsError, StoreError)
_BULKY_FILES = ("rows-*", ATTACHMENT, PYTHON_STATE, INCREMENTAL)


def prune(store: Store, pipeline: str, keep: int) -> None:
    """Remove the tables of a pipeline's older runs, and the folders of its oldest.

    A run that is in progress is left alone, and so is one whose saved rows are still needed.

    Args:
        store: Where the runs are.
        pipeline: The pipeline's name.
        keep: How many successful runs keep their tables. Dry runs, and runs that found nothing to
            load, are each counted apart.
    """
    store.entries(limit=1, pipeline=pipeline)  # which brings the ledger up to date
    runs = _PipelineRuns(store, pipeline)
    for run in _with_surplus_tables(runs.latest_first(), keep, runs.size_of):
        runs.remove_tables(run)
    runs.delete(_surplus_history(runs.latest_first(), runs.size_of))


def _with_surplus_tables(
    runs: list[Retention], keep: int, size_of: Callable[[Retention], int]
) -> Iterator[Retention]:
    categories: dict[str, list[Retention]] = defaultdict(list)
    for run in runs:
        if run.category == "awaiting load" and time.time() - run.ended_at < _SECONDS_TO_AWAIT_LOAD:
            continue
        if run.has_tables and not run.is_needed:
            category = "unfinished" if run.category in _AS_UNFINISHED else run.category
            categories[category].append(run)
    for name, ranked in categories.items():
        most = max(1, min(keep, KEEP_UNFINISHED)) if name in ("unfinished", "no rows") else keep
        total = 0
        for position, run in enumerate(ranked):
            if position < most and keep == settings.KEEP_RUNS and len(ranked) > 1:
                total += size_of(run)
            if position >= most or (position and total > KEEP_TABLE_BYTES):
                yield run


def _surplus_history(runs: list[Retention], size_of: Callable[[Retention], int]) -> list[Retention]:
    if (most := _history_runs()) is None:
        return []
    # The setting stands for more history, and so for more bytes too.
    most_bytes = HISTORY_BYTES * max(1, most // HISTORY_RUNS)
    recent, total = time.time() - HISTORY_DAYS * 86_400, 0
    too_many: list[Retention] = []
    too_large: list[Retention] = []
    for position, run in enumerate(runs):
        if run.has_tables or run.is_needed:
            continue
        if position >= most and run.ended_at < recent:
            too_many.append(run)
        elif (total := total + size_of(run)) > most_bytes and position >= HISTORY_MINIMUM:
            too_large.append(run)
    # Each deletion rewrites the record of completed work, so they are made several at a time.
    return too_large + (too_many if len(too_many) >= min(most, _DELETED_AT_ONCE) else [])


def _history_runs() -> int | None:
    setting = os.environ.get("CLEARWELL_HISTORY_RUNS") or str(HISTORY_RUNS)
    if setting == "all":
        return None
    if not setting.isdecimal() or int(setting) < 1:
        raise DefinitionError(
            f"CLEARWELL_HISTORY_RUNS is a whole number from 1 up, or all, not {setting!r}."
        )
    return int(setting)


class _PipelineRuns:
    """The folders of one pipeline's runs."""

    def __init__(self, store: Store, pipeline: str) -> None:
        self._store, self._pipeline = store, pipeline

    def latest_first(self) -> list[Retention]:
        return self._store.ledger.retention(self._pipeline) if self._store.root.exists() else []

    def size_of(self, run: Retention) -> int:
        if run.size is not None:
            return run.size
        size = 0
        for path in self._path(run).rglob("*"):
            with suppress(FileNotFoundError):  # another process is pruning too
                size += path.stat().st_size
        self._store.ledger.set_retention(self._pipeline, run._replace(size=size))
        return size

    def remove_tables(self, run: Retention) -> None:
        with self._held(run) as manifest:
            if manifest:
                _remove_tables(RunFolder(self._path(run), manifest))
                self._store.ledger.put(manifest)
                pruned = run._replace(has_tables=False, size=None)
                self._store.ledger.set_retention(self._pipeline, pruned)

    def delete(self, runs: list[Retention]) -> None:
        if not runs:
            return
        completed.remember(self._store, self._pipeline, {run.run_id for run in runs})
        for run in runs:
            path = self._path(run)
            with self._held(run) as manifest:
                if manifest:
                    self._store.delete(RunFolder(path, manifest))
            if not path.exists():
                for suffix in (".lock", ".mirror.lock"):
                    path.with_name(path.name + suffix).unlink(missing_ok=True)

    @contextmanager
    def _held(self, run: Retention) -> Iterator[Manifest | None]:
        """Lock a run and give its manifest, or None if it is in use or has changed meanwhile."""
        path = self._path(run)
        try:
            held = lock_of(path).acquire(blocking=False)
        except filelock.Timeout:
            yield None
            return
        with held:
            manifest = self._unchanged_manifest(run)
            try:
                yield manifest
            except (StoreError, OSError) as error:  # one damaged run must not keep all the rest
                log.warning("Run %s could not be pruned: %s", run.run_id, error)

    def _unchanged_manifest(self, run: Retention) -> Manifest | None:
        path = self._path(run)
        if not path.exists():  # it has been deleted by hand
            self._store.ledger.remove(self._pipeline, run.run_id)
            return None
        try:
            manifest = read_manifest(path)
        except StoreError:
            return None
        if manifest.status == "running" and not self._store.is_held_elsewhere(path):
            manifest.status = "interrupted"
        now = Retention.of(manifest)
        if (now.category, now.ended_at) == (run.category, run.ended_at):
            return manifest
        self._store.ledger.put(manifest)
        return None

    def _path(self, run: Retention) -> Path:
        return self._store.path_of(self._pipeline, run.run_id)


def _remove_tables(folder: RunFolder) -> None:
    records = folder.manifest.of_kind()
    for record in records:
        if not record.pruned:
            _keep_explanation(folder, record)
            record.pruned = True
    folder.save()
    recorded = set(map(folder.folder_of, records))
    for table in folder.path.glob("tables/*"):
        if table not in recorded:  # the run was killed before its manifest had this table
            shutil.rmtree(table, ignore_errors=True)
        for path in [path for pattern in _BULKY_FILES for path in table.glob(pattern)]:
            path.unlink(missing_ok=True)
    shutil.rmtree(folder.scratch, ignore_errors=True)
    if folder.shared.exists() or folder.manifest.status != "succeeded":
        folder.clear_shared()
    folder.mirror()


def _keep_explanation(folder: RunFolder, record: TableRecord) -> None:
    """Save the source rows that events concern, and each column's count of nulls."""
    table = folder.folder_of(record)
    table.mkdir(parents=True, exist_ok=True)
    if record.kind == "source":
        pl.DataFrame(schema=IDENTITY_SCHEMA).write_parquet(table / RAW_ROWS)
        with suppress(*_DAMAGED):  # such a table has nothing to keep
            _save_rows_with_events(folder, record)
    if record.complete and record.kind != "keys":
        counts = {}
        with suppress(*_DAMAGED):
            counts = null_counts(folder, record)
        (table / NULLS).write_text(json.dumps(counts))


def _save_rows_with_events(folder: RunFolder, record: TableRecord) -> None:
    if not record.parts:
        return
    table = folder.folder_of(record)
    checkpoint = Checkpoint(table, record)
    with tempfile.TemporaryDirectory(dir=table) as scratch:
        # On disk, since a few rows in memory would keep all the text of their part alive.
        rows = Spool(Path(scratch), memory=1)
        rows.add(pl.DataFrame(schema=checkpoint.schema))
        # In one file, since they are searched once for each part of the checkpoint.
        places = Path(scratch) / "places.parquet"
        columns = pl.col("source").alias(SOURCE), pl.col("line").alias(LINE)
        folder.events().select(columns).sink_parquet(places, compression="lz4")
        for batch in checkpoint.rows_from(pl.scan_parquet(places, glob=False)):
            rows.add(batch)
        rows.lazy().sink_parquet(
            table / RAW_ROWS, row_group_size=settings.batch_rows(len(rows.schema))
        )
