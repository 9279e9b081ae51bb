"""The reading side of `Table` and `Query`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import chain
from typing import Any

from clearwell.connectors import (
    Batch,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Lineage,
    ReadContext,
    Source,
    SourceError,
)
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.checking import check_table_reading
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.cursors import Bindings, wanted_ranges
from clearwell.connectors.sql.database import Database, Name, Result
from clearwell.connectors.sql.snapshots import Snapshot, snapshot_for
from clearwell.tables.json import JSON
from clearwell.tables.names import fold
from clearwell.tables.whole import within_memory


class SqlSource(Source):
    """Rows from a database, in bounded batches and in their own types."""

    def __init__(self, url: str, incremental: IncrementalOptions, lineage: Any) -> None:
        urls.check_url(url)
        self.url = url
        self.incremental = incremental
        self.lineage = Lineage.of(lineage)

    @property
    def snapshot_group(self) -> str:
        return urls.database_origin(self.url)

    def named_table(self) -> Name | None:
        """Give the table that it stands for, as far as is known without connecting, if any."""
        return None

    @abstractmethod
    def select(self, database: Database, partition: Any, context: ReadContext) -> Result:
        """Start the query for a partition's rows, or for at least those that the cursor wants."""

    def in_snapshot(self, partition: Any, context: ReadContext) -> AbstractContextManager[Snapshot]:
        """Take the snapshot that the rows are read in, or join it."""
        has_cursor = self.incremental.cursor is not None
        return snapshot_for(self.url, self.label, context, has_cursor=has_cursor)

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        report, has_cursor = context.report, self.incremental.cursor is not None
        with self.in_snapshot(partition, context) as snapshot:
            report.uses_since = report.stores_types = True
            report.open_transactions = snapshot.open_transactions if has_cursor else None
            snapshot.database.scratch = context.scratch
            result = self.select(snapshot.database, partition, context)
            report.fixed_schema = result.fixed_schema
            with closing(result.batches) as batches:
                for rows in chain.from_iterable(map(within_memory, batches)):
                    report.json_columns |= {
                        name for name, dtype in rows.schema.items() if dtype == JSON
                    }
                    batch = Batch(rows, self.label)
                    yield self.lineage.add(batch, context, self.label) if self.lineage else batch
            report.notes += result.notes

    def _with_lineage(self, finding: Finding) -> Finding:
        """Add the lineage columns to those that a check has found."""
        if not (self.lineage and finding.columns):
            return finding
        return replace(finding, columns=[*finding.columns, self.lineage.time, self.lineage.source])

    def cursor_filter(
        self, database: Database, columns: Sequence[DatabaseColumn], context: ReadContext
    ) -> tuple[str, dict[str, Any]]:
        """Write a WHERE clause that leaves out old rows, if one can be, and give its parameters."""
        name = str(self.incremental.column)
        found = [column for column in columns if column.name == name] or [
            column for column in columns if fold(column.name) == fold(name)
        ]
        ranges, bindings = wanted_ranges(context, self.incremental), Bindings()
        if not ranges or len(found) != 1:
            return "", {}
        condition = database.cursor_condition(found[0], ranges, bindings)
        return (f" WHERE {condition}", bindings) if condition else ("", {})


class TableSource(SqlSource):
    """All the columns of one table or view."""

    name: str | None
    schema: str | None

    @property
    def label(self) -> str:
        name = ".".join(filter(None, (self.schema, self.name)))
        return ":".join(filter(None, (urls.short_name(self.url), name)))

    @property
    def origin(self) -> str:
        return urls.table_origin(self.url, self.schema, self.name)

    @property
    def table_name(self) -> str | None:
        return self.name and (self.name if self.schema else self.name.rpartition(".")[2])

    def select(self, database: Database, partition: None, context: ReadContext) -> Result:
        name = self._locate(database)
        if not (columns := database.columns_to_read(name)):
            raise self._no_table(database, name)
        context.report.primary_key = [
            key for key in database.primary_key(name) if any(key == c.name for c in columns)
        ]
        where, bindings = self.cursor_filter(database, columns, context)
        return database.read_table(name, columns, where, bindings)

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        with self.in_snapshot(None, context) as snapshot:
            database = snapshot.database
            name = self._locate(database)
            if not (columns := [column.name for column in database.columns_to_read(name)]):
                raise self._no_table(database, name)
            yield self._with_lineage(check_table_reading(database, name, columns))

    def _no_table(self, database: Database, name: Name) -> SourceError:
        hidden = " that this user may see" if database.address.kind == "mysql" else ""
        problem = f"{self.label}: there is no table {database.table(name)}{hidden}."
        return SourceError(problem, code="no_such_table")

    def named_table(self) -> Name:
        schema, name = self.schema, self._require_name()
        if not schema and urls.parse(self.url).scheme.has_schemas and all(name.partition(".")):
            schema, _, name = name.partition(".")
        return Name(schema, name)

    def _locate(self, database: Database) -> Name:
        schema, name = self.named_table()
        return database.locate(name, schema or None)

    def _require_name(self) -> str:
        if not self.name:
            raise DefinitionError(f"Say which table of {self.label}: Table(url, name).")
        return self.name
