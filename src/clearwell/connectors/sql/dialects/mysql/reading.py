"""Reads a MySQL query. Each row is a packet, and each cell its length and then its text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import polars as pl
from pymysql.constants import FIELD_TYPE, FLAG

from clearwell.connectors.sql import extremes, parameters
from clearwell.connectors.sql.coercion import convert
from clearwell.connectors.sql.columns import ZONED, DatabaseColumn, split_type
from clearwell.connectors.sql.database import Database, Parameters, Result
from clearwell.connectors.sql.dialects.mysql import binary_rows, packets
from clearwell.connectors.sql.dialects.mysql.types import type_name
from clearwell.connectors.sql.dialects.wire import RowBuffer, SentRows
from clearwell.tables import json, names
from clearwell.tables.values import DECIMAL_DIGITS, to_text

_BINARY_CHARSET = 63
_USUAL_SCALE = 18  # with more places than this, 38 digits leave too few for the rest
_RESULT_TYPES: dict[int, pl.DataType] = {
    **dict.fromkeys([FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24], pl.Int64()),
    **dict.fromkeys([FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR], pl.Int64()),
    **dict.fromkeys([FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE], pl.Float64()),
    FIELD_TYPE.DATE: pl.Date(),
    FIELD_TYPE.TIME: pl.Time(),
    FIELD_TYPE.DATETIME: pl.Datetime("us"),
    FIELD_TYPE.TIMESTAMP: ZONED,
    FIELD_TYPE.JSON: json.JSON,
    FIELD_TYPE.BIT: pl.UInt64(),
}


def read(
    database: Database, sql: str, values: Parameters, stored: Sequence[DatabaseColumn]
) -> Result:
    """Stream a query's rows. The driver runs it and reads its columns, and leaves the rows."""
    connection = database.connection
    query = connection.cursor().mogrify(*database.bind(sql, values))
    fields = connection.result_fields(query)
    is_binary = bool(stored) and binary_rows.can_decode(fields)  # a table's types are sure
    if is_binary:
        fields = connection.start_prepared(query, packets.blocks(connection))
    else:
        fields = _start_as_text(connection, query, fields)
    blocks = connection.unread_rows
    headers = names.distinct(field.name for field in fields)
    dtypes = list(map(_result_type, fields))
    for position, column in enumerate(stored):
        if column.holds.dtype in (json.JSON, ZONED):
            dtypes[position] = column.holds.dtype
    notes: list[str] = []

    def frame(rows: SentRows) -> pl.DataFrame:
        columns = []
        as_text = (packets.next_cells(rows) for _ in fields)
        sent = binary_rows.decode(rows, fields) if is_binary else as_text
        for cells, name, dtype, field in zip(sent, headers, dtypes, fields, strict=True):
            cells = cells.alias(name)
            is_bits = field.type_code == FIELD_TYPE.BIT
            nullable = not field.flags & FLAG.NOT_NULL
            columns.append(_bits(cells) if is_bits else typed(cells, dtype, notes, nullable))
        rows.check_ended()
        return pl.DataFrame(columns)

    may_change = any(
        dtype is None or dtype.is_temporal() or dtype == pl.Boolean or _is_wide(field)
        for dtype, field in zip(dtypes, fields, strict=True)
    )
    return Result((frame(rows) for rows in blocks), not may_change, notes)


def _start_as_text(connection: Any, query: str, fields: list[Any]) -> list[Any]:
    if not any(map(_is_rounded, fields)):
        fields = _start(connection, query)
    if any(map(_is_rounded, fields)):  # known only now, if the server prepares no statements
        _start(connection, _with_exact_floats(connection, query, fields))
    return fields


def _start(connection: Any, query: str) -> list[Any]:
    fields: list[Any] = connection.start_reading(query)
    connection.unread_rows = packets.blocks(connection) if fields else iter([RowBuffer().rows()])
    return fields


def _is_rounded(field: Any) -> bool:
    """Tell whether the server would send this column's values with only six digits."""
    return bool(field.type_code == FIELD_TYPE.FLOAT and field.scale >= binary_rows.NO_FIXED_SCALE)


def _with_exact_floats(connection: Any, query: str, fields: Sequence[Any]) -> str:
    query = parameters.without_ending(query, backslashes=True)
    limited = f"{query}\nLIMIT {2**64 - 1}"  # without one, MariaDB ignores a subquery's order
    if re.search(r"(?i)\border\s+by\b", query) and connection.result_fields(limited):
        query = limited
    aliases = [f"c{position}" for position in range(len(fields))]
    picks = (
        f"{alias} * 1e0" if _is_rounded(field) else alias
        for alias, field in zip(aliases, fields, strict=True)
    )
    named = f"_clearwell ({', '.join(aliases)})"
    return f"WITH {named} AS (\n{query}\n) SELECT {', '.join(picks)} FROM _clearwell"


def _digits(field: Any) -> int:
    return int(field.length - bool(field.scale) - (not field.flags & FLAG.UNSIGNED))


def _is_wide(field: Any) -> bool:
    return bool(field.type_code == FIELD_TYPE.NEWDECIMAL and _digits(field) > DECIMAL_DIGITS)


def _result_type(field: Any) -> pl.DataType | None:
    """Give a column's type: None for a number whose scale only its values can tell."""
    code = field.type_code
    if code == FIELD_TYPE.TINY and field.length == 1:
        return pl.Boolean()
    if code == FIELD_TYPE.LONGLONG and field.flags & FLAG.UNSIGNED:
        return pl.UInt64()
    if _is_rounded(field):
        return pl.Float32()
    if _is_wide(field) and field.scale > _USUAL_SCALE:
        return None
    if code == FIELD_TYPE.NEWDECIMAL:
        return pl.Decimal(max(min(_digits(field), DECIMAL_DIGITS), field.scale), field.scale)
    binary = field.charsetnr == _BINARY_CHARSET and code != FIELD_TYPE.NULL
    return _RESULT_TYPES.get(code, pl.Binary() if binary else pl.String())


def _bits(cells: pl.Series) -> pl.Series:
    numbers = [None if cell is None else int.from_bytes(cell) for cell in cells]
    return pl.Series(cells.name, numbers, pl.UInt64)


def dtype_of(database: Database, declared: str) -> pl.DataType | None:
    """Give the type that `read` has for a table's column, from how that is declared."""
    name, sizes = type_name(declared), split_type(declared)[1]
    dtype = database.types.holds(declared).dtype
    if name in ("float", "double") and sizes:
        return pl.Float64()
    if name == "decimal" and dtype is None:
        return pl.Decimal(DECIMAL_DIGITS, sizes[1]) if sizes[1] <= _USUAL_SCALE else None
    return pl.Int64() if name == "year" else dtype or pl.String()


def typed(
    cells: pl.Series, dtype: pl.DataType | None, notes: list[str], nullable: bool = True
) -> pl.Series:
    """Give a type to cells that are spelt as the server sends them, and add to `notes`."""
    if dtype == pl.Binary:
        return cells
    if cells.dtype != pl.Binary and dtype not in (None, pl.Boolean):  # decoded already
        return cells.dt.replace_time_zone("UTC") if dtype == ZONED else cells.cast(dtype)
    text = cells.cast(pl.String)
    if dtype is None:
        return extremes.decimals(text.str.replace(r"\.?0+$", ""))
    if dtype == json.JSON:
        return text.ext.to(json.JSON)
    if dtype.is_decimal():
        return extremes.decimals(text, dtype)
    if dtype == pl.Boolean:  # it is a TINYINT(1), which holds other numbers too
        numbers = text.cast(pl.Int16)
        return numbers.cast(dtype) if numbers.is_between(0, 1).all() else numbers
    return _temporal(text, dtype, notes, nullable) if dtype.is_temporal() else text.cast(dtype)


def _temporal(text: pl.Series, dtype: pl.DataType, notes: list[str], nullable: bool) -> pl.Series:
    """Parse dates or times. A column with a partial date, or a time beyond a day, is text.

    In a `NOT NULL` column, 0000-00-00 is how MySQL writes no date, and null loses nothing. In any
    other it differs from null, and is kept like a partial date.
    """
    starts_at_zero = text.str.starts_with("0000")
    if not nullable and starts_at_zero.any():
        is_zero = text.str.contains("^0000-00-00[ 0:.]*$").fill_null(False)
        note = f"0000-00-00 in {text.name!r} was read as null"
        if is_zero.any() and note not in notes:
            notes.append(note)
        text, starts_at_zero = text.set(is_zero, None), starts_at_zero & ~is_zero
    values, lost = convert(text + "Z" if dtype == ZONED else text, dtype)
    lost = (lost | starts_at_zero).fill_null(False)
    return text.zip_with(lost, to_text(values)) if lost.any() else values
