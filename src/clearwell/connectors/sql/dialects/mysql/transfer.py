"""Moves rows into MySQL by LOAD DATA, or by INSERT where that is off."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pymysql
from pymysql.constants import CLIENT

from clearwell.connectors.sql.database import (
    BulkRowError,
    Database,
)
from clearwell.connectors.sql.fields import Field
from clearwell.tables import json
from clearwell.tables.prefetch import BackgroundWriter
from clearwell.tables.values import to_text

_LOCAL_FILES_OFF = {1148, 3948, 4166}
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_STATEMENT_BYTES = 1 << 20


@contextmanager
def writer(
    database: Database, table: str, columns: Mapping[str, Field], scratch: Path
) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Give a function that adds a batch to `table`. The server loads one while the next is made.

    A warning is an error, since it means that a value was changed.
    """
    takes_files = bool(database.connection.client_flag & CLIENT.LOCAL_FILES)
    written = 0

    def write(batch: pl.DataFrame) -> None:
        nonlocal written
        if batch.is_empty():
            return
        batch = pl.DataFrame(map(_plain, batch.get_columns()))
        path = Path(folder, f"rows-{written}.tsv")
        if takes_files:
            batch.with_columns(pl.col(pl.String).str.replace_many(_ESCAPES)).write_csv(
                path, include_header=False, separator="\t", quote_style="never", null_value="\\N"
            )
        sending.do(send, batch, path, written)
        written += batch.height

    def send(batch: pl.DataFrame, path: Path, first: int) -> None:
        nonlocal takes_files
        if takes_files:
            try:
                _check(database, _load_file(database, table, columns, path), first)
            except pymysql.Error as error:
                if error.args[0] not in _LOCAL_FILES_OFF:
                    raise
                takes_files = False
        path.unlink(missing_ok=True)
        if not takes_files:
            for start, statement in _inserts(table, columns, batch):
                _check(database, database.run(statement), first + start)

    with tempfile.TemporaryDirectory(dir=scratch) as folder, BackgroundWriter() as sending:
        yield write


def _plain(values: pl.Series) -> pl.Series:
    if values.dtype == json.JSON:
        return values.ext.storage()
    if values.dtype == pl.Boolean:
        return values.cast(pl.Int8)
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.replace_time_zone(None)
    return to_text(values) if values.dtype in (pl.Binary, pl.Time) else values


def _decoded(field: Field, value: str) -> str:
    """How a cell's text becomes the value, for the types that do not take it as it is."""
    if field.column.holds.dtype == pl.Binary:
        return f"UNHEX({value})"
    return f"CAST({value} AS UNSIGNED)" if field.column.type.startswith("bit") else value


def _load_file(database: Database, table: str, columns: Mapping[str, Field], path: Path) -> Any:
    decodings = [
        f"{name} = {value}"
        for name, field in columns.items()
        if (value := _decoded(field, f"@{field.staged}")) != f"@{field.staged}"
    ]
    targets = [
        name if _decoded(field, "") == "" else f"@{field.staged}" for name, field in columns.items()
    ]
    database.connection.offered = path
    return database.run(
        f"LOAD DATA LOCAL INFILE :path INTO TABLE {table} CHARACTER SET utf8mb4 "
        f"({', '.join(targets)}){' SET ' if decodings else ''}{', '.join(decodings)}",
        {"path": str(path)},
    )


def _inserts(
    table: str, columns: Mapping[str, Field], batch: pl.DataFrame
) -> Iterator[tuple[int, str]]:
    """Statements of many rows each, with the place in `batch` of their first.

    Cells are escaped as the driver does it, but a column at a time. The session's `sql_mode` and
    character set, on which that depends, are ours.
    """
    cells = []
    for field in columns.values():
        text = pl.col(field.staged).cast(pl.String).str.replace_many({**_ESCAPES, "'": "''"})
        cells.append(pl.format(_decoded(field, "'{}'"), text).fill_null("NULL"))
    tuples = batch.select(pl.format("({})", pl.concat_str(cells, separator=","))).to_series()
    part = tuples.str.len_bytes().cast(pl.Int64).cum_sum() // _STATEMENT_BYTES
    start = 0
    for count in part.rle().struct.field("len"):
        values = tuples.slice(start, count).str.join(",").item()
        yield start, f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}"
        start += count


def _check(database: Database, cursor: Any, first: int) -> None:
    if cursor.warning_count:
        message = next((each[2] for each in database.query("SHOW WARNINGS")), "it gave a warning")
        row = re.search(r" at row (\d+)$", message)
        raise BulkRowError(
            message[: row.start()] if row else message, row and first + int(row[1]) - 1
        )
