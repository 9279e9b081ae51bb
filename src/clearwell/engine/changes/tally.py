"""What a run that follows a log has done: one record for each table, over all of its batches."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from clearwell.connectors import LoadResult, TableDefinition, TableName
from clearwell.engine.attempt import Attempt, log
from clearwell.engine.changes.batch import TableLoad
from clearwell.engine.loading import records
from clearwell.engine.loading.status import LoadEvent, move_together
from clearwell.engine.replication.tables import TableCopy
from clearwell.runs.storage.manifest import Failure, LoadRecord
from clearwell.runs.storage.table_view import TableViews

_NOTES_KEPT = 20


class Tally:
    """Adds up the batches in the run's manifest.

    Args:
        run: The attempt.
        warns: Whether to log a table's failure at once, as the run will not end to report it.

    Attributes:
        rows: How many rows the batches have changed.
        failed: The record of each table that is not being kept in step.
    """

    def __init__(self, run: Attempt, *, warns: bool) -> None:
        self._run, self._views, self._warns = run, TableViews(run.folder), warns
        self._failed_as: dict[TableName, TableDefinition] = {}
        self.failed: dict[TableName, LoadRecord] = {}
        self.rows = 0

    def add(self, loads: Sequence[TableLoad], copied: Mapping[TableName, str]) -> None:
        """Count a batch that has landed. `copied` says why a table was copied, if it was."""
        opened: list[tuple[LoadRecord, LoadResult | None]] = []
        for load in loads:
            record, result = self._record(load.table.copy), load.result
            self.rows += result.inserted + result.updated + result.deleted
            total = LoadResult.total([record.result or LoadResult(), result])
            if reason := copied.get(load.table.name):
                log.info("copied %s, as %s", load.table.name, reason)
                total.notes.append(f"copied from a snapshot, as {reason}")
            total.notes = list(dict.fromkeys(total.notes))[-_NOTES_KEPT:]
            record.result, record.failure = total, None
            record.seconds += load.record.seconds
            if record.is_open:
                opened.append((record, total))
        if opened:
            move_together(self._run.folder, LoadEvent.RECEIPT_FOUND, opened)
        self._views.save(at_once=False)

    def fail(self, copy: TableCopy, failure: Failure, definition: TableDefinition) -> None:
        """Leave a table out for as long as it has this definition."""
        record = self._record(copy)
        if self._warns and copy.table not in self.failed:
            log.warning("%s is not being kept in step. %s", copy.table, failure.message)
        record.failure = failure
        self.failed[copy.table], self._failed_as[copy.table] = record, definition
        self._views.save(at_once=False)

    def forget_failures(self, definitions: Mapping[TableName, TableDefinition]) -> None:
        """Give another chance to each table that has been altered since it failed."""
        for name in [n for n in self.failed if definitions.get(n) != self._failed_as[n]]:
            self.failed.pop(name).failure = None

    def note_dropped(self, names: Collection[str]) -> None:
        """Say that these tables were followed, and are no longer among the source's."""
        for name in sorted(names):
            note = f"{name} is no longer among the source's tables. Its copy was left as it is."
            self._run.manifest.add_note(note)

    def _record(self, copy: TableCopy) -> LoadRecord:
        loads, node = self._run.manifest.loads, copy.plan(self._run.plan, 0).targets[0]
        record = next((record for record in loads if record.table == node.table), None)
        if record is None:
            record = records.new_record(self._run, node)
            loads.append(record)
        return record
