"""SQLite."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import polars as pl

from clearwell.connectors.sql.database import Database
from clearwell.errors import TargetError
from clearwell.model.target import Load
from clearwell.tables.identity import without_identity
from clearwell.tables.json import JSON
from clearwell.tables.values import to_text

_WAIT_SECONDS = 600


class SQLite(Database):
    """Dates, times, decimals and JSON are stored as text, which keeps them exact."""

    begin = "BEGIN IMMEDIATE"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    @classmethod
    @contextmanager
    def connect(cls, url: str, label: str) -> Iterator[Self]:
        try:
            connection = sqlite3.connect(
                url.removeprefix("sqlite:///"), _WAIT_SECONDS, isolation_level=None
            )
            with closing(connection):
                connection.execute("PRAGMA foreign_keys = ON")
                yield cls(connection)
        except (sqlite3.Error, adbc.Error) as error:
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            raise TargetError(f"{label}: {error}.", transient=busy) from None

    def column_type(self, dtype: pl.DataType) -> str:
        if dtype.is_integer() or dtype == pl.Boolean:
            return "INTEGER"
        return "REAL" if dtype.is_float() else "BLOB" if dtype == pl.Binary else "TEXT"

    def columns(self, table: str) -> list[str]:
        return [
            name for (name,) in self.query("SELECT name FROM pragma_table_info(?, 'main')", [table])
        ]

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        return int(self.connection.execute(statement, parameters).rowcount)

    def table(self, name: str) -> str:
        return f"main.{self.quote(name)}"

    def differs(self, left: str, right: str) -> str:
        return f"{left} IS NOT {right}"

    @contextmanager
    def stage(self, load: Load, *, reread: bool) -> Iterator[str]:
        # ADBC inserts several times faster than sqlite3, but brings its own copy of SQLite, and two
        # copies in one process do not see each other's locks. So it only ever opens this file.
        with tempfile.TemporaryDirectory(dir=load.scratch) as folder:
            path = str(Path(folder, "staged.sqlite"))
            self._fill(path, load)
            self.execute("ATTACH ? AS staging", [path])
            try:
                yield "staging.staged"
            finally:
                self.execute("DETACH staging")

    def _fill(self, path: str, load: Load) -> None:
        columns = ", ".join(
            f"{self.quote(name)} {self.column_type(dtype)}" for name, dtype in load.schema.items()
        )
        setup = (
            "PRAGMA journal_mode = OFF",
            "PRAGMA synchronous = OFF",
            f"CREATE TABLE staged ({columns})",
        )
        with (
            adbc_driver_sqlite.connect(path) as database,
            adbc.AdbcConnection(database) as connection,
        ):
            for text in setup:
                with adbc.AdbcStatement(connection) as statement:
                    statement.set_sql_query(text)
                    statement.execute_update()
            for batch in load.batches:
                rows = pl.DataFrame(map(_storable, without_identity(batch).get_columns()))
                with adbc.AdbcStatement(connection) as statement:
                    statement.set_options(
                        **{
                            "adbc.ingest.target_table": "staged",
                            "adbc.ingest.mode": "adbc.ingest.mode.append",
                        }
                    )
                    statement.bind_stream(rows.__arrow_c_stream__())
                    statement.execute_update()


def _storable(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == JSON:
        return values.ext.storage()
    if dtype.is_integer():
        return values.cast(pl.Int64)
    return (
        values
        if dtype.is_float() or dtype in (pl.String, pl.Boolean, pl.Binary)
        else to_text(values)
    )
