"""Takes a target forward through its source's log, from one commit of the source to a later one.

Every table of the target is as of one position. A table that the log's changes alone cannot take
forward, because it is new or has been altered, is read from a snapshot. The others are then taken
to that snapshot's own position, in the same transaction.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl

from clearwell.common.errors import ClearwellError, SourceError
from clearwell.connectors import Catalog, ChangeLog, TableDefinition, TableName
from clearwell.engine.attempt import Attempt
from clearwell.engine.changes.batch import ChangeBatch
from clearwell.engine.changes.gathering import Gathering
from clearwell.engine.changes.position import (
    BatchTransaction,
    LogPosition,
    PositionKeeper,
    TableMark,
)
from clearwell.engine.changes.tables import LoggedTable
from clearwell.engine.changes.tally import Tally
from clearwell.engine.failures import failure_of
from clearwell.engine.feeds.state import TableState
from clearwell.engine.replication.running import copy_tables
from clearwell.engine.replication.tables import find_tables
from clearwell.engine.sessions import as_target_error
from clearwell.model.replication import ReplicationPlan
from clearwell.runs.storage.manifest import Failure
from clearwell.tables.spill import spill_in

IDLE_SECONDS = 10
"""How often the position is moved on while only other tables change, so that the slot follows."""

_COPY_TRIES = 3
_NEW = "it is new"


class Follower:
    """Follows one open log.

    Args:
        run: The attempt.
        plan: The replication.
        log: Its log, which has been checked and claimed.
        tally: What the run has done so far.
        afresh: Whether to forget the target's position, and copy every table again.

    Attributes:
        stored: What the target has committed.
        tables: The tables that are followed.
    """

    def __init__(
        self, run: Attempt, plan: ReplicationPlan, log: ChangeLog, tally: Tally, *, afresh: bool
    ) -> None:
        self._run, self._plan, self._log, self._tally = run, plan, log, tally
        self._is_dry = run.manifest.dry_run
        self._keeper = PositionKeeper(plan, run.folder.scratch)
        self.stored = self._keeper.read()
        self._position = None if afresh else self.stored.position
        self._marks = {} if afresh else dict(self.stored.tables)
        self._definitions: dict[TableName, TableDefinition] = {}
        self.tables: dict[TableName, LoggedTable] = {}
        self._to_copy: dict[TableName, str] = {}
        self._first_copy_tries: Counter[TableName] = Counter()
        self._stored_at, self._as_of = time.monotonic(), self.stored.as_of
        self._has_found_tables = False

    def start(self) -> None:
        """Find the tables, see that the log has all that they lack, and have the source keep it."""
        if self._position:
            self._log.start(self._position)
            self._acknowledge()
        self._settled_end()
        if not (self._position or self._is_dry):
            self._log.start(None)
        self._drop_outdated_marks([t for t in self.tables.values() if str(t.name) in self._marks])

    @property
    def reached(self) -> LogPosition:
        """Where the target stands, with the log that was read since and had no change for it."""
        return msgspec.structs.replace(self.stored, position=self._position, as_of=self._as_of)

    def advance(self) -> bool:
        """Land one batch, and tell whether the target has then caught up."""
        began = datetime.now(UTC)
        if self._log.end() == self._position and not self._find_copies():
            self._as_of = began
            return True
        until = self._settled_end()
        self._to_copy = self._find_copies()
        grown = [name for name in self.tables if self._has_grown(name)]
        with spill_in(self._run.folder.scratch) as spill:
            gathered = Gathering(self._log, self._position, self.tables, self._to_copy, spill)
            if not self._to_copy:
                # A column that was added is there only as of the end of the log.
                gathered.read(until, may_stop_early=not (grown or self._is_dry))
                gathered.copy_unmatchable(self._stored_types)
            if self._to_copy:
                return self._advance_to_snapshot(gathered, grown)
            has_arrived = gathered.position == until
            as_of = began if has_arrived else gathered.committed_at
            if gathered.changes or grown:
                self._land(gathered, grown, as_of)
            self._position, self._as_of = gathered.position, as_of
        return has_arrived

    def store_progress(self, *, at_once: bool) -> None:
        """Commit how far the log has been read, once caught up, so that the source frees it."""
        is_due = at_once or time.monotonic() - self._stored_at > IDLE_SECONDS
        ends_first_copy = self._marks and not self.stored.has_first_copy
        if ends_first_copy or (is_due and self._position != self.stored.position):
            with spill_in(self._run.folder.scratch) as spill:
                self._land(Gathering(self._log, self._position, {}, {}, spill), [], self._as_of)

    # Tables

    def _settled_end(self) -> str:
        """Give the end of the log, as of which the tables are defined as they were last found."""
        while True:
            end, definitions = self._log.end(), self._log.definitions()
            if self._has_found_tables and not self._has_been_altered(definitions):
                return end
            self._definitions, self._has_found_tables = definitions, True
            self._find_tables()

    def _has_been_altered(self, definitions: dict[TableName, TableDefinition]) -> bool:
        known, watched = self._definitions, [*self.tables, *self._tally.failed]
        is_same = (definitions.get(name) == known.get(name) for name in watched)
        return definitions.keys() != known.keys() or not all(is_same)

    def _find_tables(self) -> None:
        plan, tally = self._plan, self._tally
        with plan.catalog.open() as catalog, plan.store.open(dry_run=True) as store:
            copies = [copy.into(plan.store) for copy in find_tables(plan, catalog, store)]
        copies = [copy for copy in copies if copy.table in self._definitions]  # or it is just new
        tables = {copy.table: LoggedTable(copy) for copy in copies if not copy.problem}
        obstacles = self._log.obstacles([table.followed for table in tables.values()])
        tally.forget_failures(self._definitions)
        for copy in copies:
            problem = copy.problem
            if obstacle := obstacles.get(copy.table):
                problem = SourceError(obstacle, code="table_not_logged")
            if problem:
                tally.fail(copy, failure_of(problem), self._definitions[copy.table])
        self.tables = {name: table for name, table in tables.items() if name not in tally.failed}
        tally.note_dropped(self._marks.keys() - {str(copy.table) for copy in copies})
        wanted = set(map(str, self.tables))
        self._marks = {name: mark for name, mark in self._marks.items() if name in wanted}
        self._log.follow([table.followed for table in self.tables.values()], dry_run=self._is_dry)

    def _find_copies(self) -> dict[TableName, str]:
        """Say why a table must be copied, for each that must."""
        found = {}
        for name, table in self.tables.items():
            mark = self._marks.get(str(name))
            if mark is None:
                found[name] = _NEW
            elif mark.options != table.options:
                found[name] = "its options have changed"
            elif not self._definitions[name].continues(mark.definition):
                found[name] = "it was altered"
            elif name in self._to_copy:
                found[name] = self._to_copy[name]
        return found

    def _has_grown(self, name: TableName) -> bool:
        mark = self._marks.get(str(name))
        return mark is not None and mark.definition.parts != self._definitions[name].parts

    def _drop_outdated_marks(self, tables: list[LoggedTable]) -> None:
        """Forget the tables whose copy never landed, or has since been emptied or loaded."""
        keeper = self._keeper
        with as_target_error(keeper.target), closing(keeper.target.open_transaction()) as looking:
            for table in tables:
                session = looking.open(table.copy.target, keeper.request(dry_run=True))
                state = TableState.of(session.receipts(), has_rows=session.has_rows())
                if table.last_read_at(state) != self._marks[str(table.name)].read_at:
                    del self._marks[str(table.name)]

    def _stored_types(self, table: LoggedTable) -> Mapping[str, pl.DataType]:
        keeper = self._keeper
        with as_target_error(keeper.target), closing(keeper.target.open_transaction()) as looking:
            return looking.open(table.copy.target, keeper.request(dry_run=True)).column_types()

    # Batches

    def _advance_to_snapshot(self, gathered: Gathering, grown: list[TableName]) -> bool:
        began = datetime.now(UTC)
        with self._log.snapshot() as (position, catalog):
            if self._has_been_altered(self._log.definitions()):
                return False
            gathered.read(position, may_stop_early=False)
            gathered.copy_unmatchable(self._stored_types)
            # Until every table has been copied once, each lands by itself and is not done again.
            first = [
                self.tables[name]
                for name, reason in self._to_copy.items()
                if reason == _NEW and not self.stored.has_first_copy
                if self._first_copy_tries[name] < _COPY_TRIES
            ]
            if not self._land(gathered, grown, began, catalog, first):
                return False
            self._position, self._as_of, self._to_copy = position, began, {}
            if first:
                self._copy_one_by_one(first, catalog)
        return self._is_dry or not self._find_copies()

    def _land(
        self,
        gathered: Gathering,
        grown: list[TableName],
        as_of: datetime | None,
        snapshot: Catalog | None = None,
        first: list[LoggedTable] | None = None,
    ) -> bool:
        """Commit a batch, unless a table was altered while it was being copied. Tell which."""
        read_at = max(datetime.now(UTC), self.stored.read_at + timedelta(microseconds=1))
        later = [table.name for table in first or ()]
        copied = [name for name in self._to_copy if name not in later] if snapshot else []
        batch = ChangeBatch(self._run, read_at)
        try:
            if snapshot and not self._add_copies(batch, copied, snapshot):
                return False
            for name in grown:
                gathered.touch(name, self._log.no_rows(name))
            for name, changes in gathered.changes.items():
                changes.reduce()
                batch.add_changes(self.tables[name], changes, self._marks[str(name)].read_at)
            marks = self._marks_after([*(load.table.name for load in batch.loads), *later], read_at)
            has_all = len(marks) == len(self.tables) and not later
            after = LogPosition(
                position=gathered.position,
                as_of=as_of or self.stored.as_of,
                read_at=read_at,
                tables=marks,
                has_first_copy=self.stored.has_first_copy or (has_all and bool(marks)),
            )
            batch.land(BatchTransaction(self._keeper, self.stored, after, len(batch.loads)))
        finally:
            batch.discard()
        self.stored, self._marks, self._stored_at = after, dict(marks), time.monotonic()
        self._acknowledge()
        self._tally.add(batch.loads, {name: self._to_copy[name] for name in copied})
        return True

    def _add_copies(self, batch: ChangeBatch, names: list[TableName], snapshot: Catalog) -> bool:
        """Read tables into the batch, and tell whether they were as defined for the snapshot."""
        for name in names:
            table = self.tables[name]
            try:
                batch.add_copy(table, table.copied_in_batch(snapshot))
            except ClearwellError as error:
                failure = failure_of(error)
                if self._log.definitions().get(name) != self._definitions[name]:
                    return False
                if failure.retryable or self._to_copy[name] != _NEW:
                    raise
                self._give_up(table, failure)  # the target is no worse off without it
        now = self._log.definitions() if names else {}
        return all(now.get(name) == self._definitions[name] for name in names)

    def _marks_after(self, loaded: list[TableName], read_at: datetime) -> dict[str, TableMark]:
        marks = {}
        for name, table in self.tables.items():
            mark = self._marks.get(str(name))
            if name in loaded or mark:
                last_read_at = mark.read_at if mark and name not in loaded else read_at
                marks[str(name)] = TableMark(self._definitions[name], table.options, last_read_at)
        return marks

    def _copy_one_by_one(self, tables: list[LoggedTable], snapshot: Catalog) -> None:
        """Copy tables whose marks have been committed ahead. Those count once the copy lands."""
        run = self._run
        run.manifest.read_at = self.stored.read_at
        copies = [table.copied_from(snapshot) for table in tables]
        with self._plan.store.open(dry_run=self._is_dry) as store:
            failures = copy_tables(
                run, [copy.into(store) for copy in copies], store, is_subset=True
            )
        if not self._is_dry:
            self._drop_outdated_marks(tables)
        now = self._log.definitions()
        for table in tables:
            self._first_copy_tries[table.name] += 1
            if failure := failures.get(table.name):
                is_transient = (
                    failure.retryable or now.get(table.name) != self._definitions[table.name]
                )
                if not is_transient or self._first_copy_tries[table.name] >= _COPY_TRIES:
                    self._give_up(table, failure)

    def _give_up(self, table: LoggedTable, failure: Failure) -> None:
        self._tally.fail(table.copy, failure, self._definitions[table.name])
        del self.tables[table.name]
        self._has_found_tables = False  # so that the log is told

    def _acknowledge(self) -> None:
        if self.stored.position and not self._is_dry:
            self._log.acknowledge(self.stored.position)
