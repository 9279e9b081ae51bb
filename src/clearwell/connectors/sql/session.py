"""A load into a table, in one transaction that also holds its receipt.

`planning` settles what changes, `transfer` moves the rows, `transaction` locks the table and
changes its schema, and `applying` changes its rows. `refusals` checks what the database cannot.
This module calls them in the engine's order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl

from clearwell.common.cleanup import abandon
from clearwell.connectors import (
    ApplyOptions,
    DataError,
    DriverOnly,
    EncodedRows,
    EncodingRefused,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    RowRefused,
    Stager,
    TargetError,
)
from clearwell.connectors.sql import refusals
from clearwell.connectors.sql.applying import Applier, HistoryApplier, StagedRows, version_time
from clearwell.connectors.sql.changes import ALL_ROWS, Changes
from clearwell.connectors.sql.column_rules import settled_types
from clearwell.connectors.sql.connecting import translating_errors
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.find_bad_row import ROW_NUMBER, find_bad_row
from clearwell.connectors.sql.loader import Loader, WriteRows
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.planning import LoadPlan, Planner
from clearwell.connectors.sql.receipts import Receipts
from clearwell.connectors.sql.rows import RowCoercer, ValueRefused
from clearwell.connectors.sql.shadow_ddl import ShadowDdl
from clearwell.connectors.sql.stored_table import StoredTable
from clearwell.connectors.sql.transaction import LoadTransaction, open_transaction
from clearwell.connectors.sql.transfer import Transfer, writing_after
from clearwell.connectors.sql.worker_staging import SqlStager
from clearwell.tables.identity import numbers
from clearwell.tables.whole import Spool

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _translating_errors(
    method: Callable[Concatenate[SqlSession, Arguments], Returned],
) -> Callable[Concatenate[SqlSession, Arguments], Returned]:
    """Make a method raise the driver's errors as Clearwell's."""

    @functools.wraps(method)
    def translated(
        session: SqlSession, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Returned:
        with translating_errors(session.database, session.label):
            return method(session, *args, **kwargs)

    return translated


class SqlSession(LoadSession):
    """One try at one load.

    Args:
        loader: Changes the open database.
        connection: Closes it.
        table: The table's name.
        options: The options of the `Table`.
        request: The load.
    """

    def __init__(
        self,
        loader: Loader,
        connection: ExitStack,
        table: Name,
        options: TableOptions,
        request: LoadRequest,
    ) -> None:
        self.database, self.label = loader.database, loader.database.label
        self._loader, self._options, self._request = loader, options, request
        self._receipts = Receipts(loader, table)
        self._table = StoredTable(loader, table, self._receipts)
        self._planner = Planner(self._table, options, request)
        self._shadow = ShadowDdl(loader, table, self._receipts)
        self._load_id = self._receipts.id_of(request.pipeline, request.run_id)
        # What is open, from the outermost to the innermost.
        self._connection, self.staging_tables = connection, ExitStack()
        self._locking, self.writing = ExitStack(), ExitStack()
        self._held = Spool(request.scratch)  # rows that wait for the plan, or for the lock
        self._write_rows: WriteRows | None = None
        self._staged = StagedRows("", 0)
        self._limits = ApplyOptions()
        self._deleted = 0
        self._summary_facts: dict[str, Any] = {}
        # Whoever sees a load's receipt takes it as landed, so even a dry run shows its table.
        if self._shadow.has_landed() if request.dry_run else self._shadow.exist():
            with loader.lock(table) as exclusive:
                self._shadow.settle(self._load_id, exclusive=bool(exclusive))

    # These are made only once the engine has found no receipt, as the plan may refuse the input.

    @functools.cached_property
    def _plan(self) -> LoadPlan:
        return self._planner.plan(self._held)

    @functools.cached_property
    def _transfer(self) -> Transfer:
        return Transfer(self._plan, self._request, self._load_id, self.staging_tables)

    @functools.cached_property
    def transaction(self) -> LoadTransaction:
        """The load's part in a transaction."""
        self.database.label = self.label
        evolution = self._planner.evolution
        return LoadTransaction(self._plan, evolution, self._receipts, self._shadow, self._load_id)

    @functools.cached_property
    def _coercer(self) -> RowCoercer:
        key = self._plan.key if self._options.key else ()
        return RowCoercer(self.database, self._plan.fields, self._request.schema, key)

    @functools.cached_property
    @_translating_errors
    def locks_first(self) -> bool:  # type: ignore[override]
        if self._planner.needs_rows or self._transfer.uses_staging:
            return False
        # A change of schema that cannot be undone waits until the run's checks have passed.
        # A new table can be undone, as it has a hidden name until its rows have landed.
        alters_table = bool(self._table.columns and self._plan.added)
        return self._loader.transactional_ddl or (self._receipts.exist() and not alters_table)

    @property
    def _waits_for_lock(self) -> bool:
        return not (self.locks_first or self._transfer.uses_staging or self._request.dry_run)

    # The steps of the protocol

    @_translating_errors
    def misfits(self, batch: pl.DataFrame) -> list[tuple[str, pl.Series, str]]:
        return list(self._planner.misfits(batch))

    @_translating_errors
    def write(self, batch: pl.DataFrame) -> None:
        needs_rows = self._planner.needs_rows
        if needs_rows or self._waits_for_lock:
            self._held.add(batch)
        if not needs_rows:
            self._send(batch)

    @_translating_errors
    def write_encoded(self, rows: EncodedRows) -> None:
        if self._write_rows is None:
            if self._planner.needs_rows or not self._plan.takes_as_encoded(rows):
                raise EncodingRefused(f"{self.label} has other types than its source.")
            self._write_rows = self._start_writing()
        self._coercer.pass_over(rows.height)
        self._write_rows(rows)  # type: ignore[arg-type]  # as a dialect with an encoding allows

    @_translating_errors
    def stager(self) -> Stager:
        if self._planner.needs_rows:
            raise DriverOnly("the table's columns may change, which depends on all the rows")
        return SqlStager(self._coercer.for_workers(), self._transfer.stage_on_workers())

    @_translating_errors
    def adopt(self, staged: Sequence[tuple[str, RowCoercer]], inbox: Path) -> None:
        for _, coercer in staged:
            self._coercer.add_counts(coercer)
        key = self._plan.key if self._plan.merges else ()
        self._staged = StagedRows(self._loader.joined([table for table, _ in staged], key), 0)
        self._transfer.uses_staging = True

    @_translating_errors
    def finish_writing(self, options: ApplyOptions) -> None:
        self._limits = options
        for batch in self._held if self._planner.needs_rows else ():
            self._send(batch)
        self._coercer.refuse_merged_keys()
        self.writing.close()
        if self._transfer.uses_staging:
            refusals.refuse_unusable_keys(self._plan, self._options, self._changes, self._staged)
            self._staged = self._transfer.with_limits(
                self._staged.rows, self._coercer.count, options
            )

    @_translating_errors
    def lock(self) -> None:
        self._locking.enter_context(open_transaction([self.transaction], commit=True))

    @_translating_errors
    def receipts(self) -> list[Receipt]:
        request = self._request
        found = self._receipts.relevant_to(self._load_id, request.read_at)
        if any((r.pipeline, r.run_id) == (request.pipeline, request.run_id) for r in found):
            with suppress(*self.database.errors):  # the try that landed may have died just after
                self._loader.sweep(self._table.name, self._load_id)
        # A table that was restored from a dump has a new id too, so an append keeps its state.
        if request.mode.repeatable and self._was_made_again():
            for receipt in found:
                receipt.state = None
        return found

    def _was_made_again(self) -> bool:
        summary = self._receipts.summary()
        known = summary.table_id if summary else None
        return known is not None and known != self._loader.table_id(self._table.name)

    @_translating_errors
    def has_rows(self) -> bool:
        if not self.database.columns(self._table.name):
            return self._shadow.table_has_landed()
        return self._table.has_row()

    @_translating_errors
    def column_types(self) -> Mapping[str, pl.DataType]:
        return settled_types(self._table)

    @_translating_errors
    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        self._limits, plan = options, self._plan
        if self._request.dry_run:
            result = self._foresee()
        else:
            if not (self._table.columns or self.transaction.made_table):
                self._refuse_table_made_meanwhile()
            result = self._applier().apply() if self._transfer.uses_staging else self._copy()
            self._finish(result)
            self._summary_facts["table_id"] = self._loader.table_id(self._table.name)
        result.notes = [*plan.notes, *result.notes]
        return result

    @_translating_errors
    def commit(self, receipt: Receipt) -> None:
        self.write_receipt(receipt)
        self._locking.close()
        self.clean_up()
        self.abort()

    @_translating_errors
    def write_receipt(self, receipt: Receipt) -> None:
        """Add the receipt to the open transaction."""
        self._receipts.create()
        in_place = self._request.mode.follows_log
        self._receipts.write(receipt, in_place=in_place, **self._summary_facts)

    def clean_up(self) -> None:
        """Remove what the load has staged, once the transaction has committed."""
        self._held.discard()
        with suppress(*self.database.errors):  # the load has landed, whatever is left behind
            self.staging_tables.close()
            self._loader.sweep(self._table.name, self._load_id)

    def abort(self) -> None:
        self._roll_back()
        self._held.discard()
        with suppress(*self.database.errors, TargetError):
            self._connection.close()

    def find_refused_row(self, batches: Iterable[pl.DataFrame]) -> RowRefused | None:
        self._roll_back()
        if self._request.dry_run or self._plan.applies_changes or not self._plan.fields:
            return None
        if self._planner.has_outdated_key and self._table.traits.primary_key:
            refused = RowRefused(self._planner.key_changed())
            refused.code = "key_changed"
            return refused
        coercer = RowCoercer(self.database, self._plan.fields, self._request.schema)
        with suppress(*self.database.errors, TargetError, DataError):
            table = self._transfer.stage_rows(ROW_NUMBER)
            with table.writer as write_rows:
                for batch in filter(len, batches):
                    positions = numbers(coercer.count, batch.height).alias(ROW_NUMBER.staged)
                    write_rows(coercer.coerce(batch).with_columns(positions))
            self._staged = self._transfer.with_limits(table.name, coercer.count, self._limits)
            return find_bad_row(self._loader, self.transaction, self._applier(), self._staged)
        return None

    # Sending rows

    def _send(self, batch: pl.DataFrame) -> None:
        write_rows = self._write_rows = self._write_rows or self._start_writing()
        if not (batch.height and self._plan.fields):
            return
        try:
            rows = self._coercer.coerce(batch)
        except ValueRefused as refused:
            self._roll_back()  # which frees the connection
            self._planner.evolution.add_remedy(refused)
            raise
        write_rows(rows)

    def _start_writing(self) -> WriteRows:
        if self._transfer.uses_staging:
            table = self._transfer.stage_rows()
            self._staged = StagedRows(table.name, 0)
            return self.writing.enter_context(table.writer)
        if self.locks_first and not self._request.dry_run:
            return self._start_copying()
        return lambda rows: None  # they are only checked, before any change that cannot be undone

    def _start_copying(self) -> WriteRows:
        """Clear the table if it is to be replaced, and open the bulk path into it."""
        clears = self._plan.deletes and not self.transaction.made_table
        if clears and not self._table.columns:
            self._refuse_table_made_meanwhile()
        if not self._plan.fields:
            if clears:
                self._clear()
            return lambda rows: None
        open_writer = functools.partial(self._transfer.table_writer, self.transaction.name)
        writer = writing_after(self._clear, open_writer) if clears else open_writer()
        return self.writing.enter_context(writer)

    def _clear(self) -> None:
        self._deleted = self._changes().delete(ALL_ROWS)

    # Changing rows

    def _changes(self) -> Changes:
        plan, request, traits = self._plan, self._request, self._table.traits
        updates, written = self._options.update, {field.column.name for field in plan.fields}
        dropped = {name.casefold() for name in self._limits.dropped_columns if updates}
        return Changes(
            self._loader,
            self.transaction.name,
            plan.fields,
            plan.key,
            updated=[
                field
                for field in plan.fields
                if updates and field not in plan.key and field.column.name not in traits.identities
            ],
            uncompared=request.load_time_columns,
            cleared=[
                column
                for column in self._table.columns
                if column.name.casefold() in dropped and column.nullable and not column.computed
                if column.name not in (*written, *traits.computed, *traits.identities)
            ],
            is_altered=not request.dry_run,
        )

    def _applier(self) -> Applier:
        plan, changes = self._plan, self._changes()
        if not self._table.columns:
            plan = replace(plan, merges=False, deletes=False)
        if not plan.validity:
            return Applier(plan, changes, self._staged)
        summary = self._receipts.summary()
        latest = summary.versioned_at if summary else None
        moment = version_time(plan.validity, self._request.read_at, latest)
        self._summary_facts["versioned_at"] = moment
        return HistoryApplier(plan, changes, self._staged, moment)

    def _foresee(self) -> LoadResult:
        if self._transfer.uses_staging:
            return self._applier().foresee()
        clears = self._plan.deletes and self._table.columns
        deleted = self._changes().count(ALL_ROWS) if clears else 0
        return LoadResult(inserted=self._coercer.count, deleted=deleted)

    def _copy(self) -> LoadResult:
        """Write any rows that have waited for the lock straight into the table."""
        if not self.locks_first:
            write_rows = self._start_copying()
            coercer = RowCoercer(self.database, self._plan.fields, self._request.schema)
            for batch in filter(len, self._held):
                write_rows(coercer.coerce(batch))
            self.writing.close()
        return LoadResult(inserted=self._coercer.count, deleted=self._deleted)

    def _refuse_table_made_meanwhile(self) -> None:
        """Plan again if another load has just made the table, unless rows are only added."""
        if self._plan.merges or self._request.mode.removes_rows:
            raise self.transaction.changed_meanwhile()

    def _finish(self, result: LoadResult) -> None:
        plan, table = self._plan, self._table
        refusals.refuse_made_up_values(plan, result)
        if table.columns and (result.inserted or result.updated):
            self._loader.advance_sequences(table.name, sorted(self._coercer.filled))
        summary = self._receipts.summary()  # as it is under the lock
        untyped = summary.untyped if summary and not self.transaction.made_table else table.untyped
        untyped = [*untyped, *(field.column.name for field in plan.added)]
        is_snake_case = self._options.naming.style == "snake_case"
        if is_snake_case or self.transaction.made_table:
            self._summary_facts["snake_case"] = is_snake_case
        self._summary_facts["untyped"] = sorted(set(untyped) - self._coercer.filled)

    def _roll_back(self) -> None:
        for stack in (self.writing, self._locking, self.staging_tables):
            with suppress(*self.database.errors):  # a broken connection has rolled back by itself
                abandon(stack)
