"""Reads SQL Server and Azure SQL through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

import polars as pl
from sqlalchemy import types
from sqlalchemy.dialects import mssql

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql import parameters
from clearwell.connectors.sql.columns import ZONED, split_type
from clearwell.connectors.sql.database import Name, Parameters
from clearwell.connectors.sql.dialects.sqlalchemy.backend import (
    UNKNOWN,
    Backend,
    Selection,
    SqlType,
    dtype_of,
)
from clearwell.connectors.sql.transaction_ages import age_by_local_clock

_NAIVE = pl.Datetime("us")
# Style 121 is the ISO form with all seven digits after the seconds, of which drivers keep six.
_SELECTIONS: tuple[tuple[type, Selection], ...] = (
    (mssql.DATETIME2, Selection(_NAIVE, "CONVERT(varchar(27), {}, 121)")),
    (types.Time, Selection(pl.Time(), "CONVERT(varchar(16), {}, 121)")),
    (
        mssql.DATETIMEOFFSET,
        Selection(
            ZONED, "CONVERT(varchar(27), CAST(SWITCHOFFSET({}, '+00:00') AS datetime2), 121)"
        ),
    ),
    (mssql.MONEY, Selection(pl.Decimal(19, 4))),
    (mssql.SMALLMONEY, Selection(pl.Decimal(10, 4))),
    (types.REAL, Selection(pl.Float32())),
    (mssql.TIMESTAMP, Selection(pl.Binary())),  # a row's version, and no time
    (types.Uuid, Selection(pl.String(), "LOWER(CONVERT(char(36), {}))")),
    (mssql.SQL_VARIANT, Selection(pl.String(), "CONVERT(nvarchar(max), {}, 126)")),
    # Such as hierarchyid and geography, which ODBC drivers cannot fetch.
    (types.NullType, Selection(pl.String(), "CAST({} AS nvarchar(max))")),
)
_RESULT_TYPES = """
    SELECT system_type_name FROM sys.dm_exec_describe_first_result_set(:query, NULL, 0)
    WHERE is_hidden = 0 ORDER BY column_ordinal"""
_ALLOWS_SNAPSHOTS = "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()"
_UPDATEABILITY = "SELECT CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS varchar(20))"
# Type 2 is a read-only transaction, and type 3 one of the server's own.
_OPEN = """
    SELECT t.transaction_id, DATEDIFF(second, t.transaction_begin_time, GETDATE())
    FROM sys.dm_tran_active_transactions AS t
    JOIN sys.dm_tran_database_transactions AS d ON d.transaction_id = t.transaction_id
    WHERE d.database_id = DB_ID() AND t.transaction_type NOT IN (2, 3)
        AND t.transaction_id NOT IN (SELECT transaction_id FROM sys.dm_tran_current_transaction)"""
_TABLES = "SELECT SCHEMA_NAME(schema_id), name FROM sys.tables WHERE is_ms_shipped = 0"


class SqlServer(Backend):
    """SQL Server."""

    zone_slack = timedelta()  # it takes a time without a zone to be in UTC
    survives_errors = True

    def selection(self, sql_type: SqlType) -> Selection:
        known = (selection for kind, selection in _SELECTIONS if isinstance(sql_type, kind))
        return next(known, Selection(dtype_of(sql_type)))

    def result_types(self, sql: str, values: Parameters) -> Sequence[tuple[str, SqlType]] | None:
        # This fails for a query that cannot be a subquery, such as one with WITH or ORDER BY.
        names = [column[0] for column in self.description(sql, values)]
        unbound = parameters.substitute(sql, values or {}, lambda _: "NULL", backslashes=False)
        declared = self.database.query(_RESULT_TYPES, {"query": unbound})
        if len(declared) != len(names):
            return None
        return [
            (name, self._named_type(kind)) for name, (kind,) in zip(names, declared, strict=True)
        ]

    def _named_type(self, declared: str | None) -> SqlType:
        name, sizes = split_type((declared or "").replace("(max)", ""))
        if name in ("numeric", "decimal"):
            return types.NUMERIC(*sizes)  # type: ignore[call-overload,no-any-return]
        kind = self.database.connection.dialect.ischema_names.get(name)
        return kind() if kind else UNKNOWN

    def open_transactions(self) -> list[OpenTransaction] | None:
        """List them, or give None on a secondary replica, which does not see its primary's."""
        if self.database.query(_UPDATEABILITY) != [("READ_WRITE",)]:
            return None
        return [
            OpenTransaction(str(number), age_by_local_clock(seconds))
            for number, seconds in self.database.query(_OPEN)
        ]

    def begin_snapshot(self) -> bool:
        if self.database.query(_ALLOWS_SNAPSHOTS) != [(1,)]:
            return False
        self.database.connection.rollback()  # the level cannot change within a transaction
        self.database.connection.execution_options(isolation_level="SNAPSHOT")
        return True

    def list_tables(self) -> list[Name]:
        return list(map(Name._make, self.database.query(_TABLES)))
