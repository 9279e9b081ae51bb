"""Reads PostgreSQL through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta

import polars as pl
from sqlalchemy import types
from sqlalchemy.dialects import postgresql

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.columns import ZONED, split_type
from clearwell.connectors.sql.database import Name, Parameters
from clearwell.connectors.sql.dialects.postgres import exact_output, transactions, whole_database
from clearwell.connectors.sql.dialects.sqlalchemy.backend import (
    UNKNOWN,
    Backend,
    Selection,
    SqlType,
    dtype_of,
)
from clearwell.tables.json import JSON

_TEXT = "CAST({} AS text)"
# JSON cannot say that an array starts at 0, so such a one is given as its literal.
_ARRAY = (
    "CAST(CASE WHEN array_dims({}) !~ '^(.1:[0-9]+.)+$' THEN to_json(CAST({} AS text)) "
    "ELSE to_json({}) END AS text)"
)


class Postgres(Backend):
    """PostgreSQL. Its drivers round intervals and JSON numbers, and some clamp `infinity`."""

    zone_slack = timedelta()

    def selection(self, sql_type: SqlType) -> Selection:
        if isinstance(sql_type, postgresql.DOMAIN):
            base = self.selection(sql_type.data_type)
            # A domain's sizes are not reflected in every version of SQLAlchemy.
            is_decimal = base.dtype is not None and base.dtype.is_decimal()
            return self.selection(types.NUMERIC()) if is_decimal else base
        if isinstance(sql_type, types.ARRAY):
            return Selection(JSON, _ARRAY)
        if isinstance(sql_type, types.REAL):
            return Selection(pl.Float32())
        dtype = dtype_of(sql_type)
        if dtype in (pl.Boolean, pl.Int64, pl.Float64, pl.Binary):
            return Selection(dtype)
        if dtype == ZONED:
            return Selection(dtype, "CAST({} AT TIME ZONE 'UTC' AS text)")
        if dtype is None or getattr(sql_type, "timezone", False):
            return Selection(pl.String(), _TEXT)
        return Selection(dtype, _TEXT)

    def result_types(self, sql: str, values: Parameters) -> Sequence[tuple[str, SqlType]]:
        described = self.description(sql, values)
        names = dict(
            self.database.query(
                "SELECT CAST(oid AS bigint), format_type(oid, NULL) FROM pg_type "
                "WHERE CAST(oid AS bigint) IN (:types)",
                {"types": {column[1] for column in described}},
            )
        )
        return [
            (column[0], self._named_type(names[column[1]], *column[4:6])) for column in described
        ]

    def _named_type(self, declared: str, precision: int | None, scale: int | None) -> SqlType:
        name = split_type(declared)[0]
        if name.endswith("[]"):
            return types.ARRAY(UNKNOWN)
        if name == "numeric":
            return types.NUMERIC(precision, scale)
        kind = self.database.connection.dialect.ischema_names.get(name, types.NullType)
        return kind(timezone=True) if name.endswith(" with time zone") else kind()  # type: ignore[no-any-return]

    def from_query(
        self, sql: str, values: Parameters, names: Sequence[str]
    ) -> tuple[str, list[str]]:
        aliases = [f"c{position}" for position in range(len(names))]  # names may be repeated
        return f"{self.database.subquery(sql)} q ({', '.join(aliases)})", aliases

    def open_transactions(self) -> list[OpenTransaction] | None:
        return transactions.open_transactions(self.database)

    def begin_snapshot(self) -> bool:
        self.database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        query = exact_output.for_transaction(TimeZone="UTC", application_name=transactions.READER)
        self.database.query(query)  # the first query takes the snapshot
        return True

    @contextmanager
    def surviving_errors(self) -> Iterator[None]:
        with closing(self.database.connection.begin_nested()):
            yield

    def list_tables(self) -> list[Name]:
        return whole_database.list_tables(self.database)

    def rows_in_snapshot(self, table: Name) -> str:
        return whole_database.rows_in_snapshot(self.database, table)
