"""Loads a table that has no steps as it is read, and keeps no checkpoint of it.

The snapshot can give the same rows again. So whatever needs the saved rows, such as naming one
that the target refuses or a column whose type a later value changes, is left to an ordinary load.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import cast

import polars as pl

from clearwell.common.errors import ClearwellError, TargetError
from clearwell.connectors import EncodedRows, EncodingRefused, Mode
from clearwell.engine.attempt import Attempt, log
from clearwell.engine.loading.load import check_target
from clearwell.engine.loading.precommit_checks import PrecommitChecks
from clearwell.engine.loading.protocol import Load, StreamedRowsOutdated, run_loads
from clearwell.engine.loading.rejected_keys import ProtectedKeys
from clearwell.engine.reading.extract import as_source_error, note_findings, read_context
from clearwell.engine.reading.source_batches import read_partitions, source_batches
from clearwell.engine.replication.tables import TableCopy
from clearwell.engine.sessions import warn_of_retry
from clearwell.model.column_lineage import ColumnLineage
from clearwell.model.plan import TargetNode
from clearwell.runs.storage.manifest import Part, StepRecord
from clearwell.tables.prefetch import prefetch
from clearwell.tables.schema import type_name

Rows = pl.DataFrame | EncodedRows


def suits(attempt: Attempt, copy: TableCopy) -> bool:
    """Tell whether nothing but the target has to see the table's rows."""
    target = copy.target
    return (
        not copy.phase
        and not attempt.plan.is_tracked
        and attempt.request.limit is None
        and copy.has_enforced_key
        and target.streams
        and target.mode.repeatable
        and target.guarantee != "at least once"
        and not target.rejects_misfits
    )


def load(attempt: Attempt) -> bool:
    """Try the load, and tell whether it is over. If not, it has left nothing behind."""
    (node,), source = attempt.plan.targets, attempt.plan.main_source.source
    check_target(attempt, node)
    try:
        adds_column = node.target.mode.deleted_column
        if source.encoding and source.encoding == node.target.encoding_taken and not adds_column:
            with suppress(EncodingRefused):
                _load(attempt, node, _Reading.blocks)
        if attempt.pending_targets:
            _load(attempt, node, _Reading.frames)
    except (_NeedsCheckpoint, StreamedRowsOutdated):
        log.info("reading %s again, into a checkpoint", source.label)
    except TargetError as error:
        if not error.transient:
            raise
        warn_of_retry(attempt, node, error)
    return not attempt.pending_targets


def _load(
    attempt: Attempt, node: TargetNode, read: Callable[[_Reading], Generator[Rows, None, None]]
) -> None:
    reading = _Reading(attempt)
    try:
        with closing(prefetch(reading.counted(read(reading)))) as batches:
            loads = [Load(attempt, node, _NoRejects(attempt, [node]), batches, is_saved=False)]
            run_loads(attempt, loads, lambda: True)
    finally:
        if attempt.pending_targets or not attempt.is_complete(node.table):
            attempt.folder.discard(node.table)
            attempt.timings.pop(node.table, None)


def unsaved_rows(attempt: Attempt) -> tuple[Iterator[pl.DataFrame], PrecommitChecks]:
    """Give the batches and the checks for a load of rows that have one schema and valid keys."""
    reading = _Reading(attempt)
    batches = cast("Iterator[pl.DataFrame]", reading.counted(reading.frames()))
    return batches, _NoRejects(attempt, attempt.plan.targets)


class _NeedsCheckpoint(ClearwellError):
    """The rows cannot be loaded as they come after all."""


class _NoRejects(PrecommitChecks):
    def protected(self, node: TargetNode, mode: Mode) -> ProtectedKeys:
        return ProtectedKeys()


class _Reading:
    """One reading of the plan's source, of which the manifest keeps only the counts."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._node = attempt, attempt.plan.main_source
        self._context = read_context(attempt)
        self._record = record = attempt.new_record(self._node, "source")
        record.label, record.pruned = self._node.source.label, True
        record.steps = [StepRecord(name="read", lineage=ColumnLineage())]
        attempt.manifest.tables[record.name] = record

    def blocks(self) -> Generator[Rows, None, None]:
        source = self._node.source
        return read_partitions(source, self._context, source.read_encoded)

    def frames(self) -> Generator[Rows, None, None]:
        source = self._node.source
        with closing(source_batches(source, self._context)) as batches:  # type: ignore[type-var]
            for batch in batches:
                if batch.faults is not None and batch.faults.height:
                    raise _NeedsCheckpoint("")
                yield source.complete(batch, self._context).rows

    def counted(self, batches: Generator[Rows, None, None]) -> Iterator[Rows]:
        schema = None
        with self._attempt.timed(self._node), closing(batches):
            while True:
                with as_source_error(self._node.source):
                    rows = next(batches, None)
                if rows is None:
                    break
                schema = schema or rows.schema
                if rows.schema != schema:
                    raise _NeedsCheckpoint("")
                self._count(rows.height)
                yield rows
        if not schema:
            raise _NeedsCheckpoint("")
        self._finish(schema)

    def _count(self, rows: int) -> None:
        record, (counts,) = self._record, self._record.steps
        counts.rows_in = counts.rows_out = counts.rows_in + rows
        note_findings(record, self._context)
        self._attempt.request.watcher.advanced(record.label, counts.rows_in, None)

    def _finish(self, schema: pl.Schema) -> None:
        record = self._record
        record.parts = [Part(record.total("rows_out"), checksum="")]
        record.columns = {name: type_name(dtype) for name, dtype in schema.items()}
        record.notes += self._context.report.notes
        record.complete = True
