"""LakeSession: one load into a Delta or Iceberg table.

No lock is taken. Files are written where no reader looks, and one commit names them together with
the new ledger. The commit succeeds only on the very version that the load has looked at, so of two
loads that race, one lands and the engine tries the other again on what is then there.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl

from clearwell.common.advice import Advice
from clearwell.connectors import (
    ApplyOptions,
    ConnectorError,
    DriverOnly,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    Stager,
    TargetError,
)
from clearwell.connectors.lakes.columns import LakeColumns, LakePlanner
from clearwell.connectors.lakes.ledger import Entry, Ledger
from clearwell.connectors.lakes.merging import Merge, MergeRules
from clearwell.connectors.lakes.stored_rows import StoredRows, TableRows
from clearwell.connectors.lakes.table import (
    Change,
    CommitConflict,
    Definition,
    LakeTable,
    StoredFile,
    WrittenFile,
)
from clearwell.connectors.lakes.worker_staging import LakeStager
from clearwell.connectors.lakes.writing import FileWriter
from clearwell.connectors.sql.applying import version_time
from clearwell.connectors.sql.column_planning import ChosenColumns
from clearwell.connectors.sql.column_rules import settled_types
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.rows import RowCoercer, ValueRefused, storable
from clearwell.tables.prefetch import prefetch
from clearwell.tables.whole import Spool

_COMMITS_OF_AN_APPEND = 25


class LakeSession(LoadSession):
    """One try at one load.

    Args:
        table: The table as it is now.
        connection: Closes whatever the table is read through.
        options: How its rows and columns may change.
        partition_by: The partitioning that the user has asked for, if any.
        request: The load.
    """

    def __init__(
        self,
        table: LakeTable,
        connection: ExitStack,
        options: TableOptions,
        partition_by: Sequence[str],
        request: LoadRequest,
    ) -> None:
        self._table, self._options, self._request = table, options, request
        self._connection, self._ledger = connection, Ledger.of(table)
        self._columns = LakeColumns(table, self._ledger, partition_by, options.naming)
        self._planner = LakePlanner(self._columns, options, request)
        self._unplanned = Spool(request.scratch)  # rows that wait for the choice of types
        self._staged = Spool(request.scratch)  # rows that wait to be compared with the table's
        self._writer: FileWriter | None = None
        self._removed: Sequence[StoredFile] = ()
        self._has_plan = self._is_applied = self._may_have_landed = False

    # These are made only once the engine has found no receipt, as they may refuse the input.

    @cached_property
    def _chosen(self) -> ChosenColumns:
        self._has_plan = True
        return self._planner.choose_columns(self._unplanned)

    @cached_property
    def _definition(self) -> Definition:
        return self._columns.definition(self._chosen)

    @cached_property
    def _coercer(self) -> RowCoercer:
        chosen = self._chosen
        return RowCoercer(self._columns, chosen.fields, self._request.schema, chosen.key)

    @cached_property
    def _compares(self) -> bool:
        """Whether the rows are matched with the table's. If not, they go straight into files."""
        chosen = self._chosen
        return bool(chosen.validity) or (chosen.merges and self.has_rows())

    @property
    def _replaces_all(self) -> bool:
        chosen = self._chosen
        return chosen.deletes and not (chosen.merges or chosen.groups)

    # The steps of the protocol

    def misfits(self, batch: pl.DataFrame) -> Iterable[tuple[str, pl.Series, str]]:
        return list(self._planner.misfits(batch))

    def write(self, batch: pl.DataFrame) -> None:
        if self._planner.needs_rows:
            self._unplanned.add(batch)
        else:
            self._take(batch)

    def stager(self) -> Stager:
        if self._planner.needs_rows:
            raise DriverOnly("the table's columns may change, which depends on all the rows")
        if self._compares:
            raise DriverOnly("its rows must be compared with those that the table has")
        self._table.refuse_unsupported(rewrites_files=False)
        return LakeStager(
            self._coercer.for_workers(),
            {field.staged: field.column.name for field in self._chosen.fields},
            TableRows(self._table.label, self._definition),
            self._table.layout_on_workers(self._definition),
        )

    def adopt(self, staged: Sequence[tuple[list[WrittenFile], RowCoercer]], inbox: Path) -> None:
        adopted = self._table.adopt([file for files, _ in staged for file in files], inbox)
        self._open_writer().files += adopted
        for _, coercer in staged:
            self._coercer.add_counts(coercer)

    def finish_writing(self, options: ApplyOptions) -> None:
        for batch in self._unplanned if self._planner.needs_rows else ():
            self._take(batch)
        self._unplanned.discard()
        self._coercer.refuse_merged_keys()
        if self._writer:
            self._writer.flush()

    def lock(self) -> None:
        """Move on to the table's newest version, if what has been written so far still suits it."""
        planned, self._table = self._table, self._table.latest()
        self._ledger = Ledger.of(self._table)
        if not self._has_plan:
            return
        has_changed = self._table.version != planned.version
        needs_matching = self._chosen.merges and not self._compares and self.has_rows()
        retypes = bool(self._definition.retyped) and has_changed
        if self._table.structure != planned.structure or needs_matching or retypes:
            raise self._concurrent_commit()

    def receipts(self) -> list[Receipt]:
        return self._ledger.receipts_for(self._table, self._request)

    def has_rows(self) -> bool:
        return any(map(self._table.count, self._table.files()))

    def column_types(self) -> Mapping[str, pl.DataType]:
        return settled_types(self._columns)

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        chosen, table = self._chosen, self._table
        if not chosen.deletes and (emptied := table.columns_emptied_by_rollback()):
            raise TargetError(
                f"{table.label} has been rolled back to before its column {emptied[0]!r} changed "
                "type, which leaves that column empty in every row. Nothing was loaded. Undo the "
                "rollback, or load every row again.",
                code="rolled_back_past_retyping",
                advice=[Advice("To load every row again", {"full_refresh": True}, "run")],
            )
        result = LoadResult(inserted=self._coercer.count)
        if self._replaces_all:
            self._removed = table.files()
            result.deleted = sum(map(table.count, self._removed))
        elif self._compares or chosen.groups or self._definition.retyped:
            result = self._merge(options)
        result.notes = [*chosen.notes]
        untyped = {*self._ledger.untyped, *(f.column.name for f in chosen.fields if f.new)}
        made_table = self._ledger.made_table or not table.schema
        self._ledger = msgspec.structs.replace(
            self._ledger,
            made_table=made_table,
            snake_case=self._ledger.snake_case or self._options.naming.style == "snake_case",
            untyped=sorted(untyped - self._coercer.filled) if made_table else [],
        )
        self._is_applied = True
        return result

    def commit(self, receipt: Receipt) -> None:
        table = self._table
        unchanged = Definition(table.schema, table.partition_by)
        definition = self._definition if self._is_applied else unchanged
        if definition.schema:  # with no columns there is no table, and no row to land twice
            entry = Entry(receipt, secrets.token_hex(8), table.position)
            change = Change(
                definition,
                added=self._writer.files if self._writer else (),
                removed=self._removed,
                replaces_all=self._is_applied and (self._replaces_all or bool(definition.retyped)),
                receipt=msgspec.structs.replace(receipt, state=None),
                commit_id=entry.commit_id,
                ledger=msgspec.json.encode(self._ledger.with_entry(table, entry)),
            )
            self._commit(change, entry)
        self.abort()

    def abort(self) -> None:
        self._unplanned.discard()
        self._staged.discard()
        if self._writer and not self._may_have_landed:
            self._writer.discard()
        self._connection.close()

    # Rows

    def _take(self, batch: pl.DataFrame) -> None:
        """Coerce some rows, and stage them or write them."""
        fields = self._chosen.fields
        if not fields:
            return
        try:
            rows = self._coercer.coerce(batch if batch.height else _no_rows(fields))
        except ValueRefused as refused:
            self._planner.evolution.add_remedy(refused)
            raise
        rows = _under_stored_names(rows, fields)
        if self._compares:
            self._staged.add(rows)
        else:
            self._store([self._stored_rows.completed(rows)])

    @cached_property
    def _stored_rows(self) -> StoredRows:
        self._table.refuse_unsupported(rewrites_files=False)
        return StoredRows(self._table, self._definition)

    def _store(self, batches: Iterable[pl.DataFrame]) -> None:
        for rows in filter(len, batches):
            if not self._request.dry_run:
                self._open_writer().write(rows)

    def _open_writer(self) -> FileWriter:
        if self._writer is None:
            layout = self._table.layout(self._definition)
            self._writer = FileWriter(layout, self._definition, self._request.scratch)
        return self._writer

    def _merge(self, options: ApplyOptions) -> LoadResult:
        """Compare the input with the table, and write the files that take the place of others."""
        rules = self._rules(options)
        if validity := self._chosen.validity:
            moment = version_time(validity, self._request.read_at, self._ledger.versioned_at)
            self._ledger = msgspec.structs.replace(self._ledger, versioned_at=moment)
            rules = replace(
                rules, valid_from=validity[0].name, valid_to=validity[1].name, moment=moment
            )
        merge = Merge(StoredRows(self._table, self._definition), self._staged, rules)
        result = merge.compare()
        if not self._compares:
            result.inserted = self._coercer.count
        self._table.refuse_unsupported(rewrites_files=merge.rewrites_files)
        self._removed = merge.removed_files
        if not self._request.dry_run:
            self._store(prefetch(merge.rows_to_write()))
        if self._writer:
            self._writer.flush()
        return result

    def _rules(self, options: ApplyOptions) -> MergeRules:
        chosen, key = self._chosen, self._chosen.key if self._compares else ()
        written = [field.column.name for field in chosen.fields]
        dropped = {name.casefold() for name in options.dropped_columns}
        cleared = [
            column.name
            for column in self._columns.columns
            if column.name.casefold() in dropped and column.nullable and column.name not in written
        ]
        compared = [
            field.column.name
            for field in chosen.fields
            if field not in key and field.source not in self._request.load_time_columns
        ]
        return MergeRules(
            key=[field.column.name for field in key],
            compared=[*compared, *cleared] if self._options.update else (),
            overwritten=[*written, *cleared],
            deletes=chosen.deletes,
            groups=self._as_stored(options.groups, chosen.groups),
            protected=self._as_stored(options.protected_keys, key),
        )

    def _as_stored(self, rows: pl.DataFrame | None, fields: Sequence[Field]) -> pl.DataFrame | None:
        if rows is None or not fields:
            return None
        return _under_stored_names(storable(self._columns, fields, rows), fields)

    # The commit

    def _commit(self, change: Change, entry: Entry) -> None:
        """Commit, and again if only another program's commit has got in the way of an append."""
        table, mode = self._table, self._request.mode
        only_adds = not (mode.repeatable or change.definition.retyped)
        for _ in range(_COMMITS_OF_AN_APPEND):
            self._may_have_landed = True
            try:
                table.commit(change)
            except CommitConflict:
                table = table.latest()
            else:
                return
            ledger = Ledger.of(table)
            # A store may report a conflict with the very commit whose answer it has lost.
            landed = ledger.entry_of(table, entry.receipt.pipeline, entry.receipt.run_id)
            if landed and landed.commit_id == entry.commit_id:
                return
            self._may_have_landed = False
            is_same = table.structure == self._table.structure and table.files()
            if not (only_adds and is_same and ledger.latest == self._ledger.latest):
                break
        raise self._concurrent_commit()

    def _concurrent_commit(self) -> ConnectorError:
        error = TargetError(
            f"{self._table.label} was changed by another writer during this load.",
            code="concurrent_commit",
            transient=True,
        )
        error.untouched = True
        return error


def _no_rows(fields: Sequence[Field]) -> pl.DataFrame:
    """An input with no rows may lack even the columns by which rows are matched."""
    return pl.DataFrame(schema={field.source: pl.Null for field in fields})


def _under_stored_names(rows: pl.DataFrame, fields: Sequence[Field]) -> pl.DataFrame:
    return pl.DataFrame([rows[field.staged].alias(field.column.name) for field in fields])
