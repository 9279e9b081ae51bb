"""An open connection to a database: its statements, names and queries."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import polars as pl

from clearwell.connectors import EncodedRows, OpenTransaction, TableName
from clearwell.connectors.sql import parameters
from clearwell.connectors.sql.columns import ColumnType, DatabaseColumn
from clearwell.connectors.sql.cursors import Bindings, Range, between, in_column_type
from clearwell.connectors.sql.types import TypeSystem
from clearwell.connectors.sql.urls import Address
from clearwell.tables import names
from clearwell.tables.values import to_series
from clearwell.tables.whole import BatchSizer

Access = Literal["read", "dry_run", "write"]
"""What a connection is for. A dry run writes to temporary tables only."""
Cause = Literal["transient", "row", "other"]
"""Why a statement failed: for a reason that a retry may get past, for a row, or otherwise."""
Batches = Generator[pl.DataFrame, None, None]
Parameters = Mapping[str, Any] | None
"""The values of a statement's `:name` parameters."""

WAIT_SECONDS = 3600
"""How long a load waits for the one before it."""


class BulkRowError(Exception):
    """The bulk path refused a row, which is the one at `index` if it said which."""

    def __init__(self, message: str, index: int | None) -> None:
        super().__init__(message)
        self.index = index


class Name(NamedTuple):
    """Name a table as the database has it.

    Attributes:
        schema: The table's schema, or None in a database without schemas.
        table: The table's own name.
    """

    schema: str | None
    table: str

    @classmethod
    def of(cls, table: TableName, default_schema: str | None) -> Name:
        """Give the full name of a table that a catalog has listed.

        Args:
            table: The name that a catalog has listed.
            default_schema: The database's default schema.
        """
        return cls(table.schema or default_schema, table.name)

    def in_catalog(self, default_schema: str | None) -> TableName:
        """Name the table as a catalog lists it, which is without the default schema.

        Args:
            default_schema: The database's default schema.
        """
        return TableName(self.table, None if self.schema == default_schema else self.schema)


@dataclass(frozen=True)
class Result:
    """Hold a query's rows, as at least one batch.

    Attributes:
        batches: The rows.
        fixed_schema: Whether all batches have one schema, and may be read while the same run writes
            to the database.
        notes: Remarks for the run's summary. The list is complete once the rows have been read.
    """

    batches: Batches
    fixed_schema: bool = False
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.batches


def fetched_batches(cursor: Any) -> Batches:
    """Yield the rows of a DB-API cursor, each column in the type that holds all its values."""
    headers = names.distinct(column[0] for column in cursor.description or ())
    sizer = BatchSizer(len(headers))
    yield pl.DataFrame(schema=dict.fromkeys(headers, pl.Null))
    while rows := cursor.fetchmany(sizer.rows):
        batch = pl.DataFrame(map(to_series, headers, map(list, zip(*rows, strict=True))))
        sizer.saw(batch)
        yield batch


class Database(ABC):
    """Subclass this for an open connection to a kind of database.

    A subclass needs `errors`, `connect`, `diagnose`, `locate` and `describe`.

    Args:
        connection: The driver's DB-API connection.
        address: The parts of its URL.

    Attributes:
        types: Its column types.
        placeholder: What marks a parameter for the driver: `?` or `%s`.
        backslash_escapes: Whether a backslash escapes a quote in a text literal.
        has_schemas: Whether a dot in a table's name follows a schema.
    """

    types: TypeSystem = TypeSystem()
    errors: ClassVar[tuple[type[Exception], ...]]
    """What the driver raises."""
    placeholder = "?"
    backslash_escapes = False
    in_empty_list = ("IN (SELECT NULL WHERE 1 = 0)", "NOT IN (SELECT NULL WHERE 1 = 0)")
    """How to write `IN ()` and `NOT IN ()`."""
    has_schemas = True
    has_snapshots = True
    """Whether `begin_snapshot` can do what it says."""
    ignores_case = True
    """Whether two tables' names that differ only in case may name one table."""
    encoding: ClassVar[str | None] = None
    """The name of a format for `EncodedRows` that it gives, and that its `bulk_writer` takes."""

    def __init__(self, connection: Any, address: Address) -> None:
        self.connection = connection
        self.address = address
        self.label = ""
        """What messages call it, or the table in hand."""
        self.scratch: Path | None = None
        """A folder for temporary files, while it is being read."""

    @classmethod
    @abstractmethod
    def connect(cls, address: Address, access: Access) -> AbstractContextManager[Self]:
        """Connect, in autocommit mode. Only `write` access may create a database's file.

        Args:
            address: The parts of the database's URL.
            access: What the connection is for.
        """

    @classmethod
    @abstractmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        """Say whether one of `errors` is transient or is a row's fault, and give its message.

        Args:
            error: An exception of one of the classes in `errors`.
        """

    def execute(self, statement: str, values: Parameters = None) -> int:
        """Run a statement with `:name` parameters, and return how many rows it changed.

        Args:
            statement: The SQL, with `:name` for each parameter.
            values: The value of each parameter.
        """
        return max(int(self.run(statement, values).rowcount or 0), 0)

    def query(self, statement: str, values: Parameters = None) -> list[tuple[Any, ...]]:
        """Run a query with `:name` parameters and a small result.

        Args:
            statement: The SQL, with `:name` for each parameter.
            values: The value of each parameter.
        """
        return list(self.run(statement, values).fetchall())

    def run(self, statement: str, values: Parameters = None) -> Any:
        """Run a statement, and return the driver's cursor.

        Args:
            statement: The SQL, with `:name` for each parameter.
            values: The value of each parameter.
        """
        cursor = self.connection.cursor()
        cursor.execute(*self.bind(statement, values))
        return cursor

    def bind(self, statement: str, values: Parameters) -> tuple[Any, ...]:
        """Make the arguments for the driver's `execute`.

        Args:
            statement: The SQL, with `:name` for each parameter.
            values: The value of each parameter.
        """
        text, ordered = parameters.bind(
            statement,
            values or {},
            self.placeholder,
            backslashes=self.backslash_escapes,
            no_rows=self.in_empty_list,
        )
        return (text, ordered) if ordered else (text,)

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        """Stream a query's rows: by default, as the Python values that the driver gives.

        Args:
            sql: The query, with `:name` parameters.
            values: Their values.
            stored: The result's columns, if it selects those of a table.
        """
        return Result(fetched_batches(self.run(sql, values)))

    def quote(self, name: str) -> str:
        """Quote an identifier, whatever characters it has.

        Args:
            name: The name of a table or a column.
        """
        return '"' + name.replace('"', '""') + '"'

    def table(self, name: Name) -> str:
        """Write a table's name for a statement.

        Args:
            name: The table's full name.
        """
        return ".".join(self.quote(part) for part in name if part)

    def subquery(self, sql: str) -> str:
        """Put a user's query in brackets.

        Args:
            sql: The query.
        """
        return parameters.as_subquery(sql, backslashes=self.backslash_escapes)

    def normalize_identifier(self, name: str) -> str:
        """Say what a new table or column that is given this name is called.

        Args:
            name: The name of a table or a column.
        """
        return name

    def allows_name(self, name: str) -> bool:
        """Tell whether a table or column can have exactly this name.

        Args:
            name: The name of a table or a column.
        """
        return bool(name) and "\0" not in name

    @abstractmethod
    def locate(self, table: str, schema: str | None = None) -> Name:
        """Find the table's full name, whether or not it exists.

        Args:
            table: The table's own name.
            schema: Its schema, or None for the default one.
        """

    def columns(self, table: Name | str) -> list[DatabaseColumn]:
        """List a table's columns as `describe` does, given its full or its plain name.

        Args:
            table: The table's full name, or its own name in the default schema.
        """
        return self.describe(self.locate(table) if isinstance(table, str) else table)

    @abstractmethod
    def describe(self, table: Name) -> list[DatabaseColumn]:
        """List the table's columns, or none if there is no such table.

        Args:
            table: The table's full name.
        """

    def columns_to_read(self, table: Name) -> list[DatabaseColumn]:
        """List the columns that hold the table's data: by default, all of them.

        Args:
            table: The table's full name.
        """
        return self.describe(table)

    def primary_key(self, table: Name) -> list[str]:
        """List the columns of the table's primary key, if it has one that is enforced.

        Args:
            table: The table's full name.
        """
        return []

    def result_columns(self, sql: str, values: Parameters = None) -> list[DatabaseColumn]:
        """List the columns of a query's result, without reading its rows.

        Args:
            sql: The query.
            values: The value of each parameter.
        """
        first, *_ = self.read(f"SELECT * FROM {self.subquery(sql)} AS q LIMIT 0", values)
        return [DatabaseColumn(name, "", ColumnType(dtype)) for name, dtype in first.schema.items()]

    def read_table(
        self, table: Name, columns: Sequence[DatabaseColumn], where: str, values: Parameters
    ) -> Result:
        """Stream some columns of a table.

        Args:
            table: The table's full name.
            columns: The columns to read.
            where: A whole WHERE clause, or empty text.
            values: The value of each parameter.
        """
        picked = ", ".join(self.quote(column.name) for column in columns)
        return self.read(f"SELECT {picked} FROM {self.table(table)}{where}", values, columns)

    def cursor_condition(
        self, column: DatabaseColumn, ranges: Sequence[Range], bindings: Bindings
    ) -> str | None:
        """Write a test that is true at least for the values in `ranges` and for nulls.

        Args:
            column: The cursor's column.
            ranges: The wanted values, as decimals, dates or times, whatever the column's type.
            bindings: Where to add the test's parameters.

        Returns:
            The test, or None if the column cannot be compared with such values.
        """
        quoted = self.quote(column.name)
        is_wide = column.holds.is_number and column.type.lower().startswith(("numeric", "decimal"))
        typed = in_column_type(ranges, pl.Decimal() if is_wide else column.holds.dtype)
        tests = [between(quoted, bounds, bindings) for bounds in typed]
        return " OR ".join([*tests, f"{quoted} IS NULL"]) if tests else None

    def open_transactions(self) -> list[OpenTransaction] | None:
        """List the other transactions that may yet commit rows, or give None if it cannot tell."""
        return None

    def begin_snapshot(self) -> None:
        """Make all later queries see the database as it is now. It lasts until the disconnect."""
        self.execute("BEGIN")

    # Whole databases, for replications

    def default_schema(self) -> str | None:
        """Name the schema of a table that is given none."""
        return self.locate("_clearwell_any_table").schema

    def list_tables(self) -> list[Name]:
        """List the users' tables. Views are left out, and so are the partitions of a table."""
        rows = self.query(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_type = 'BASE TABLE' AND lower(table_schema) != 'information_schema'"
        )
        return list(map(Name._make, rows))

    def foreign_keys(self) -> list[tuple[Name, Name]]:
        """List the pairs of tables in which the first has an enforced foreign key to the second."""
        return []

    def inheritance(self) -> list[tuple[Name, Name]]:
        """List the pairs of tables in which the first inherits from the second, at any remove."""
        return []

    def enforced_key(self, table: Name) -> list[str]:
        """List the columns of the primary key, if they identify each row that the table has.

        Args:
            table: The table's full name.
        """
        return self.primary_key(table)

    def rows_in_snapshot(self, table: Name) -> str:
        """Write what follows FROM, to select the rows that one of `list_tables` had in a snapshot.

        Args:
            table: The table's full name.

        Raises:
            SourceError: If the snapshot can no longer show them.
        """
        return self.table(table)

    def ranges(self, table: Name, most: int) -> list[str]:
        """Split a large table by tests of which each row passes one, or else give none.

        A dialect that gives any needs `export_snapshot` and `join_snapshot`.

        Args:
            table: The table's full name.
            most: The greatest number of parts to split it into.
        """
        return []

    def export_snapshot(self) -> str | None:
        """Name the open snapshot, if other connections can join it for as long as it lasts."""
        return None

    def join_snapshot(self, exported: str) -> None:
        """Do as `begin_snapshot`, with a snapshot that another connection has exported.

        Args:
            exported: What `export_snapshot` has returned.
        """
        raise NotImplementedError("this dialect exports no snapshot")

    def can_encode(self, columns: Sequence[DatabaseColumn]) -> bool:
        """Tell whether `read_encoded` can give these columns.

        Args:
            columns: The columns to read.
        """
        return False

    def read_encoded(self, columns: Sequence[DatabaseColumn], rows: str) -> Iterator[EncodedRows]:
        """Stream some columns in the format that `encoding` names.

        Args:
            columns: The columns to read.
            rows: All that follows FROM in the query.
        """
        raise NotImplementedError("this dialect has no encoding")

    def surviving_errors(self) -> AbstractContextManager[object]:
        """Run a block whose failure leaves the open transaction fit for use."""
        return nullcontext()

    def is_reusable(self) -> bool:
        """Tell whether the connection works, and has nothing left of the loads that it has made."""
        return False
