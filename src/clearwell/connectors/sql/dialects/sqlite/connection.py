"""Connects to SQLite, and describes its tables."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

import adbc_driver_manager as adbc

from clearwell.connectors import DefinitionError, OpenTransaction
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.cursors import Bindings, Range
from clearwell.connectors.sql.database import (
    WAIT_SECONDS,
    Access,
    Cause,
    Database,
    Name,
    Parameters,
    Result,
)
from clearwell.connectors.sql.dialects.sqlite import cursors, reading
from clearwell.connectors.sql.dialects.sqlite.types import SQLiteTypes, storable
from clearwell.connectors.sql.urls import Address
from clearwell.tables.values import to_series


class SQLite(Database):
    """A connection to SQLite."""

    types = SQLiteTypes()
    errors = (sqlite3.Error, adbc.Error)
    has_schemas = False

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        assert address.path is not None
        path = address.path if access == "write" or address.path.exists() else ":memory:"
        # Threads take turns at reading: the next batch is fetched while the last is loaded.
        connection = sqlite3.connect(
            path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=access != "read"
        )
        with closing(connection):
            connection.execute("PRAGMA foreign_keys = ON")
            yield cls(connection, address)

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        if isinstance(error, sqlite3.IntegrityError):
            return "row", str(error)
        busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
        return "transient" if busy else "other", str(error)

    def bind(self, statement: str, values: Parameters) -> tuple[Any, ...]:
        text, *given = super().bind(statement, values)
        return text, [storable(to_series("", [value]))[0] for value in (given[0] if given else ())]

    def locate(self, table: str, schema: str | None = None) -> Name:
        if schema not in (None, "main"):
            raise DefinitionError(f"SQLite has no schemas, so {table!r} cannot be in {schema!r}.")
        query = "SELECT name FROM sqlite_master WHERE name = :name COLLATE NOCASE"
        found = self.query(query, {"name": table})
        return Name("main", found[0][0] if found else table)

    def describe(self, table: Name) -> list[DatabaseColumn]:
        rows = self.query(
            'SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(:table, :schema)',
            table._asdict(),
        )
        key = [(name, declared.upper()) for name, declared, _, in_key, _ in rows if in_key]
        return [
            DatabaseColumn(
                name,
                declared,
                self.types.holds(declared),
                # A null in the one INTEGER column of a primary key asks for the next id.
                nullable=not required or key == [(name, "INTEGER")],
                computed=hidden > 1,
            )
            for name, declared, required, _, hidden in rows
            if hidden != 1
        ]

    def primary_key(self, table: Name) -> list[str]:
        query = "SELECT name FROM pragma_table_info(:table, :schema) WHERE pk ORDER BY pk"
        return [name for (name,) in self.query(query, table._asdict())]

    def result_columns(self, sql: str, values: Parameters = None) -> list[DatabaseColumn]:
        return reading.result_columns(self, sql, values)

    def cursor_condition(
        self, column: DatabaseColumn, ranges: Sequence[Range], bindings: Bindings
    ) -> str | None:
        return cursors.condition(self.quote(column.name), column, ranges, bindings)

    def open_transactions(self) -> list[OpenTransaction]:
        return []  # while one writer is at work, no other can commit a higher value

    def begin_snapshot(self) -> None:
        self.execute("BEGIN")
        self.query("SELECT count(*) FROM sqlite_master")  # the first query takes it

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        return reading.read(self, sql, values, stored)

    def list_tables(self) -> list[Name]:
        rows = self.query(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' "
            "AND type IN ('table', 'virtual') AND substr(name, 1, 7) != 'sqlite_'"
        )
        return [Name("main", table) for (table,) in rows]

    def foreign_keys(self) -> list[tuple[Name, Name]]:
        rows = self.query(
            'SELECT t.name, k."table" FROM sqlite_master t, pragma_foreign_key_list(t.name) k '
            "WHERE t.type = 'table'"
        )
        return [(Name("main", child), Name("main", parent)) for child, parent in rows]

    def enforced_key(self, table: Name) -> list[str]:
        key = self.primary_key(table)  # SQLite lets most primary keys have nulls
        is_null = " OR ".join(f"{self.quote(name)} IS NULL" for name in key)
        query = f"SELECT 1 FROM {self.table(table)} WHERE {is_null} LIMIT 1"
        return [] if not key or self.query(query) else key
