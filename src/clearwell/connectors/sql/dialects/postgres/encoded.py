"""Reads a table by binary COPY in the types that a load would give it, to be sent on as it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import polars as pl

from clearwell.connectors import EncodedRows
from clearwell.connectors.sql.columns import DatabaseColumn, kind_of
from clearwell.connectors.sql.database import Database
from clearwell.connectors.sql.dialects.postgres import reading
from clearwell.tables.names import usable
from clearwell.tables.values import DECIMAL_DIGITS

_BLOCK_BYTES = 1 << 20
_WIDEST: dict[str, pl.DataType] = {"integer": pl.Int64(), "float": pl.Float64()}


class _Stored(NamedTuple):
    dtype: pl.DataType
    type: str


def can_encode(columns: Sequence[DatabaseColumn]) -> bool:
    """Tell whether the server's own casts give what decoding and loading these columns would."""
    # A load checks that jsonb would keep all of a json value, and spells arrays by their elements.
    return not any(
        column.type == "json" or column.holds.element or usable(column.name) != column.name
        for column in columns
    )


def read(database: Database, columns: Sequence[DatabaseColumn], rows: str) -> Iterator[EncodedRows]:
    """Yield at least one block of these columns. `rows` is all that follows FROM."""
    stored = {column.name: _stored(database, column) for column in columns}
    schema = pl.Schema({name: each.dtype for name, each in stored.items()})
    types = {name: each.type for name, each in stored.items()}
    open_scales = frozenset(name for name, declared in types.items() if declared == "NUMERIC")
    picks = (f"CAST({database.quote(name)} AS {declared})" for name, declared in types.items())
    query = f"SELECT {', '.join(picks)} FROM {rows}"
    with closing(reading.copy_out(database, query, _BLOCK_BYTES)) as blocks:
        for buffer in blocks:
            yield EncodedRows(buffer.content(), len(buffer.sizes), schema, types, open_scales)


def _stored(database: Database, column: DatabaseColumn) -> _Stored:
    dtype = column.holds.dtype
    if dtype is None and column.type.startswith("numeric"):
        return _Stored(pl.Decimal(DECIMAL_DIGITS, 0), "NUMERIC")
    dtype = pl.String() if dtype is None else _WIDEST.get(kind_of(dtype), dtype)
    return _Stored(dtype, database.types.new_type(dtype))
