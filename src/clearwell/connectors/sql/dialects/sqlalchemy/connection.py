"""A connection through SQLAlchemy, which describes tables and streams rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self, cast

import sqlalchemy
from sqlalchemy import exc

from clearwell.connectors import OpenTransaction, SourceError
from clearwell.connectors.sql.columns import ColumnType, DatabaseColumn
from clearwell.connectors.sql.cursors import Bindings, Range, between, in_column_type
from clearwell.connectors.sql.database import Access, Cause, Database, Name, Parameters, Result
from clearwell.connectors.sql.dialects.sqlalchemy import reading, statements
from clearwell.connectors.sql.dialects.sqlalchemy.backend import Backend, Selection
from clearwell.connectors.sql.dialects.sqlalchemy.engines import make_engine
from clearwell.connectors.sql.parameters import without_ending
from clearwell.connectors.sql.urls import Address, SqlAlchemyAddress
from clearwell.tables import names

_TYPED_BY_DRIVER = "the query cannot be a subquery, so its values are as the driver gives them"


@dataclass(frozen=True, kw_only=True)
class _Column(DatabaseColumn):
    selection: Selection


class SqlAlchemy(Database):
    """A connection to any database. All that it does is in a transaction that is rolled back.

    Names are spelt as the database has them, so those of Oracle are mostly in upper case.
    """

    errors = (exc.SQLAlchemyError,)

    def __init__(self, connection: Any, address: Address, backend: type[Backend]) -> None:
        super().__init__(connection, address)
        self.backslash_escapes = address.scheme.backslash_escapes
        self._dialect = connection.dialect
        self._backend = backend(self)
        self._stream: Any = None

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        assert isinstance(address, SqlAlchemyAddress)
        engine, backend = make_engine(address.url)
        with engine.connect() as connection:
            database = cls(connection, address, backend)
            try:
                yield database
            finally:
                if database._stream is not None and not database._stream.closed:
                    database._backend.abandon_rows()

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        # The driver's own message has neither the statement nor a link to SQLAlchemy's manual.
        message = str(getattr(error, "orig", None) or error.args[0])
        return "transient" if getattr(error, "connection_invalidated", False) else "other", message

    def run(self, statement: str, values: Parameters = None, *, stream: bool = False) -> Any:
        if self._stream is not None:
            self._stream.close()
        bound = statements.statement(
            self._dialect, statement, values, backslashes=self.backslash_escapes
        )
        result = self.connection.execute(*bound, execution_options={"stream_results": stream})
        self._stream = result if stream else None
        return result

    def query(self, statement: str, values: Parameters = None) -> list[tuple[Any, ...]]:
        result = self.run(statement, values)
        return list(map(tuple, result)) if result.returns_rows else []

    def quote(self, name: str) -> str:
        return statements.quoted(self._dialect, name)

    def open_transactions(self) -> list[OpenTransaction] | None:
        with suppress(_Refused), self._where_it_may_fail():  # as for a role without the right
            return self._backend.open_transactions()
        return None

    def begin_snapshot(self) -> None:
        self.connection.rollback()
        self.has_snapshots = self._backend.begin_snapshot()

    def surviving_errors(self) -> AbstractContextManager[object]:
        return self._backend.surviving_errors()

    # Tables

    def locate(self, table: str, schema: str | None = None) -> Name:
        schema = schema or self.address.schema
        exact = Name(schema or self.default_schema(), table)
        if not self._dialect.requires_name_normalize or self._reflect("has_table", exact):
            return exact
        return Name(self._true_name(schema) if schema else exact.schema, self._true_name(table))

    def default_schema(self) -> str | None:
        schema = self.address.schema or self._dialect.default_schema_name
        return self._true_name(schema) if schema else None

    def describe(self, table: Name) -> list[DatabaseColumn]:
        try:
            reflected = self._reflect("get_columns", table)
        except exc.NoSuchTableError:
            return []
        return [
            _column(self._true_name(column["name"]), self._backend.selection(column["type"]))
            for column in reflected
        ]

    def primary_key(self, table: Name) -> list[str]:
        with suppress(NotImplementedError):
            key = self._reflect("get_pk_constraint", table) or {}
            return list(map(self._true_name, key.get("constrained_columns") or ()))
        return []

    def list_tables(self) -> list[Name]:
        if (tables := self._backend.list_tables()) is not None:
            return tables
        schema = self.default_schema()
        found = sqlalchemy.inspect(self.connection).get_table_names(_exactly(schema))
        return [Name(schema, self._true_name(table)) for table in found]

    def rows_in_snapshot(self, table: Name) -> str:
        return self._backend.rows_in_snapshot(table)

    def _reflect(self, method: str, table: Name) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exc.SAWarning)  # of types that it has no class for
            inspect = getattr(sqlalchemy.inspect(self.connection), method)
            return inspect(_exactly(table.table), _exactly(table.schema))

    def _true_name(self, name: str) -> str:
        """Undo the lower case in which SQLAlchemy gives a name that needs no quotes."""
        if self._dialect.requires_name_normalize:
            name = self._dialect.denormalize_name(name)
        return "".join(name)  # as plain text, and not SQLAlchemy's subclass of it

    # Rows

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        sql, notes = without_ending(sql, backslashes=self.backslash_escapes), []
        try:
            with self._where_it_may_fail():
                columns = cast("Sequence[_Column]", stored) or self._described(sql, values)
        except _Refused:
            columns, notes = [], [_TYPED_BY_DRIVER]
        headers = [column.name for column in columns]
        selections = [column.selection for column in columns]
        if any(selection.as_text or selection.expression for selection in selections):
            source, inner_names = self._backend.from_query(sql, values, headers)
            sql = f"SELECT {', '.join(map(Selection.sql, selections, inner_names))} FROM {source}"
        result = self.run(sql, values, stream=True)
        if not result.returns_rows:
            raise SourceError(f"{self.label}: the statement gives no rows, so it is no query.")
        headers = headers or list(map(self._true_name, result.keys()))
        selections = selections or [Selection(None)] * len(headers)
        return Result(reading.frames(result, names.distinct(headers), selections), notes=notes)

    def result_columns(self, sql: str, values: Parameters = None) -> list[DatabaseColumn]:
        with suppress(_Refused), self._where_it_may_fail():
            return [*(self._described(sql, values) or self._sampled(sql, values))]
        return []

    def _described(self, sql: str, values: Parameters) -> list[_Column]:
        described = self._backend.result_types(sql, values) or ()
        return [_column(name, self._backend.selection(sql_type)) for name, sql_type in described]

    def _sampled(self, sql: str, values: Parameters) -> list[_Column]:
        """Find a query's types from its first row, where nothing else tells them."""
        source, bound = statements.statement(
            self._dialect, f"{self.subquery(sql)} q", values, backslashes=self.backslash_escapes
        )
        first_row = sqlalchemy.select(sqlalchemy.text("*")).select_from(source).limit(1)
        result = self.connection.execute(first_row, bound)
        headers = names.distinct(map(self._true_name, result.keys()))
        sample, *_ = reading.frames(result, headers, [Selection(None)] * len(headers))
        return [_column(name, Selection(dtype)) for name, dtype in sample.schema.items()]

    def cursor_condition(
        self, column: DatabaseColumn, ranges: Sequence[Range], bindings: Bindings
    ) -> str | None:
        dtype, quoted = column.holds.dtype, self.quote(column.name)
        if dtype is None or not self._backend.can_compare(dtype):
            return None
        typed = in_column_type(ranges, dtype)
        tests = [between(quoted, self._widened(bounds), bindings) for bounds in typed]
        return " OR ".join([*tests, *self._backend.unreadable(quoted, dtype)]) if tests else None

    def _widened(self, bounds: Range) -> Range:
        """Take in the values that a driver has rounded to these, and fractions among integers.

        SQL Server's `datetime` counts in 300ths of a second, and refuses more than three digits.
        """
        low, high = bounds
        if not isinstance(low, datetime):
            return Range(low, high + 1) if isinstance(high, int) else bounds
        slack = timedelta(seconds=1) + (self._backend.zone_slack if low.tzinfo else timedelta())
        low, high = low.replace(microsecond=0), high and high.replace(microsecond=0)
        with suppress(OverflowError):
            low -= slack
        with suppress(OverflowError):
            return Range(low, high and high + slack)
        return Range(low)

    @contextmanager
    def _where_it_may_fail(self) -> Iterator[None]:
        """Raise `_Refused` if the server refuses a statement, and the transaction can go on."""
        try:
            yield
        except exc.DBAPIError as error:
            if error.connection_invalidated or not self._backend.survives_errors:
                raise
            raise _Refused from None


class _Refused(Exception):
    """The server has refused a statement that the reading can do without."""


def _exactly(name: str | None) -> Any:
    return name and sqlalchemy.quoted_name(name, quote=True)


def _column(name: str, selection: Selection) -> _Column:
    return _Column(name, "", ColumnType(selection.dtype), selection=selection)
