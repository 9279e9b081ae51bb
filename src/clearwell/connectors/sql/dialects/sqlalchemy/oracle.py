"""Reads Oracle through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, ClassVar

import polars as pl
from sqlalchemy import types
from sqlalchemy.dialects import oracle

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.columns import ZONED
from clearwell.connectors.sql.database import Parameters
from clearwell.connectors.sql.dialects.sqlalchemy.backend import (
    ANY_SCALE,
    UNKNOWN,
    Backend,
    Selection,
    SqlType,
    dtype_of,
)
from clearwell.connectors.sql.transaction_ages import age_by_local_clock
from clearwell.tables.json import JSON

_INT64_DIGITS = 18
_FLOATING_SCALE = -127
# TM9 is the shortest exact form. With SYYYY a year before 1 keeps its sign.
_NUMBER = "TO_CHAR({}, 'TM9', 'NLS_NUMERIC_CHARACTERS=''.,''')"
_DATE = "LTRIM(TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS'))"
_TIMESTAMP = "LTRIM(TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS.FF9'))"
_ROLE = "SELECT SYS_CONTEXT('USERENV', 'DATABASE_ROLE') FROM dual"
# It has those of every instance of a cluster, each from its first write.
_OPEN = "SELECT RAWTOHEX(xid), CEIL((SYSDATE - start_date) * 86400) FROM gv$transaction"
_DRIVER_TYPES: dict[str, SqlType] = {
    "BINARY_DOUBLE": oracle.BINARY_DOUBLE(),
    "BINARY_FLOAT": oracle.BINARY_FLOAT(),
    "BOOLEAN": types.BOOLEAN(),
    "DATE": oracle.DATE(),
    "TIMESTAMP": oracle.TIMESTAMP(),
    "TIMESTAMP_TZ": oracle.TIMESTAMP(timezone=True),
    "TIMESTAMP_LTZ": oracle.TIMESTAMP(local_timezone=True),
    "INTERVAL_DS": oracle.INTERVAL(),  # type: ignore[no-untyped-call]
    "JSON": types.JSON(),
    **dict.fromkeys(["CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "CLOB", "NCLOB"], types.TEXT()),
    **dict.fromkeys(["RAW", "BLOB"], types.BLOB()),
}


class Oracle(Backend):
    """Oracle. Its drivers make floats of some numbers, and drop zones and nanoseconds."""

    engine_options: ClassVar[Mapping[str, Any]] = {"arraysize": 1000}  # rows in one round trip
    zone_slack = timedelta()
    survives_errors = True

    def selection(self, sql_type: SqlType) -> Selection:
        if isinstance(sql_type, oracle.BINARY_FLOAT):
            return Selection(pl.Float32())
        if isinstance(sql_type, oracle.BINARY_DOUBLE):
            return Selection(pl.Float64())
        if isinstance(sql_type, types.Float):  # the others are decimal
            return Selection(ANY_SCALE, _NUMBER)
        if isinstance(sql_type, types.Numeric):
            dtype = dtype_of(sql_type)
            if (
                isinstance(dtype, pl.Decimal)
                and not dtype.scale
                and dtype.precision <= _INT64_DIGITS
            ):
                return Selection(pl.Int64())
            return Selection(dtype, _NUMBER)
        if isinstance(sql_type, oracle.TIMESTAMP):
            if sql_type.timezone or sql_type.local_timezone:
                return Selection(ZONED, _TIMESTAMP.replace("{}", "SYS_EXTRACT_UTC({})"))
            return Selection(pl.Datetime("us"), _TIMESTAMP)
        return self._other_selection(sql_type)

    def _other_selection(self, sql_type: SqlType) -> Selection:
        if isinstance(sql_type, oracle.DATE):  # it has a time of day
            return Selection(pl.Datetime("us"), _DATE)
        if isinstance(sql_type, oracle.INTERVAL):
            return Selection(pl.String(), "TO_CHAR({})")
        if isinstance(sql_type, types.JSON):
            return Selection(JSON, "JSON_SERIALIZE({} RETURNING CLOB)")
        return Selection(pl.Binary() if isinstance(sql_type, oracle.RAW) else dtype_of(sql_type))

    def result_types(self, sql: str, values: Parameters) -> Sequence[tuple[str, SqlType]]:
        return [(column[0], _described_type(column)) for column in self.description(sql, values)]

    def open_transactions(self) -> list[OpenTransaction] | None:
        """List them, or give None on a standby, which does not see those of its primary."""
        if self.database.query(_ROLE) != [("PRIMARY",)]:
            return None
        return [
            OpenTransaction(name, age_by_local_clock(int(seconds)))
            for name, seconds in self.database.query(_OPEN)
        ]

    def begin_snapshot(self) -> bool:
        self.database.execute("ALTER SESSION SET TIME_ZONE = '+00:00'")
        self.database.execute("SET TRANSACTION READ ONLY")
        return True


def _described_type(column: Sequence[Any]) -> SqlType:
    name, (precision, scale) = column[1].name.removeprefix("DB_TYPE_"), column[4:6]
    if name == "NUMBER":
        return types.NUMERIC() if scale == _FLOATING_SCALE else types.NUMERIC(precision, scale)
    return _DRIVER_TYPES.get(name, UNKNOWN)
