"""Has the workers read a source's partitions into its checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from clearwell.cluster import tasks
from clearwell.cluster.checkpoints import save_checkpoint
from clearwell.cluster.connection import DaskConnection
from clearwell.cluster.serialization import Serialized, serialize
from clearwell.cluster.shared_storage import SharedStorage
from clearwell.cluster.stored_tables import Output, StoredTable
from clearwell.common.events import Policy
from clearwell.common.wording import plural
from clearwell.connectors import Batch, DriverOnly, ReadContext, ReadReport
from clearwell.engine.attempt import Attempt
from clearwell.engine.reading import extract
from clearwell.engine.reading.checksums import RowChecksum
from clearwell.engine.reading.column_names import names_in_definition
from clearwell.engine.scope import StepScope
from clearwell.model.plan import SourceNode
from clearwell.runs.storage.manifest import Manifest, StepRecord, TableRecord
from clearwell.tables.names import fold, with_usable_names
from clearwell.user_code.context import Context


@dataclass(frozen=True)
class _Reading:
    """What a task has made of one partition. Its rows and faults are numbered from 1 and -1."""

    outputs: list[Output]
    events: list[str]
    counts: StepRecord
    report: ReadReport


@dataclass(frozen=True)
class _ReadPartition:
    storage: SharedStorage
    manifest: Manifest
    table: TableRecord
    source: Serialized
    policy: Policy
    known_names: set[str]
    """Of columns. A header that only a target's columns could confirm is left to the driver."""

    def __call__(self, partition: Any) -> _Reading:
        source, run, outputs = self.source.load(), Context(), []
        run.run_id, run.started_at = self.manifest.run_id, self.manifest.started_at
        with tasks.task_attempt(self.manifest, self.table, run) as attempt:
            scope = StepScope(attempt, self.table, "read", self.policy)
            context = ReadContext(run, attempt.folder.scratch, knows_a_column=self._knows_a_column)
            with scope.timed():
                for batch in source.read(partition, context):
                    if not isinstance(batch, Batch) or batch.lines is None:
                        raise DriverOnly("its records have no lines, and must be counted in order")
                    batch = replace(batch, rows=with_usable_names(batch.rows))
                    batch = source.complete(batch, context)
                    rows = extract.identified(batch, scope)
                    outputs.append(Output.written(self.storage, rows, batch.verbatim))
            scope.close()
            events = tasks.store_events(self.storage, attempt, self.table)
        return _Reading(outputs, events, scope.counts, context.report)

    def _knows_a_column(self, names: list[str]) -> bool:
        return not self.known_names.isdisjoint(map(fold, names))


def read_source(cluster: DaskConnection, attempt: Attempt, node: SourceNode) -> None:
    """Finish a source's checkpoint: on the workers if they can, and otherwise on the driver."""
    try:
        with attempt.timed(node):
            _read_on_workers(cluster, attempt, node)
    except DriverOnly as reason:
        extract.read_source(attempt, node)
        attempt.folder.record(node.name).notes.append(tasks.on_driver("read", reason))


def _read_on_workers(cluster: DaskConnection, attempt: Attempt, node: SourceNode) -> None:
    if attempt.plan.is_tracked:
        raise DriverOnly("the run compares its input with what earlier runs have loaded")
    if attempt.request.limit is not None:
        raise DriverOnly("the run has a limit")
    context = replace(extract.read_context(attempt), readers=cluster.threads())
    partitions = node.source.worker_partitions(context)
    record = attempt.new_record(node, "source")
    record.label = node.source.label
    with tasks.workspace(cluster, attempt, record.folder) as space:
        attempt.folder.begin(record)
        readings = _read_all(space, node, record, partitions, context)
        made, rows = [], 0
        for reading in readings:
            made += [[output.shifted(0, rows)] for output in reading.outputs]
            rows += reading.counts.rows_out
        if not rows:
            raise DriverOnly("it has no rows")
        save_checkpoint(space, StoredTable.joined(space.storage, made), record)
        _count(space.storage, StepScope(attempt, record, "read", node.policy), readings)
    context.report.notes.append(f"read on the workers in {plural(len(partitions), 'partition')}")
    extract.commit_source(attempt, record, context, RowChecksum(is_stored=False))
    attempt.learn_columns(node.name, list(record.columns))


def _read_all(
    space: tasks.Workspace,
    node: SourceNode,
    record: TableRecord,
    partitions: Sequence[Any],
    context: ReadContext,
) -> list[_Reading]:
    """Read every partition, and again those that the source wants read in the light of others."""
    source, watcher = serialize(node.source), space.attempt.request.watcher
    manifest = tasks.manifest_for_tasks(space.attempt.manifest, record)
    known_names = names_in_definition(space.attempt.plan, node)
    job = _ReadPartition(space.storage, manifest, record, source, node.policy, known_names)
    readings: dict[int, _Reading] = {}
    wanted = list(range(len(partitions)))
    while wanted:
        results = space.run(job, [partitions[at] for at in wanted], source.libraries)
        for at, result in zip(wanted, results, strict=True):
            readings[at] = result
            rows = sum(reading.counts.rows_in for reading in readings.values())
            watcher.advanced(record.label, rows, len(readings) / len(partitions))
        reports = [reading.report for reading in readings.values()]
        revised = node.source.combine(partitions, reports, context)
        wanted = [at for at, partition in enumerate(revised) if partition is not partitions[at]]
        partitions = revised
    return list(readings.values())


def _count(storage: SharedStorage, scope: StepScope, readings: Sequence[_Reading]) -> None:
    """Add up the tasks' counts, and take their events, which are all of faulty records."""
    for reading in readings:
        faults_before = scope.counts.rows_in - scope.counts.rows_out
        for events in tasks.stored_events(storage, reading.events):
            scope.adopt(events.with_columns(pl.col("row") - faults_before))
        tasks.add_counts(scope.counts, reading.counts)
    scope.close()
    scope.check_balance()
