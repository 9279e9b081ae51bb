"""Connects to DuckDB, and describes its tables."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import duckdb

from clearwell.common import memory
from clearwell.common.retries import retried
from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.database import (
    WAIT_SECONDS,
    Access,
    Cause,
    Database,
    Name,
    Parameters,
    Result,
)
from clearwell.connectors.sql.dialects.duckdb import reading
from clearwell.connectors.sql.dialects.duckdb.types import DuckDBTypes
from clearwell.connectors.sql.urls import Address

log = logging.getLogger(__name__)
IN_SCOPE = "database_name = current_database() AND lower(schema_name) = lower(:schema)"
OF_TABLE = f"{IN_SCOPE} AND lower(table_name) = lower(:table)"
_RUN_BYTES = 500_000_000
"""How much of a large memory cap is left for the rest of the run."""


def _open(path: Path, access: Access) -> duckdb.DuckDBPyConnection:
    if access == "write":
        return duckdb.connect(path)
    if not path.exists():
        return duckdb.connect()
    try:
        return duckdb.connect(path, read_only=True)
    except duckdb.ConnectionException:  # this process has it open for writing
        return duckdb.connect(path)


def _is_held(error: BaseException) -> bool:
    held = ("Could not set lock", "being used by another process", "different configuration")
    return isinstance(error, duckdb.Error) and any(words in str(error) for words in held)


def _mention_wait(attempt: int, address: Address) -> None:
    if attempt == 10:
        log.warning("Something else has %s open. Waiting for it to close the file.", address.path)


class DuckDB(Database):
    """A connection to DuckDB."""

    types = DuckDBTypes()
    errors = (duckdb.Error,)

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        assert address.path is not None
        opened = retried(
            partial(_open, address.path, access),
            _is_held,
            seconds=WAIT_SECONDS,
            first_wait=0.05,
            longest_wait=0.2,
            tell=lambda attempt, _: _mention_wait(attempt, address),
        )
        with opened as connection:
            if (cap := memory.cap()) is not None:  # past its limit, DuckDB works on disk
                connection.execute(f"SET memory_limit = '{max(cap // 3, cap - _RUN_BYTES)}B'")
            yield cls(connection, address)

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        message = str(error).partition("\n\nLINE ")[0]
        if isinstance(error, duckdb.ConstraintException | duckdb.DataError):
            return "row", message
        if isinstance(error, duckdb.TransactionException):
            return "row" if "constraint" in message.lower() else "transient", message
        return "other", message

    def run(self, statement: str, values: Parameters = None) -> Any:
        return self.connection.execute(*self.bind(statement, values))  # a cursor is a new session

    def execute(self, statement: str, values: Parameters = None) -> int:
        rows = self.query(statement, values)
        return rows[0][0] if rows and isinstance(rows[0][0], int) else 0

    def table(self, name: Name) -> str:
        # With the database's name, since a schema may be called what the file is.
        return f"{self.quote(self._database)}.{super().table(name)}"

    @cached_property
    def _database(self) -> str:
        return str(self.query("SELECT current_database()")[0][0])

    def locate(self, table: str, schema: str | None = None) -> Name:
        name = Name(schema or "main", table)
        query = f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {OF_TABLE}"
        return Name(*next(iter(self.query(query, name._asdict())), name))

    def describe(self, table: Name) -> list[DatabaseColumn]:
        query = f"SELECT column_name, data_type, is_nullable FROM duckdb_columns() WHERE {OF_TABLE}"
        rows = self.query(f"{query} ORDER BY column_index", table._asdict())
        return [
            DatabaseColumn(name, declared, self.types.holds(declared), null)
            for name, declared, null in rows
        ]

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        return reading.read(self, sql, values, stored)

    def primary_key(self, table: Name) -> list[str]:
        rows = self.query(
            f"SELECT unnest(constraint_column_names) FROM duckdb_constraints() WHERE {OF_TABLE} "
            "AND constraint_type = 'PRIMARY KEY'",
            table._asdict(),
        )
        return [name for (name,) in rows]

    def open_transactions(self) -> list[OpenTransaction]:
        return []  # no other process can have the file open for writing

    def list_tables(self) -> list[Name]:
        rows = self.query(
            "SELECT schema_name, table_name FROM duckdb_tables() "
            "WHERE database_name = current_database()"
        )
        return list(map(Name._make, rows))

    def foreign_keys(self) -> list[tuple[Name, Name]]:
        rows = self.query(
            "SELECT schema_name, table_name, referenced_table FROM duckdb_constraints() "
            "WHERE database_name = current_database() AND constraint_type = 'FOREIGN KEY'"
        )
        return [(Name(schema, child), Name(schema, parent)) for schema, child, parent in rows]
