"""How a load's rows reach the database: straight into its transaction, or by a staging table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from itertools import chain

import polars as pl

from clearwell.common import settings
from clearwell.connectors import ApplyOptions, LoadRequest, UnchangedValues
from clearwell.connectors.sql.applying import StagedRows
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import NewStagingTable, Staging, StagingTable, WriteRows
from clearwell.connectors.sql.logged_changes import (
    ROW_HASH,
    StagedRemovals,
    StagedUnchanged,
    removed_rows,
    unchanged_fields,
    unchanged_rows,
)
from clearwell.connectors.sql.planning import LoadPlan
from clearwell.connectors.sql.rows import storable
from clearwell.tables.prefetch import BackgroundWriter


def uses_staging(plan: LoadPlan, *, is_dry: bool) -> bool:
    """Tell whether the rows of a plan go through a staging table."""
    table, traits = plan.table, plan.table.traits
    # Into a table that is not there yet, every mode is a plain insert.
    matches_rows = plan.merges or plan.groups or (plan.deletes and traits.self_references)
    matches_rows = matches_rows or plan.applies_changes
    needs_statements = traits.intercepts_rows or plan.lacking or plan.validity
    can_copy = is_dry or (table.loader.copies_into(plan.fields) and not needs_statements)
    return bool(plan.fields and ((table.columns and matches_rows) or not can_copy))


class Transfer:
    """Opens the writers and the staging tables of one plan.

    Args:
        plan: The plan.
        request: The load.
        load_id: The id of its receipt.
        staging_tables: Drops the staging tables when it is closed.

    Attributes:
        uses_staging: Whether the rows go through a staging table.
    """

    def __init__(
        self, plan: LoadPlan, request: LoadRequest, load_id: str, staging_tables: ExitStack
    ) -> None:
        self._plan, self._request, self._load_id = plan, request, load_id
        self._loader, self._staging_tables = plan.table.loader, staging_tables
        self._loader.prepare_session([*(field.column for field in plan.fields), *plan.validity])
        self.uses_staging = uses_staging(plan, is_dry=request.dry_run)

    def stage(self, fields: Sequence[Field], key: Sequence[Field]) -> StagingTable:
        """Create a staging table for these fields, whose rows are looked up by `key`."""
        staging = Staging(fields, key, self._plan.table.name, self._load_id, self._request.scratch)
        return self._staging_tables.enter_context(self._loader.stage(staging))

    def stage_rows(self, *others: Field) -> StagingTable:
        """Create the staging table for the load's rows, with any other columns after theirs."""
        plan = self._plan
        is_searched = plan.deletes or plan.applies_changes or self._loader.updates_by_index
        needs_index = plan.merges and is_searched and plan.table.columns
        return self.stage([*plan.fields, *others], plan.key if needs_index else ())

    def stage_on_workers(self) -> NewStagingTable:
        """Let a cluster's workers create staging tables for the load's rows."""
        plan = self._plan
        staging = Staging(plan.fields, (), plan.table.name, self._load_id, self._request.scratch)
        return self._staging_tables.enter_context(self._loader.stage_on_workers(staging))

    def with_limits(self, rows: str, count: int, options: ApplyOptions) -> StagedRows:
        """Stage the keys and the groups that limit which of the table's rows are taken away."""
        plan, protected, groups, null_patterns = self._plan, None, None, []
        if plan.table.columns and plan.merges and options.protected_keys is not None:
            protected, _ = self._stage_whole(plan.key, options.protected_keys)
        if plan.table.columns and plan.groups and options.groups is not None:
            groups, values = self._stage_whole(plan.groups, options.groups)
            null_patterns = values.select(pl.all().is_null()).unique().rows()
        staged = StagedRows(rows, count, protected, groups, null_patterns, options.spares_groups)
        if plan.table.columns and options.removed is not None:
            staged = replace(staged, removed=self._stage_removed(options.removed))
        if plan.table.columns and options.unchanged is not None:
            staged = replace(staged, unchanged=self._stage_unchanged(iter(options.unchanged)))
        return staged

    def table_writer(self, table: Name) -> AbstractContextManager[WriteRows]:
        """Open the bulk path into the table itself."""
        database = self._loader.database
        columns = {database.quote(field.column.name): field for field in self._plan.fields}
        return self._loader.bulk_writer(database.table(table), columns, self._request.scratch)

    def _stage_removed(self, batches: Iterable[pl.DataFrame]) -> StagedRemovals:
        key, fields = self._plan.key, self._plan.key or self._plan.fields
        staged = self.stage(key or [*fields, ROW_HASH], key or fields[:1])
        count, with_nulls = 0, set[str]()
        with staged.writer as write_rows:
            for rows in filter(len, removed_rows(self._loader.database, fields, batches, key)):
                count += rows.height
                with_nulls |= {values.name for values in rows if values.has_nulls()}
                write_rows(rows)
        return StagedRemovals(staged.name, count, frozenset(with_nulls))

    def _stage_unchanged(self, batches: Iterator[UnchangedValues]) -> StagedUnchanged | None:
        if (first := next(batches, None)) is None:
            return None
        plan, database = self._plan, self._loader.database
        left_out = [field for field in plan.fields if field.source in first.columns.schema]
        staged = self.stage(unchanged_fields(plan.key, left_out), plan.key)
        with staged.writer as write_rows:
            for values in chain([first], batches):
                write_rows(unchanged_rows(database, plan.key, left_out, values))
        return StagedUnchanged(staged.name, left_out)

    def _stage_whole(self, fields: Sequence[Field], rows: pl.DataFrame) -> tuple[str, pl.DataFrame]:
        staged, values = self.stage(fields, fields), storable(self._loader.database, fields, rows)
        with staged.writer as write_rows:
            if values.height:
                write_rows(values)
        return staged.name, values


@contextmanager
def writing_after(
    work: Callable[[], None], open_writer: Callable[[], AbstractContextManager[WriteRows]]
) -> Iterator[WriteRows]:
    """Open a writer once the database has done `work`, and hold the rows that come meanwhile."""
    held: list[pl.DataFrame] = []
    write_rows: WriteRows | None = None

    def flush() -> None:
        nonlocal write_rows
        background.wait()
        write_rows = write_rows or stack.enter_context(open_writer())
        while held:
            write_rows(held.pop(0))

    def write(rows: pl.DataFrame) -> None:
        held.append(rows)
        is_heavy = sum(batch.estimated_size() for batch in held) > settings.SPOOL_BYTES
        if background.is_idle or is_heavy:
            flush()

    with BackgroundWriter() as background, ExitStack() as stack:
        background.do(work)
        yield write
        flush()
