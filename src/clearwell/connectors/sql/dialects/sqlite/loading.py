"""Loads rows into SQLite."""

from __future__ import annotations

import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import polars as pl

from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.dialects.sqlite.types import storable
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import (
    Loader,
    Staging,
    StagingTable,
    WriteRows,
)
from clearwell.connectors.sql.rebuilding import rebuild
from clearwell.connectors.sql.traits import Reference, TableTraits, grouped, references_of
from clearwell.tables.values import DECIMAL_DIGITS


def _float_text(value: object) -> str | None:
    return None if value is None else str(value)


class SQLiteLoader(Loader):
    """Dates, times, decimals and JSON are stored as text, under type names that say which."""

    copies_whole_rows = True  # it then moves records without decoding them

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._staging, self._staging_path = ExitStack(), ""
        self._staged_tables, self._is_attached = 0, False

    def has_schema(self, schema: str) -> bool:
        return True

    def traits(self, table: Name) -> TableTraits:
        query, names = self.database.query, table._asdict()
        parts = self._parts(table)
        definition = parts[0][1]
        triggers = [statement for kind, statement in parts if kind == "trigger"]
        unique = query(
            "SELECT i.name, c.name FROM pragma_index_list(:table) AS i, "
            'pragma_index_info(i.name) AS c WHERE i."unique" AND NOT i.partial',
            names,
        )
        referring = query(
            'SELECT "from" FROM pragma_foreign_key_list(:table) '
            'WHERE "table" = :table COLLATE NOCASE',
            names,
        )
        is_view = parts[0][0] == "view"
        return TableTraits(
            comment=" ".join(re.findall(r"/\*(.*?)\*/", definition, re.DOTALL)),
            primary_key=self.database.primary_key(table),
            unique_keys=[columns for columns in grouped(unique).values() if all(columns)],
            self_references=[name for (name,) in referring],
            intercepts_rows=bool(triggers or re.search(r"(?i)ON\s+CONFLICT", definition)),
            reports_counts=not is_view,
            has_delete_triggers=any(re.search(r"(?i)DELETE\s+ON", text) for text in triggers),
        )

    def references(self, table: Name) -> list[Reference]:
        if self._parts(table)[0][0] == "view":  # its triggers may change any table
            return [Reference(None)]
        return references_of(
            self.database.query(
                """SELECT m.name, f.id, coalesce(f."to", (
                    SELECT name FROM pragma_table_info(:table) WHERE pk = f.seq + 1))
                FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS f
                WHERE m.type = 'table' AND f."table" = :table COLLATE NOCASE
                    AND m.name != :table""",
                table._asdict(),
            )
        )

    def _parts(self, table: Name) -> list[tuple[str, str]]:
        """List the kind and the definition of a table, and then of its indexes and triggers."""
        return self.database.query(
            "SELECT type, sql FROM sqlite_master WHERE tbl_name = :table COLLATE NOCASE "
            "AND sql IS NOT NULL ORDER BY type NOT IN ('table', 'view')",
            table._asdict(),
        )

    def is_plain(self, table: Name) -> bool:
        # SQLite keeps the very words of the statement.
        columns, key = self.database.columns(table), self.traits(table).primary_key
        words = f"CREATE TABLE {self.database.quote(table.table)} "
        return self._parts(table)[0][1] == words + self.definition(columns, key, "")

    def definition(
        self, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str
    ) -> str:
        plain = super().definition(columns, key, comment)
        return f"(/* {comment} */ {plain[1:]}" if comment else plain

    def set_comment(self, table: Name, comment: str) -> None:
        pass

    def open_decimal(self, scale: int) -> str:
        # The places are spelt out in each value, and to add more later is quick.
        return self.database.types.new_type(pl.Decimal(DECIMAL_DIGITS, scale))

    def converted(self, field: Field, old: str) -> str:
        """Spell each value just as a new one would be, since they are compared as text."""
        assert field.former is not None
        former, dtype = field.former.holds.dtype, field.column.holds.dtype
        if field.was_empty:
            return "NULL"
        if isinstance(dtype, pl.Decimal):
            places = getattr(former, "scale", 0)
            zeros = "0" * (dtype.scale - places)
            return f"({old} || '{'.' if zeros and not places else ''}{zeros}')"
        if dtype == pl.Datetime:
            return f"({old} || ' 00:00:00')"
        if former == pl.Boolean:
            return f"CASE {old} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {old} END"
        if former == pl.Float64:  # a cast would round it to 15 digits
            self.database.connection.create_function("clearwell_text", 1, _float_text)
            return f"clearwell_text({old})"
        return super().converted(field, old)

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        definition, *extras = (statement for _, statement in self._parts(table))
        rebuild(self, table, fields, definition, extras)

    def same_key(self, field: Field, old: str, new: str) -> str:
        same = f"{old} = {new}"
        return (
            f"{same} AND {same} COLLATE BINARY" if field.column.holds.dtype == pl.String else same
        )

    def differs(self, field: Field, old: str, new: str) -> str:
        return f"{old} IS NOT {new} COLLATE BINARY"

    def begin(self, table: Name) -> None:
        self.database.execute("BEGIN IMMEDIATE")

    def copies_into(self, fields: Sequence[Field]) -> bool:
        return False

    @contextmanager
    def stage(self, staging: Staging) -> Iterator[StagingTable]:
        # ADBC inserts several times faster than sqlite3, but brings its own copy of SQLite, and two
        # copies in one process do not see each other's locks. So it only ever opens this file, and
        # only between statements. All staging tables share it, as at most ten can be attached.
        name = f"staged_{secrets.token_hex(6)}"

        @contextmanager
        def attaching(path: str) -> Iterator[WriteRows]:
            self._detach()
            with self._file_writer(path, name, staging) as write:
                yield write
            self.database.execute("ATTACH :path AS clearwell_staging", {"path": path})
            self._is_attached = True

        if not self._staged_tables:
            folder = self._staging.enter_context(tempfile.TemporaryDirectory(dir=staging.scratch))
            self._staging.callback(self._detach)
            self._staging_path = str(Path(folder, "staged.sqlite"))
        self._staged_tables += 1
        try:
            yield StagingTable(f"clearwell_staging.{name}", attaching(self._staging_path))
        finally:
            self._staged_tables -= 1
            if not self._staged_tables:
                self._staging.close()

    def _detach(self) -> None:
        if self._is_attached:
            self._is_attached = False
            self.database.execute("DETACH clearwell_staging")

    @contextmanager
    def _file_writer(self, path: str, table: str, staging: Staging) -> Iterator[WriteRows]:
        ingest = {
            "adbc.ingest.target_table": table,
            "adbc.ingest.mode": "adbc.ingest.mode.append",
        }
        with adbc_driver_sqlite.connect(path) as file, adbc.AdbcConnection(file) as connection:

            def execute(text: str) -> None:
                with adbc.AdbcStatement(connection) as statement:
                    statement.set_sql_query(text)
                    statement.execute_update()

            def write(batch: pl.DataFrame) -> None:
                with adbc.AdbcStatement(connection) as statement:
                    statement.set_options(**ingest)
                    frame = pl.DataFrame(map(storable, batch.get_columns()))
                    statement.bind_stream(frame.__arrow_c_stream__())
                    statement.execute_update()

            execute("PRAGMA journal_mode = OFF")
            execute("PRAGMA synchronous = OFF")
            execute(f"CREATE TABLE {table} ({self.staged_columns(staging)})")
            yield write
            if staging.key:
                key = ", ".join(field.staged for field in staging.key)
                execute(f"CREATE INDEX {table}_by_key ON {table} ({key})")
