"""A SQL database as the source of a replication: its tables, all read in one snapshot."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import polars as pl

from clearwell.connectors import (
    ChangeLog,
    DefinitionError,
    EncodedRows,
    Finding,
    IncrementalOptions,
    LoggedCatalog,
    ReadContext,
    SourceError,
    TableInfo,
    TableName,
)
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.change_log import LogConnection
from clearwell.connectors.sql.checking import check_table_reading
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.connecting import as_connector_error, connect, dialect_of
from clearwell.connectors.sql.database import Database, Name, Result
from clearwell.connectors.sql.reading import SqlSource
from clearwell.connectors.sql.snapshots import Snapshot, take_snapshot

_OWN_PREFIX = "_clearwell"
"""How the names of receipts and of staging tables start."""


class SqlCatalog(LoggedCatalog):
    """The tables of the database at `url`, or of just the schema that the URL names.

    Attributes:
        snapshot: Once it is open, the transaction that its tables are read in.
        exported: The name by which other connections join that snapshot, if they can.
        keys: The primary key of each table that has been described.
    """

    snapshot: Snapshot
    exported: str | None
    keys: dict[TableName, list[str]]
    _columns: dict[TableName, list[DatabaseColumn]]

    def __init__(self, url: str) -> None:
        urls.check_url(url)
        self.url = url

    @property
    def address(self) -> str:
        return urls.origin_of(self.url)

    @property
    def label(self) -> str:
        return urls.short_name(self.url)

    @contextmanager
    def open(self) -> Iterator[Self]:
        with take_snapshot(self.url, self.label, find_open=True) as snapshot:
            yield self.reading_in(snapshot)

    def reading_in(self, snapshot: Snapshot) -> Self:
        """Return an open copy that reads in a snapshot which the caller has taken, and ends."""
        opened = copy.copy(self)
        opened.snapshot, opened.default_schema = snapshot, snapshot.database.default_schema()
        opened.exported, opened._columns = snapshot.database.export_snapshot(), {}
        opened.keys = {}
        return opened

    @contextmanager
    def change_log(self, name: str) -> Iterator[ChangeLog]:
        if (open_log := dialect_of(urls.parse(self.url)).change_log) is None:
            raise DefinitionError(
                f"{self.label} has no change log that can be read. PostgreSQL, MySQL and MariaDB "
                "have. Without one, each run compares the tables.",
                code="no_change_log",
            )
        with connect(self.url, "write", self.label, SourceError) as database, ExitStack() as stack:
            yield open_log(
                LogConnection(
                    database,
                    name,
                    connect=lambda: connect(self.url, "read", self.label),
                    as_catalog=lambda reading: self.reading_in(Snapshot(reading, None)),
                    resources=stack,
                )
            )

    def tables(self) -> list[TableName]:
        database = self.snapshot.database
        return [
            Name(schema, table).in_catalog(self.default_schema)
            for schema, table in sorted(database.list_tables())
            if not table.casefold().startswith(_OWN_PREFIX)
            and (schema == self.default_schema or not database.address.schema)
        ]

    def inheritance(self) -> list[tuple[TableName, TableName]]:
        pairs, default = self.snapshot.database.inheritance(), self.default_schema
        return [(child.in_catalog(default), parent.in_catalog(default)) for child, parent in pairs]

    def describe(self, table: TableName) -> TableInfo:
        name = Name.of(table, self.default_schema)
        with _isolated(self.snapshot, f"{self.label}:{table}") as snapshot:
            self._columns[table] = snapshot.database.columns_to_read(name)
            key = self.keys[table] = snapshot.database.enforced_key(name)
        holds = {column.name: column.holds for column in self._columns[table]}
        numbers = [name for name, c in holds.items() if c.is_number or c.dtype == pl.Decimal]
        return TableInfo(list(holds), key, numbers)

    def source(
        self, table: TableName, columns: Sequence[str], incremental: IncrementalOptions
    ) -> SnapshotTable:
        if table not in self._columns:
            self.describe(table)
        wanted = [column for column in self._columns[table] if column.name in columns]
        return SnapshotTable(self, table, wanted, incremental)


class SnapshotTable(SqlSource):
    """Some columns of one table of an open `SqlCatalog`. A partition is a test for some rows."""

    reads_in_parallel = True

    def __init__(
        self,
        catalog: SqlCatalog,
        table: TableName,
        columns: Sequence[DatabaseColumn],
        incremental: IncrementalOptions,
    ) -> None:
        super().__init__(catalog.url, incremental, lineage=False)
        self._catalog, self._table, self._columns = catalog, table, columns
        self._name = Name.of(table, catalog.default_schema)

    @property
    def label(self) -> str:
        return f"{self._catalog.label}:{self._table}"

    @property
    def origin(self) -> str:
        return urls.exact_table_origin(self.url, self._table.schema, self._table.name)

    def named_table(self) -> Name:
        return self._name

    def definition(self) -> Any:
        return [self.origin, [column.name for column in self._columns], self.incremental]

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        with self.in_snapshot(None, context) as snapshot:
            names = [column.name for column in self._columns]
            found = check_table_reading(snapshot.database, self._name, names)
        yield found

    def partitions(self, context: ReadContext) -> Sequence[str | None]:
        if context.readers < 2 or self.incremental or not self._catalog.exported:
            return [None]
        with _isolated(self._catalog.snapshot, self.label) as snapshot:
            return snapshot.database.ranges(self._name, context.readers) or [None]

    @contextmanager
    def in_snapshot(self, partition: str | None, context: ReadContext) -> Iterator[Snapshot]:
        if partition is None:
            with _isolated(self._catalog.snapshot, self.label) as snapshot:
                yield snapshot
            return
        with connect(self.url, "read", self.label) as database:
            database.join_snapshot(str(self._catalog.exported))
            yield Snapshot(database, None)

    def select(self, database: Database, partition: str | None, context: ReadContext) -> Result:
        rows, key = self._rows(database, partition), self._catalog.keys[self._table]
        if set(key) <= {column.name for column in self._columns}:
            context.report.primary_key = key
        where, bindings = self.cursor_filter(database, self._columns, context)
        picked = ", ".join(database.quote(column.name) for column in self._columns)
        return database.read(f"SELECT {picked} FROM {rows}{where}", bindings, self._columns)

    @property
    def encoding(self) -> str | None:
        database = self._catalog.snapshot.database
        return database.encoding if database.can_encode(self._columns) else None

    def read_encoded(self, partition: str | None, context: ReadContext) -> Iterator[EncodedRows]:
        with self.in_snapshot(partition, context) as snapshot:
            database = snapshot.database
            yield from database.read_encoded(self._columns, self._rows(database, partition))

    def _rows(self, database: Database, partition: str | None) -> str:
        return database.rows_in_snapshot(self._name) + (f" WHERE {partition}" if partition else "")


@contextmanager
def _isolated(snapshot: Snapshot, label: str) -> Iterator[Snapshot]:
    """Work on one table, so that an error names it and leaves the snapshot fit for the next."""
    database = snapshot.database
    database.label = label
    try:
        with database.surviving_errors():
            yield snapshot
    except database.errors as error:
        raise as_connector_error(type(database), error, label, SourceError) from None
