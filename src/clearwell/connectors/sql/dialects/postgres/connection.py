"""Connects to PostgreSQL, and describes its tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL

from clearwell.connectors import EncodedRows, OpenTransaction
from clearwell.connectors.sql.columns import (
    POSTGRES_NAME_BYTES,
    POSTGRES_SYSTEM_COLUMNS,
    ColumnType,
    DatabaseColumn,
)
from clearwell.connectors.sql.database import Access, Cause, Database, Name, Parameters, Result
from clearwell.connectors.sql.dialects.postgres import (
    encoded,
    exact_output,
    reading,
    transactions,
    whole_database,
)
from clearwell.connectors.sql.dialects.postgres.types import PostgresTypes, money
from clearwell.connectors.sql.urls import Address

_TRANSIENT = ("08", "40", "53300", "55P03", "57P")
# A failure to connect has no code, only words.
_PERMANENT = re.compile("authenticat|password|does not exist|pg_hba|certificate|SSL was required")
# Not through to_regclass, whose cache may not know of a table that was made while we waited.
THE_TABLE = """(SELECT c.oid FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
    WHERE s.nspname = :schema AND c.relname = :table)"""
# The type of the column `a`, through any number of domains, and through an array of them.
_BASE_TYPE = """
    WITH RECURSIVE base (type, sizes, in_array, depth) AS (
        SELECT a.atttypid, a.atttypmod, false, 0
        UNION ALL
        SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
            CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE sizes END,
            in_array OR t.typtype != 'd', depth + 1
        FROM base JOIN pg_type t ON t.oid = base.type
        WHERE t.typtype = 'd' OR (t.typinput = 'array_in'::regproc AND NOT in_array))
    SELECT format_type(type, sizes) || CASE WHEN in_array THEN '[]' ELSE '' END
    FROM base JOIN pg_type t ON t.oid = base.type WHERE NOT (in_array AND t.typcategory = 'A')
    ORDER BY depth DESC LIMIT 1"""
# A trigger may fill in a null, so with one the server is left to judge them.
_COLUMNS = f"""
    SELECT a.attname, ({_BASE_TYPE}),
        NOT a.attnotnull OR EXISTS (
            SELECT 1 FROM pg_trigger WHERE tgrelid = a.attrelid AND NOT tgisinternal),
        a.attgenerated != ''
    FROM pg_attribute a
    WHERE a.attrelid = {THE_TABLE} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_PRIMARY_KEY = f"""
    SELECT a.attname FROM pg_constraint k
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    WHERE k.conrelid = {THE_TABLE} AND k.contype = 'p'
    ORDER BY array_position(k.conkey, a.attnum)"""


def conninfo(address: Address, access: Access = "write") -> str:
    """Write the address for libpq, which takes options such as `sslmode` as they are."""
    application = transactions.READER if access == "read" else "clearwell"
    defaults = {"connect_timeout": "15", "application_name": application, "keepalives_idle": "60"}
    given = {
        "host": address.host,
        "port": address.port,
        "dbname": address.database or None,
        "user": address.user,
        "password": address.password,
    }
    options: dict[str, Any] = {**defaults, **given, **address.options, "client_encoding": "UTF8"}
    return psycopg.conninfo.make_conninfo(**options)


class Postgres(Database):
    """A connection to PostgreSQL."""

    types = PostgresTypes()
    errors = (psycopg.Error,)
    placeholder = "%s"
    in_empty_list = ("= ANY ('{}')", "!= ALL ('{}')")
    ignores_case = False
    encoding = "PostgreSQL's binary COPY"

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        # Nothing is prepared, so that a pooler may stand in between.
        options = conninfo(address, access)
        with psycopg.connect(options, autocommit=True, prepare_threshold=None) as connection:
            yield cls(connection, address)

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        code, said = error.sqlstate, error.diag
        message = ". ".join(filter(None, [said.message_primary, said.message_detail])) or str(error)
        if code is None:
            lost = isinstance(error, psycopg.OperationalError) and not _PERMANENT.search(message)
            return "transient" if lost else "other", message
        if code.startswith(("22", "23", "P0001", "54000")):
            return "row", message
        return "transient" if code.startswith(_TRANSIENT) else "other", message

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        return reading.read(self, sql, values)

    def allows_name(self, name: str) -> bool:
        fits = len(name.encode()) <= POSTGRES_NAME_BYTES and name not in POSTGRES_SYSTEM_COLUMNS
        return fits and super().allows_name(name)

    def locate(self, table: str, schema: str | None = None) -> Name:
        if schema := schema or self.address.schema:
            return Name(schema, table)
        ((found,),) = self.query(
            """SELECT coalesce((SELECT nspname FROM pg_namespace WHERE oid = (SELECT relnamespace
                FROM pg_class WHERE oid = to_regclass(:table))), current_schema(), 'public')""",
            {"table": self.quote(table)},
        )
        return Name(found, table)

    def describe(self, table: Name) -> list[DatabaseColumn]:
        rows = self.query(_COLUMNS, table._asdict())
        return [
            DatabaseColumn(name, declared, self._holds(declared), *rest)
            for name, declared, *rest in rows
        ]

    def _holds(self, declared: str) -> ColumnType:
        if declared != "money":
            return self.types.holds(declared)
        return money(self.query("SELECT scale(CAST(CAST(0 AS money) AS numeric))")[0][0])

    def primary_key(self, table: Name) -> list[str]:
        return [name for (name,) in self.query(_PRIMARY_KEY, table._asdict())]

    def open_transactions(self) -> list[OpenTransaction] | None:
        return transactions.open_transactions(self)

    def begin_snapshot(self) -> None:
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self.query(exact_output.for_transaction())  # the first query takes it

    def export_snapshot(self) -> str:
        return str(self.query("SELECT pg_export_snapshot()")[0][0])

    def join_snapshot(self, exported: str) -> None:
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self.connection.execute(SQL("SET TRANSACTION SNAPSHOT {}").format(exported))
        self.query(exact_output.for_transaction())

    def list_tables(self) -> list[Name]:
        return whole_database.list_tables(self)

    def foreign_keys(self) -> list[tuple[Name, Name]]:
        return whole_database.foreign_keys(self)

    def inheritance(self) -> list[tuple[Name, Name]]:
        return whole_database.inheritance(self)

    def rows_in_snapshot(self, table: Name) -> str:
        return whole_database.rows_in_snapshot(self, table)

    def ranges(self, table: Name, most: int) -> list[str]:
        return whole_database.ranges(self, table, most)

    def can_encode(self, columns: Sequence[DatabaseColumn]) -> bool:
        return encoded.can_encode(columns)

    def read_encoded(self, columns: Sequence[DatabaseColumn], rows: str) -> Iterator[EncodedRows]:
        return encoded.read(self, columns, rows)

    def surviving_errors(self) -> AbstractContextManager[object]:
        # Rolling back also lets go of the table's lock, for which an ALTER TABLE would wait.
        return self.connection.transaction(force_rollback=True)  # type: ignore[no-any-return]

    def is_reusable(self) -> bool:
        return bool(self.connection.info.transaction_status == TransactionStatus.IDLE)
