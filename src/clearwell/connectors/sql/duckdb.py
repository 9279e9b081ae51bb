"""DuckDB."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import polars as pl

from clearwell.connectors.sql.database import Database
from clearwell.errors import TargetError, missing_extra
from clearwell.model.target import Load
from clearwell.tables.identity import without_identity

try:
    import duckdb
    import pyarrow as pa
except ImportError:
    raise missing_extra("duckdb", "A DuckDB table") from None


class DuckDB(Database):
    """Its file admits one process at a time, so being connected is the lock."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    @classmethod
    @contextmanager
    def connect(cls, url: str, label: str) -> Iterator[Self]:
        try:
            with duckdb.connect(url.removeprefix("duckdb:///")) as connection:
                yield cls(connection)
        except duckdb.Error as error:
            busy = isinstance(error, duckdb.TransactionException) or "Could not set lock" in str(
                error
            )
            raise TargetError(f"{label}: {error}", transient=busy) from None

    def column_type(self, dtype: pl.DataType) -> str:
        empty = pl.Series("values", dtype=pl.String if dtype == pl.Null else dtype).to_frame()
        return str(self.connection.from_arrow(empty.to_arrow()).types[0])

    def columns(self, table: str) -> list[str]:
        query = (
            "SELECT column_name FROM duckdb_columns() WHERE lower(table_name) = lower(?) "
            "AND database_name = current_database() AND schema_name = current_schema() ORDER BY column_index"
        )
        return [name for (name,) in self.query(query, [table])]

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        rows = self.query(statement, parameters)
        return int(rows[0][0]) if rows else 0

    @contextmanager
    def stage(self, load: Load, *, reread: bool) -> Iterator[str]:
        tables = (without_identity(batch).to_arrow() for batch in load.batches)
        schema = pl.DataFrame(schema=load.schema).to_arrow().schema
        rows = pa.RecordBatchReader.from_batches(
            schema, (part for table in tables for part in table.to_batches())
        )
        self.connection.register("_clearwell_rows", rows)
        if reread:
            self.execute(
                "CREATE TEMPORARY TABLE _clearwell_staged AS SELECT * FROM _clearwell_rows"
            )
        yield "_clearwell_staged" if reread else "_clearwell_rows"
