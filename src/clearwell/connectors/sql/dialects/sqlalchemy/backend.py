"""Backend: how one kind of database is read through SQLAlchemy, whichever driver is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple

import polars as pl
from sqlalchemy import types

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.columns import ZONED
from clearwell.connectors.sql.database import Database, Name, Parameters
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS

SqlType = types.TypeEngine[Any]
UNKNOWN: SqlType = types.NullType()
ANY_SCALE = pl.Decimal(DECIMAL_DIGITS, DECIMAL_DIGITS)
"""Stands for the type of a number whose scale only its values can tell."""

_DTYPES: tuple[tuple[type, pl.DataType], ...] = (
    (types.Boolean, pl.Boolean()),
    (types.Float, pl.Float64()),
    (types.Integer, pl.Int64()),
    (types.Date, pl.Date()),
    (types.Time, pl.Time()),
    (types.JSON, JSON),
    (types.String, pl.String()),
    (types.Uuid, pl.String()),
    *((kind, pl.Binary()) for kind in (types.LargeBinary, types.BINARY, types.VARBINARY)),
)


class Selection(NamedTuple):
    """How a column is selected.

    Attributes:
        dtype: The type that its values are given, or None if only they can tell.
        as_text: An expression that has the server spell each value in full, with `{}` for the
            column, where a driver would round it or be slow. A zoned time is spelt in UTC, with no
            zone.
        expression: An expression that gives the value in another type that a driver keeps exactly.
    """

    dtype: pl.DataType | None
    as_text: str | None = None
    expression: str | None = None

    def sql(self, column: str) -> str:
        """Write what is selected, given the column's quoted name."""
        return (self.as_text or self.expression or "{}").replace("{}", column)


def dtype_of(sql_type: SqlType) -> pl.DataType | None:
    """Find the type for a column's values by SQLAlchemy's general types, if it has one of those."""
    if isinstance(sql_type, types.DateTime):
        return ZONED if sql_type.timezone else pl.Datetime("us")
    if isinstance(sql_type, types.Numeric) and not isinstance(sql_type, types.Float):
        precision, scale = sql_type.precision, sql_type.scale or 0
        is_sized = precision and 0 <= scale <= precision <= DECIMAL_DIGITS
        return pl.Decimal(precision, scale) if is_sized else ANY_SCALE
    return next((dtype for kind, dtype in _DTYPES if isinstance(sql_type, kind)), None)


class Backend:
    """What can be done with any database. A subclass states what is known of one kind.

    Attributes:
        engine_options: For SQLAlchemy's `create_engine`.
        zone_slack: How far out a zoned time may be once it is a parameter. A driver may drop its
            zone, which does no harm only where the session is known to be in UTC.
        survives_errors: Whether a statement that fails leaves its transaction fit for use.
    """

    engine_options: ClassVar[Mapping[str, Any]] = {}
    zone_slack = timedelta(days=1)
    survives_errors = False

    def __init__(self, database: Database) -> None:
        self.database = database

    def selection(self, sql_type: SqlType) -> Selection:
        """Say how to select a column of this type."""
        return Selection(dtype_of(sql_type))

    def result_types(self, sql: str, values: Parameters) -> Sequence[tuple[str, SqlType]] | None:
        """List the names and types of a query's columns without running it, if that can be done."""
        return None

    def from_query(
        self, sql: str, values: Parameters, names: Sequence[str]
    ) -> tuple[str, list[str]]:
        """Write a query as what follows FROM, and give the names of its columns there."""
        return f"{self.database.subquery(sql)} q", list(map(self.database.quote, names))

    def can_compare(self, dtype: pl.DataType) -> bool:
        """Tell whether the server puts the values of such a column in their true order."""
        return True

    def unreadable(self, column: str, dtype: pl.DataType) -> list[str]:
        """Write the tests for the values of a cursor's column that have no place in its order."""
        return [f"{column} IS NULL"]

    def open_transactions(self) -> list[OpenTransaction] | None:
        """List the other transactions that may yet commit rows, or give None if it cannot tell."""
        return None

    def begin_snapshot(self) -> bool:
        """Set up the transaction that has just begun, and say whether it sees one moment."""
        return False

    def surviving_errors(self) -> AbstractContextManager[object]:
        """Run a block whose failure leaves the open transaction fit for use."""
        return nullcontext()

    def abandon_rows(self) -> None:
        """Drop a connection that has unread rows. To roll it back could be to fetch them first."""
        self.database.connection.invalidate()

    def list_tables(self) -> list[Name] | None:
        """List the users' tables, or give None for those that SQLAlchemy finds in one schema."""
        return None

    def rows_in_snapshot(self, table: Name) -> str:
        """Write what follows FROM, to select the rows that a table had in the snapshot."""
        return self.database.table(table)

    def description(self, sql: str, values: Parameters) -> Sequence[Sequence[Any]]:
        """Get the DB-API description of a query's columns, without its rows."""
        no_rows = f"SELECT * FROM {self.database.subquery(sql)} q WHERE 1 = 0"
        with self.database.run(no_rows, values) as result:
            described = [tuple(column) for column in result.cursor.description]
            result.fetchall()
        return described
