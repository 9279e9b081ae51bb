"""Loads rows into DuckDB."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common import settings
from clearwell.connectors.sql.database import (
    Name,
)
from clearwell.connectors.sql.dialects.duckdb.connection import IN_SCOPE, OF_TABLE
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import (
    Loader,
    WriteRows,
)
from clearwell.connectors.sql.rebuilding import rebuild
from clearwell.connectors.sql.traits import Reference, TableTraits, references_of
from clearwell.tables import json
from clearwell.tables.prefetch import BackgroundWriter

_ROW_GROUP = 122_880  # whole ones are written straight to the file, in parallel
_DRAWS = re.compile(r"nextval\('(?:[^']*\.)?\"?([^'\"]+)\"?'\)")
_turns: defaultdict[Path | None, threading.Lock] = defaultdict(threading.Lock)


class _Stream:
    """A frame that DuckDB takes for any Arrow stream. For a Polars frame it imports PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__()

    def release(self) -> None:
        """Let go of the rows. DuckDB keeps whatever it was given until the transaction ends."""
        self._frame = self._frame.clear()


def _column(name: str, declared: str) -> str:
    """Write a pattern for the start of a column's definition."""
    return rf'[(,] ?"?{re.escape(name)}"? {re.escape(declared)}'


class DuckDBLoader(Loader):
    """Its file admits one process at a time, so only this process's threads need a lock."""

    savepoints = False
    checks_keys_by_row = True

    def has_schema(self, schema: str) -> bool:
        return schema == "main"

    def traits(self, table: Name) -> TableTraits:
        found = self._look_up("comment, sql FROM duckdb_tables()", table)
        comment, definition = found[0] if found else ("", "")
        constraints = self._look_up(
            "constraint_type, constraint_column_names, referenced_table FROM duckdb_constraints()",
            table,
        )
        columns = self._look_up("column_name, data_type FROM duckdb_columns()", table)
        return TableTraits(
            comment=comment or "",
            primary_key=next((key for kind, key, _ in constraints if kind == "PRIMARY KEY"), ()),
            unique_keys=[key for kind, key, _ in constraints if kind == "UNIQUE"],
            self_references=[
                name for _, key, parent in constraints if parent == table.table for name in key
            ],
            # Only the table's definition tells these, in every version.
            computed=[
                name
                for name, declared in columns
                if re.search(rf"{_column(name, declared)} GENERATED ALWAYS", definition)
            ],
            collated=[
                name
                for name, declared in columns
                if declared == "VARCHAR" and " COLLATE " in definition
            ],
        )

    def references(self, table: Name) -> list[Reference]:
        return references_of(
            self.database.query(
                "SELECT table_name, constraint_index, unnest(referenced_column_names) "
                f"FROM duckdb_constraints() WHERE {IN_SCOPE} "
                "AND lower(referenced_table) = lower(:table) AND table_name != :table",
                table._asdict(),
            )
        )

    def differs(self, field: Field, old: str, new: str) -> str:
        if field.collated:
            old, new = f"encode({old})", f"encode({new})"
        return super().differs(field, old, new)

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        indexes = [row[0] for row in self._look_up("sql FROM duckdb_indexes()", table)]
        key = self.traits(table).primary_key
        if not (indexes or any(field.column.name in key for field in fields)):
            super().retype(table, fields)
            return
        ((comment, definition),) = self._look_up("comment, sql FROM duckdb_tables()", table)
        rebuild(self, table, fields, definition, indexes)
        self.set_comment(table, (comment or "").replace("'", "''"))

    def advance_sequences(self, table: Name, columns: Sequence[str]) -> None:
        database = self.database
        defaults = self._look_up("column_name, column_default FROM duckdb_columns()", table)
        for column, default in defaults:
            if column not in columns or not (draws := _DRAWS.fullmatch(default or "")):
                continue
            # To draw a number is the only way to learn where a sequence stands, and to move it.
            ((behind,),) = database.query(
                f"""SELECT ((SELECT max(TRY_CAST({database.quote(column)} AS BIGINT))
                    FROM {database.table(table)}) - {default}) // (SELECT min(increment_by)
                    FROM duckdb_sequences() WHERE sequence_name = :name AND increment_by > 0)""",
                {"name": draws[1]},
            )
            if behind and behind > 0:
                database.query(f"SELECT max({default}) FROM range({behind})")

    def _look_up(self, selection: str, table: Name) -> list[tuple[Any, ...]]:
        return self.database.query(f"SELECT {selection} WHERE {OF_TABLE}", table._asdict())

    def lock(self, table: Name) -> AbstractContextManager[object]:
        return _turns[self.database.address.path and self.database.address.path.resolve()]

    @contextmanager
    def bulk_writer(
        self, table: str, columns: Mapping[str, Field], scratch: Path
    ) -> Iterator[WriteRows]:
        held = pl.DataFrame()

        def insert(chunk: pl.DataFrame) -> None:
            stream = _Stream(chunk)
            self.database.connection.register("_clearwell_rows", stream)
            self.database.execute(
                f"INSERT INTO {table} ({', '.join(columns)}) FROM _clearwell_rows"
            )
            stream.release()

        def write(batch: pl.DataFrame) -> None:
            """Send whole row groups: one as soon as the database is free, or else two."""
            nonlocal held
            batch = json.as_plain_text(batch)
            if held.height and held.schema != batch.schema:  # as when one has an infinite date
                background.do(insert, held)
                held = pl.DataFrame()
            held = held.vstack(batch) if held.height else batch
            groups = held.height // _ROW_GROUP
            is_heavy = held.estimated_size() > settings.SPOOL_BYTES // 2
            if is_heavy or groups >= (1 if background.is_idle else 2):
                count = groups * _ROW_GROUP or held.height
                background.do(insert, held.head(count))
                held = held.slice(count)

        with BackgroundWriter() as background:
            yield write
            if held.height:
                background.do(insert, held)
