"""Loads rows into PostgreSQL."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import psycopg
import xxhash
from psycopg.pq import TransactionStatus

from clearwell.connectors import DriverOnly, EncodedRows
from clearwell.connectors.sql.columns import ColumnType, DatabaseColumn
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.dialects.postgres import (
    binary_copy,
    catalog,
    sequences,
    worker_tables,
)
from clearwell.connectors.sql.dialects.postgres.connection import THE_TABLE
from clearwell.connectors.sql.dialects.postgres.types import for_binary_copy
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import (
    Loader,
    NewStagingTable,
    Staging,
    StagingTable,
    WriteRows,
)
from clearwell.connectors.sql.rebuilding import cannot_retype
from clearwell.connectors.sql.traits import Reference, TableTraits
from clearwell.tables import json
from clearwell.tables.prefetch import BackgroundWriter
from clearwell.tables.values import DECIMAL_DIGITS

_OTHER_CREATORS = """SELECT DISTINCT grantee::regrole::text FROM pg_namespace,
        aclexplode(coalesce(nspacl, acldefault('n', nspowner)))
    WHERE nspname = :schema AND privilege_type = 'CREATE' AND grantee != 0
        AND pg_get_userbyid(grantee) != current_user"""


class PostgresLoader(Loader):
    """Writes by binary COPY, and locks by advisory locks, which never hold up a reader.

    Nothing outlasts a transaction, as a pooler may hand the next one to another session.
    """

    insert_options = " OVERRIDING SYSTEM VALUE"

    def has_schema(self, schema: str) -> bool:
        query = "SELECT 1 FROM pg_namespace WHERE nspname = :name"
        return bool(self.database.query(query, {"name": schema}))

    def table_id(self, table: Name) -> str | None:
        names = {"schema": table.schema, "table": table.table}
        return self.database.query(f"SELECT CAST({THE_TABLE} AS text)", names)[0][0] or None

    def traits(self, table: Name) -> TableTraits:
        return catalog.traits(self.database, table)

    def references(self, table: Name) -> list[Reference]:
        return catalog.references(self.database, table)

    def is_denied(self, error: Any) -> bool:
        return isinstance(error, psycopg.errors.InsufficientPrivilege)

    def same_value(self, field: Field, old: str, new: str) -> str:
        return f"{self._comparable(field, old)} = {self._comparable(field, new)}"

    def differs(self, field: Field, old: str, new: str) -> str:
        return super().differs(field, self._comparable(field, old), self._comparable(field, new))

    def _comparable(self, field: Field, value: str) -> str:
        declared = field.column.type.lower()
        is_number = declared.startswith("numeric") and field.column.holds.element is None
        # Such a type may have no equality, or one that overlooks a change.
        is_own_type = field.column.holds.dtype is None and not is_number
        if is_own_type or declared == "json" or field.collated:
            return f'CAST({value} AS text) COLLATE "C"'
        return value

    def begin(self, table: Name) -> None:
        self._begin_unless_open()
        self._lock(*table)

    def lock_too(self, table: Name) -> None:
        self._lock(*table)

    def _begin_unless_open(self) -> None:
        if self.database.connection.info.transaction_status == TransactionStatus.IDLE:
            # At a stricter level, it would not see the receipt of the load that it had waited for.
            self.database.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            self.database.execute("SET LOCAL jit = off")  # it would cost a merge more than it saves

    def open_decimal(self, scale: int) -> str:
        return "NUMERIC"

    def for_values(self, column: DatabaseColumn, dtype: pl.DataType) -> DatabaseColumn:
        if column.type.lower() != "numeric" or not (dtype.is_decimal() or dtype.is_integer()):
            return column
        exact = pl.Decimal(DECIMAL_DIGITS, getattr(dtype, "scale", 0))
        return replace(column, holds=ColumnType(exact))  # and so it can be sent in binary

    def create(
        self, table: Name, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str = ""
    ) -> None:
        # IF NOT EXISTS does not see what another transaction is making, and then collides with it.
        if table.schema and not self.has_schema(table.schema):
            self._lock(table.schema)
        self._lock(*table)
        super().create(table, columns, key, comment)

    def share(self, table: Name) -> None:
        database = self.database
        if roles := [role for (role,) in database.query(_OTHER_CREATORS, table._asdict())]:
            rights = f"SELECT, INSERT, UPDATE ON {database.table(table)}"
            database.execute(f"GRANT {rights} TO {', '.join(roles)}")

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        try:
            super().retype(table, fields)
        except psycopg.errors.FeatureNotSupported as error:  # as for a view that shows the column
            raise cannot_retype(self, fields, error.diag.message_detail or str(error)) from None

    def _lock(self, *name: str | None) -> None:
        number = xxhash.xxh3_64_intdigest(repr(("clearwell", *name)).encode()) >> 1
        self.database.execute(f"SELECT pg_advisory_xact_lock({number})")

    @contextmanager
    def bulk_writer(
        self, table: str, columns: Mapping[str, Field], scratch: Path
    ) -> Iterator[WriteRows]:
        # In binary, jsonb is its text after a version number.
        versioned = [field.staged for field in columns.values() if field.column.type == "jsonb"]
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
        cursor = self.database.connection.cursor()

        def write(batch: pl.DataFrame | EncodedRows) -> None:
            if isinstance(batch, EncodedRows):
                sending.do(copy.write, batch.content)
                return
            batch = json.as_plain_text(batch).with_columns(
                for_binary_copy(batch[field.staged], field.column)
                for field in columns.values()
                if batch[field.staged].dtype == pl.String
            )
            batch = batch.with_columns(("\1" + batch[name]).alias(name) for name in versioned)
            sending.do(copy.write, binary_copy.encode(batch))

        # One batch is sent while the next is made. psycopg's own queue would hold up to 128 MB.
        with cursor.copy(statement) as copy:
            copy.write(binary_copy.HEADER)
            with BackgroundWriter() as sending:
                yield write
            copy.write(binary_copy.TRAILER)

    @contextmanager
    def stage(self, staging: Staging) -> Iterator[StagingTable]:
        @contextmanager
        def analyzing() -> Iterator[WriteRows]:
            with staged.writer as write:
                yield write
            looked_up = ", ".join(field.staged for field in staging.key or staging.fields[:1])
            self.database.execute(f"ANALYZE {staged.name} ({looked_up})")

        self._begin_unless_open()  # the load's own, which takes the table's lock only later
        try:
            with super().stage(staging) as staged:
                yield StagingTable(staged.name, analyzing())
        finally:
            self._roll_back_if_open()

    @contextmanager
    def stage_on_workers(self, staging: Staging) -> Iterator[NewStagingTable]:
        database, schema, lock = self.database, staging.table.schema, secrets.randbelow(10**18)
        if schema and not self.has_schema(schema):
            raise DriverOnly("the schema for its staging tables is not there yet")
        self._begin_unless_open()
        database.execute(f"SELECT pg_advisory_xact_lock({lock})")
        database.execute("SET LOCAL synchronize_seqscans = off")  # so that rows keep their order
        try:
            yield worker_tables.WorkerTables(database.address, staging.table, staging.fields, lock)
        finally:
            self._roll_back_if_open()
            worker_tables.drop_abandoned(database, schema)

    def joined(self, tables: Sequence[str], key: Sequence[Field]) -> str:
        looked_up = ", ".join(field.staged for field in key)
        for table in tables if key else ():
            self.database.execute(f"ANALYZE {table} ({looked_up})")
        return super().joined(tables, key)

    def _roll_back_if_open(self) -> None:
        status = self.database.connection.info.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            self.database.execute("ROLLBACK")

    def staged_table(self, staging: Staging) -> str:
        return f"{super().staged_table(staging)} ON COMMIT DROP"

    def drop_staged(self, name: str) -> None:
        pass

    def set_aside(self, query: str, key: Sequence[Field]) -> str:
        name = f"_clearwell_changed_{secrets.token_hex(6)}"
        self.database.execute(f"CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS {query}")
        self.database.execute(f"ANALYZE {name} ({', '.join(field.staged for field in key)})")
        # The query has just read the rows that will be changed, so their pages are in memory.
        self.database.execute("SET LOCAL random_page_cost = 1")
        return name

    def advance_sequences(self, table: Name, columns: Sequence[str]) -> None:
        sequences.advance_sequences(self.database, table, columns)
