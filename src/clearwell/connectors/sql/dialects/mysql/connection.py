"""Connects to MySQL, and describes its tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any, Self

import pymysql

from clearwell.connectors import DefinitionError, OpenTransaction
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.cursors import Bindings, Range
from clearwell.connectors.sql.database import (
    Access,
    BulkRowError,
    Cause,
    Database,
    Name,
    Parameters,
    Result,
)
from clearwell.connectors.sql.dialects.mysql import driver, reading, transactions
from clearwell.connectors.sql.dialects.mysql.types import AS_JSON, IN_UTC, MariaDBTypes, MySQLTypes
from clearwell.connectors.sql.urls import Address

_LONGEST_NAME = 64
_ACCESS_DENIED = {1044, 1142, 1227}
_TRANSIENT = {1040, 1053, 1158, 1159, 1160, 1161, 1205, 1213, 1412, 1927, 2003, 2006, 2013, 4031}
_OF_A_ROW = {1048, 1264, 1265, 1292, 1364, 1366, 1406, 1644, 3140, 3819, 4025}
HIDDEN_COLUMN = re.compile(
    rf"Clearwell load (\w{{32}}): ([A-Z ]+(?:\([\d,]+\))?(?:{IN_UTC}|{AS_JSON})?)"
)
THE_TABLE = "table_schema = :schema AND table_name = :table"


class MySQL(Database):
    """A connection to MySQL."""

    errors = (pymysql.Error, BulkRowError)
    placeholder = "%s"
    backslash_escapes = True
    in_empty_list = ("IN (SELECT NULL FROM DUAL WHERE 0)", "NOT IN (SELECT NULL FROM DUAL WHERE 0)")

    def __init__(self, connection: Any, address: Address) -> None:
        super().__init__(connection, address)
        self.is_mariadb = "MariaDB" in connection.get_server_info()
        self.types = MariaDBTypes() if self.is_mariadb else MySQLTypes()

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        connection = driver.Connection(
            host=address.host,
            port=address.port or 0,
            user=address.user,
            password=(address.password or "").encode(),
            database=address.database or None,
            **driver.options(address),
        )
        try:
            database = cls(connection, address)
            database.execute("SET net_write_timeout = 3600")  # a reader may be busy between batches
            if access == "read":
                database.execute("SET time_zone = '+00:00'")
                database.execute(
                    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
                )
            else:
                database.execute("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'")
                database.execute("SET sql_notes = 1")  # rounding is only a note
            yield database
        finally:
            with suppress(pymysql.Error):
                connection.close()

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        if isinstance(error, BulkRowError):
            return "row", str(error)
        code, message = error.args[0], str(error.args[-1]) or "the connection was lost"
        if code in _OF_A_ROW or isinstance(error, pymysql.IntegrityError | pymysql.DataError):
            return "row", message
        lost = code in _TRANSIENT or isinstance(error, pymysql.InterfaceError)
        return "transient" if lost and "certificate" not in message else "other", message

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        return reading.read(self, sql, values, stored)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def allows_name(self, name: str) -> bool:
        plain = name == name.rstrip() and all(character <= "\uffff" for character in name)
        return plain and len(name) <= _LONGEST_NAME and super().allows_name(name)

    def locate(self, table: str, schema: str | None = None) -> Name:
        if not (schema := schema or self.address.schema or self.address.database):
            raise DefinitionError(f"{self.label}: name the database, as in mysql://user@host/shop.")
        return Name(schema, table)

    def describe(self, table: Name) -> list[DatabaseColumn]:
        rows = self.query(
            "SELECT column_name, column_type, collation_name, column_comment, is_nullable, extra "
            f"FROM information_schema.columns WHERE {THE_TABLE} ORDER BY ordinal_position",
            table._asdict(),
        )
        checks = []
        if rows and self.is_mariadb:  # its JSON is text with a check
            checks = self.query(
                "SELECT check_clause FROM information_schema.check_constraints "
                "WHERE constraint_schema = :schema AND table_name = :table",
                table._asdict(),
            )
        columns = []
        for name, declared, collation, comment, nullable, extra in rows:
            if HIDDEN_COLUMN.fullmatch(comment):
                continue
            if (f"json_valid({self.quote(name)})",) in checks and declared == "longtext":
                declared = "json"
            elif comment == "JSON" and declared == "longtext":
                declared += AS_JSON
            elif collation:
                declared += f" COLLATE {collation}"
            elif comment == "UTC" and declared.startswith("datetime"):
                declared += IN_UTC
            computed = "VIRTUAL" in extra or "STORED" in extra
            nullable = nullable == "YES" or "auto_increment" in extra
            columns.append(
                DatabaseColumn(name, declared, self.types.holds(declared), nullable, computed)
            )
        return columns

    def columns_to_read(self, table: Name) -> list[DatabaseColumn]:
        # MySQL adds this to a table without a primary key. The user's invisible columns are data.
        generated = self.query(
            f"SELECT column_name FROM information_schema.columns WHERE {THE_TABLE} "
            "AND column_name = 'my_row_id' AND column_key = 'PRI' "
            "AND extra = 'auto_increment INVISIBLE'",
            table._asdict(),
        )
        return [column for column in self.describe(table) if (column.name,) not in generated]

    def primary_key(self, table: Name) -> list[str]:
        rows = self.query(
            f"SELECT column_name FROM information_schema.statistics WHERE {THE_TABLE} "
            "AND index_name = 'PRIMARY' ORDER BY seq_in_index",
            table._asdict(),
        )
        return [name for (name,) in rows]

    def cursor_condition(
        self, column: DatabaseColumn, ranges: Sequence[Range], bindings: Bindings
    ) -> str | None:
        condition = super().cursor_condition(column, ranges, bindings)
        if condition is None or not isinstance(ranges[0].low, date):
            return condition
        return f"{condition} OR {self.quote(column.name)} = 0"  # 0000-00-00 is no cursor value

    def open_transactions(self) -> list[OpenTransaction] | None:
        try:
            return transactions.open_transactions(self)
        except pymysql.Error as error:
            if error.args[0] not in _ACCESS_DENIED:
                raise
            return None

    def begin_snapshot(self) -> None:
        self.execute("START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT")

    def list_tables(self) -> list[Name]:
        schema = self.default_schema()  # the other schemas are other databases
        rows = self.query(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = :schema "
            "AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')",
            {"schema": schema},
        )
        return [Name(schema, table) for (table,) in rows]

    @contextmanager
    def surviving_errors(self) -> Iterator[None]:
        self.execute("SAVEPOINT clearwell_reading")
        yield
        # This lets go of the table's metadata lock, for which an ALTER TABLE would wait.
        self.execute("ROLLBACK TO SAVEPOINT clearwell_reading")

    def foreign_keys(self) -> list[tuple[Name, Name]]:
        rows = self.query(
            "SELECT constraint_schema, table_name, unique_constraint_schema, referenced_table_name "
            "FROM information_schema.referential_constraints WHERE constraint_schema = :schema",
            {"schema": self.default_schema()},
        )
        return [(Name(*row[:2]), Name(*row[2:])) for row in rows]
