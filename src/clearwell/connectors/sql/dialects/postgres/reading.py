"""Reads a PostgreSQL query by binary COPY."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import polars as pl
import psycopg

from clearwell.connectors.sql import extremes
from clearwell.connectors.sql.columns import kind_of
from clearwell.connectors.sql.database import Batches, Database, Parameters, Result
from clearwell.connectors.sql.dialects.postgres import decoding
from clearwell.connectors.sql.dialects.postgres.binary_copy import HEADER
from clearwell.connectors.sql.dialects.wire import RowBuffer
from clearwell.tables import names
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS

_KINDS_WITH_EXTREMES = ("date", "datetime", "zoned", "time", "decimal")
"""One value such as `infinity`, `24:00` or `NaN` changes the type of its whole column."""


def read(database: Database, sql: str, values: Parameters) -> Result:
    """Stream a query's rows. Arrays come as JSON, and the database's own types as text."""
    with psycopg.ClientCursor(database.connection) as cursor:
        # COPY takes no parameters on the server, so psycopg binds them here, as for its own COPY.
        inner = cursor.mogrify(*database.bind(database.subquery(sql), values))
        cursor.execute(f"SELECT * FROM {inner} AS q LIMIT 0")
        described = cursor.description or []
    aliases = [f"c{position}" for position in range(len(described))]
    readable = [_readable(database, *pair) for pair in zip(aliases, described, strict=True)]
    picks, dtypes = zip(*readable, strict=True)
    query = f"SELECT {', '.join(picks)} FROM {inner} AS q ({', '.join(aliases)})"
    schema = dict(zip(names.distinct(column.name for column in described), dtypes, strict=True))
    may_change = any(dtype is None or kind_of(dtype) in _KINDS_WITH_EXTREMES for dtype in dtypes)
    return Result(_frames(database, query, schema), fixed_schema=not may_change)


def _readable(database: Database, alias: str, column: Any) -> tuple[str, pl.DataType | None]:
    """Say what to select, and its type: None for a number whose scale only its values can tell."""
    known = database.connection.adapters.types.get(column.type_code)
    as_text = f"CAST({alias} AS text)"
    if known and known.array_oid == column.type_code:
        # JSON cannot say that an array starts at 0, or tell an array of arrays from a table.
        needs_literal = f"array_dims({alias}) !~ '^(.1:[0-9]+.)+$'"
        if known.name in ("json", "jsonb"):
            needs_literal += (
                f" OR array_ndims({alias}) > 1 OR 'null' = ANY (CAST({alias} AS text[]))"
            )
        array = f"CASE WHEN {needs_literal} THEN to_json({as_text}) ELSE to_json({alias}) END"
        return f"CAST({array} AS text)", JSON
    if known and known.name == "numeric":
        sized = column.precision and 0 <= column.scale <= column.precision <= DECIMAL_DIGITS
        return as_text, pl.Decimal(column.precision, column.scale) if sized else None
    dtype = database.types.holds(known.regtype).dtype if known else None
    if dtype is None or dtype in (JSON, pl.String):
        return as_text, dtype or pl.String()
    return alias, dtype


def _frames(database: Database, query: str, schema: dict[str, pl.DataType | None]) -> Batches:
    sent = [
        pl.String() if dtype is None or dtype == JSON or dtype.is_decimal() else dtype
        for dtype in schema.values()
    ]
    with closing(copy_out(database, query)) as blocks:
        for buffer in blocks:
            columns = decoding.decode(buffer.rows(), sent)
            yield pl.DataFrame(
                _typed(values, dtype).alias(name)
                for values, (name, dtype) in zip(columns, schema.items(), strict=True)
            )


def copy_out(
    database: Database, query: str, block_bytes: int | None = None
) -> Generator[RowBuffer, None, None]:
    """Yield a query's rows as binary COPY sends them, in at least one block."""
    connection = database.connection
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy:
            yield from _blocks(copy, connection.pgconn, block_bytes)


def _blocks(copy: psycopg.Copy, libpq: Any, block_bytes: int | None) -> Iterator[RowBuffer]:
    """Yield some rows at a time. The last block may have none.

    Rows that have arrived are taken from libpq itself, in a quarter of the time of `copy.read`.
    """
    arrived = libpq.get_copy_data
    row = copy.read()[len(HEADER) :] or copy.read()
    while row:
        buffer = RowBuffer()
        write, sizes, room = (
            buffer.write,
            buffer.sizes,
            min(block_bytes or buffer.room, buffer.room),
        )
        while row and room > 0:
            sizes.append(size := write(row))
            room -= size
            size, row = arrived(1)
            if size <= 0:
                row = _finish(libpq) if size else copy.read()
        if not row:
            sizes.pop()  # the trailer
        yield buffer


def _finish(libpq: Any) -> bytes:
    """End the rows, or raise the error that has cut them short."""
    for result in list(iter(libpq.get_result, None)):
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)
    return b""


def _typed(values: pl.Series, dtype: pl.DataType | None) -> pl.Series:
    if dtype == JSON:
        return values.ext.to(JSON)
    return extremes.decimals(values, dtype) if dtype is None or dtype.is_decimal() else values
